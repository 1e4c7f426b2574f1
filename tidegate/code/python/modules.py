"""Reads modules, with the constants that they import, and lists the SQL that they build."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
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
_DEFINES = re.compile(r"\b(def|class)\s|\w\(")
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
        # A module is often read several times: for its constants, its calls, and to be patched.
        self._parse = lru_cache(maxsize=8)(ParsedModule)
        self._interpret = lru_cache(maxsize=32)(self._outcome)

    def read(self, location: Path, source: str, calls: Sequence[Call] = ()) -> Interpreter:
        """Interpret `source` as the module at `location`, with other modules' `calls` of it."""
        outcome = self._interpret(location, source, tuple(calls))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def module(self, location: Path, source: str, calls: Sequence[Call] = ()) -> Interpreter | None:
        """Like `read`; None for a module that cannot be read, which is reported elsewhere."""
        try:
            return self.read(location, source, calls)
        except (Unparsable, TooComplex):
            return None

    def _outcome(
        self, location: Path, source: str, calls: tuple[Call, ...]
    ) -> Interpreter | Exception:
        """A failure is kept too, since reaching a limit takes longest."""
        try:
            return self._run(location, source, calls)
        except (Unparsable, TooComplex) as error:
            return error

    def _run(self, location: Path, source: str, calls: tuple[Call, ...]) -> Interpreter:
        importer, exports = partial(self._import, location), self._folder.exports_of(location)
        try:
            interpreter = Interpreter(self._parse(source), importer, exports)
            interpreter.run(calls)
        except RecursionError as error:
            raise TooComplex("It is nested past the limit of Python's own stack.") from error
        return interpreter

    def _import(self, importer: Path, dotted: str) -> Namespace | None:
        if not (found := self._folder.find(importer, dotted)):
            return None
        source = self._folder.sources[found]
        only_passes_on = "import" in source and not _DEFINES.search(source)
        module = self._module(found) if only_passes_on or self._is_relevant(source) else None
        return module.globals if module else None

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
            self._modules[location] = self.module(location, self._folder.sources[location])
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
