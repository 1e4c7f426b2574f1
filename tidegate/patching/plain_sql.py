"""SQL files outside dbt, including templates for Airflow or for a driver's parameters."""

import re
from collections.abc import Sequence
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.jinja import expand, is_template
from tidegate.code.embedded.text import Chars, TooComplex, generated, text_of, verbatim
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import FileView, SourceFile
from tidegate.code.problems import unreadable
from tidegate.patching.embedded import AssembledText, EmbeddedSqlAnalyzer, repair
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.patcher import PythonPatcher

_INERT = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.S)
_PLACEHOLDER = re.compile(r"\{[{%#]|\{\w*\}|%\(\w+\)s|(?<![\w%])%s\b")


class PlainSqlPatcher:
    """Patches SQL scripts. A template's Airflow operators are looked up among `files`."""

    def __init__(self, request: PatchRequest, files: FileView | None = None) -> None:
        scripts = map(files.text, filter(is_sql, files.locations)) if files else ()
        self._analyzer = EmbeddedSqlAnalyzer(request, scripts)
        self._operators = PythonPatcher(request, files)

    def claims(self, location: Path) -> bool:
        return is_sql(location)

    def patch(self, file: SourceFile) -> FileResult:
        """Patch the file as a template if it has placeholders, and otherwise as it stands."""
        if _PLACEHOLDER.search(file.text) and _PLACEHOLDER.search(_INERT.sub("", file.text)):
            try:
                return self._template(file)
            except TooComplex as error:
                return FileResult(problems=(unreadable(0, f"{error} Check it by hand."),))
        return self._analyzer.engine.patch(file.text)

    def _template(self, file: SourceFile) -> FileResult:
        analyzer, text = self._analyzer, file.text
        takes_params = is_template(text) and "params" in text
        if not (takes_params or analyzer.table.occur_in(text) or analyzer.columns.occur_in(text)):
            return FileResult()
        params = self._operators.params_for(file.location) if takes_params else {}
        # The values are written in another file, so they cannot be edited from this one.
        place = max(text.find("params"), 0)
        params = {
            name: [generated(text_of(chars), place) for chars in options]
            for name, options in params.items()
        }

        def variants(splices: Sequence[Splice]) -> list[Chars]:
            return expand(verbatim(apply_splices(text, splices)), params)

        texts = [AssembledText(chars, analyzer.analyze(chars)) for chars in variants(())]
        return repair(analyzer, texts, variants)
