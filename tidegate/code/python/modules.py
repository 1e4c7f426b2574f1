"""Reads modules, with the constants that they import, and lists the SQL that they build."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tidegate.code.embedded.jinja import Params, expand
from tidegate.code.embedded.masking import is_statement
from tidegate.code.embedded.text import Chars, TooComplex, text_of
from tidegate.code.problems import Unparsable
from tidegate.code.python.folder import PythonFolder
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.library import keywords_of
from tidegate.code.python.syntax import ParsedModule
from tidegate.code.python.values import Call, Namespace, Text, TextUse, texts_in, union

_MAX_IMPORT_DEPTH = 3
_WHOLE_TABLE = re.compile(
    r"\s*select\s+((?:\w+\.)?\*)\s+from\s+[^\s,(]+(?:\s+(?:as\s+)?\w+)??"
    r"(?:\s+(?:where|order|limit)\b(?!.*\b(?:union|except|intersect)\b)[^;]*)?[\s;]*",
    re.I | re.S,
)


@dataclass(frozen=True)
class ModuleText:
    """A text that must keep its meaning, in one of the forms that its Jinja can give."""

    use: TextUse
    chars: Chars
    is_sql: bool


class ModuleReader:
    """Interprets the modules of one folder, following imports among them."""

    def __init__(self, folder: PythonFolder, is_relevant: Callable[[str], bool]) -> None:
        """Only modules whose source `is_relevant` are worth parsing for their constants."""
        self._folder = folder
        self._is_relevant = is_relevant
        self._modules: dict[Path, Interpreter | None] = {}
        self._depth = 0
        # A module is often read twice: for its constants, and to be patched.
        self._parse = lru_cache(maxsize=8)(ParsedModule)

    def read(self, location: Path, source: str) -> Interpreter:
        """Interpret `source` as the module at `location`."""

        def importer(dotted: str) -> Namespace | None:
            found = self._folder.find(location, dotted)
            if found and self._is_relevant(self._folder.sources[found]):
                return module.globals if (module := self._module(found)) else None
            return None

        try:
            interpreter = Interpreter(
                self._parse(source), importer, self._folder.exports_of(location)
            )
            interpreter.run()
        except RecursionError as error:
            raise TooComplex("It is nested past the limit of Python's own stack.") from error
        return interpreter

    def params_for(self, template: Path) -> Params:
        """The `params` of every operator that names a template file. None can be edited."""
        found: dict[str, list[Chars]] = {}
        for location, source in self._folder.sources.items():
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
                self._modules[location] = self.read(location, self._folder.sources[location])
            except (Unparsable, TooComplex):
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


def texts_of(module: Interpreter) -> Iterator[ModuleText]:
    """The texts of a module that must keep their meaning, and which of them are SQL."""
    for use in module.trace.uses:
        # A query that is imported whole is patched where it is written.
        if not use.text.is_imported and is_statement(use.text.string):
            params = params_of(use.call, module.trace.calls) if "{{" in use.text.string else {}
            for chars in expand(use.text.chars, params):
                yield ModuleText(use, chars, is_sql=True)
        elif use.role != "unused":
            yield ModuleText(use, use.text.chars, is_sql=False)


def without_star(chars: Chars) -> Chars | None:
    """`select 1 from t where ...` for a query that gives some rows of one table, whole."""
    if not (found := _WHOLE_TABLE.fullmatch(text_of(chars))):
        return None
    start, end = found.span(1)
    return (*chars[:start], chars[start]._replace(value="1", quoting=None), *chars[end:])
