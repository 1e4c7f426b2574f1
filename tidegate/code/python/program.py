"""Reads modules, with the constants that they import from the rest of the folder."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from tidegate.code.embedded.jinja import Params
from tidegate.code.embedded.text import Chars, TooComplex
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.neighbours import Neighbours
from tidegate.code.python.strings import keywords_of
from tidegate.code.python.syntax import Syntax, Unparseable
from tidegate.code.python.values import Call, Scope, Text, texts_in, union

_MAX_IMPORT_DEPTH = 3


class Program:
    def __init__(self, neighbours: Neighbours, is_relevant: Callable[[str], bool]) -> None:
        """Only modules whose source `is_relevant` are worth parsing for their constants."""
        self._neighbours = neighbours
        self._is_relevant = is_relevant
        self._modules: dict[Path, Interpreter | None] = {}
        self._depth = 0
        # A module is often read twice: for its constants, and to be patched.
        self._parse = lru_cache(maxsize=8)(Syntax)

    def read(self, location: Path, source: str) -> Interpreter:
        def importer(dotted: str) -> Scope | None:
            found = self._neighbours.find(location, dotted)
            if found and self._is_relevant(self._neighbours.sources[found]):
                return module.globals if (module := self._module(found)) else None
            return None

        try:
            interpreter = Interpreter(
                self._parse(source), importer, self._neighbours.exports_of(location)
            )
            interpreter.run()
        except RecursionError as error:
            raise TooComplex("It is nested past the limit of Python's own stack.") from error
        return interpreter

    def params_for(self, template: Path) -> Params:
        """The `params` of every operator that names a template file. None can be edited."""
        found: dict[str, list[Chars]] = {}
        for location, source in self._neighbours.sources.items():
            if template.name in source and (module := self._module(location)):
                calls = module.trace.calls
                for call in calls:
                    given = texts_in(union([*call.args, *call.keywords.values()]))
                    if any(Path(text.string).name == template.name for text in given):
                        for name, options in params_of(call, calls).items():
                            found.setdefault(name, []).extend(options)
        return found

    def _module(self, location: Path) -> Interpreter | None:
        if location not in self._modules and self._depth < _MAX_IMPORT_DEPTH:
            self._modules[location] = None  # ends a circle of imports
            self._depth += 1
            try:
                self._modules[location] = self.read(location, self._neighbours.sources[location])
            except (Unparseable, TooComplex):
                pass
            finally:
                self._depth -= 1
        return self._modules.get(location)


def params_of(operator: Call | None, calls: list[Call]) -> Params:
    """An Airflow operator's own `params`, over those of the module's DAGs."""
    dags = union(call.keywords.get("params", ()) for call in calls if call.name.lower() == "dag")
    own = operator.keywords.get("params", ()) if operator else ()
    return {
        name: [value.chars for value in values if isinstance(value, Text)]
        for name, values in (keywords_of(dags) | keywords_of(own)).items()
    }
