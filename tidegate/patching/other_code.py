"""Code in a language that has no patcher: found by spelling and handed to a person."""

import re
from pathlib import Path

from tidegate.model.changes import Rename
from tidegate.model.patches import PatchRequest
from tidegate.patching.files import SourceFile
from tidegate.patching.patcher import Verdict
from tidegate.patching.sql import Problem
from tidegate.patching.words import Words, changed_columns, table_name

_CODE = re.compile(
    r"\.(ipynb|lkml|lookml|sqlx|j2|jinja2?|tpl|tmpl|r|rmd|qmd|jl|sas|scala|java|kt|groovy|go|rs"
    r"|rb|php|pl|cs|[cm]?js|jsx|tsx?|sh|bash|zsh|ps1|bat|tf|prql|malloy|pks|pkb|prc|tmdl|twb|tds)"
)
# These are mostly data, so they count only where they name the table as a query or a setting does.
_CONFIGURATION = {".yml", ".yaml", ".json", ".toml", ".xml", ".ini", ".cfg", ".conf", ".properties"}
_GENERATED = re.compile(r"[-.]lock\.|\.min\.js$|^(manifest|catalog|run_results)\.json$")
_COMMENT = re.compile(r"\s*(#|//|--|/\*|\* )")


class OtherCodePatcher:
    def __init__(self, request: PatchRequest) -> None:
        name = table_name(request)
        self._table = Words([name])
        self._columns = changed_columns(request)
        self._new_names = {
            change.column.lower(): Words([change.new_name])
            for change in request.changes
            if isinstance(change, Rename)
        }
        self._queried = re.compile(
            r"""(\b(from|join|update|into)(\s|\\n)+|table(_?name)?["']?\s*[:=]\s*)"""
            rf"""[\w.$"'`\[\]\\{{}}-]{{0,200}}(?<!\w){re.escape(name)}(?!\w)""",
            re.I,
        )

    def claims(self, location: Path) -> bool:
        suffix = location.suffix.lower()
        is_code = suffix in _CONFIGURATION or _CODE.fullmatch(suffix)
        return bool(is_code) and not _GENERATED.search(location.name)

    def patch(self, file: SourceFile) -> Verdict:
        if not self._table.occur_in(file.text):
            return Verdict()
        lines = [
            " " * len(line) if _COMMENT.match(line) else line for line in file.text.split("\n")
        ]
        code = "\n".join(lines)
        queried = bool(self._queried.search(code))
        if file.location.suffix.lower() in _CONFIGURATION and not queried:
            return Verdict()
        if not self._table.occur_in(code):
            return Verdict()
        return Verdict(problems=self._uses(lines, file.location.suffix), reads_table=True)

    def _uses(self, lines: list[str], suffix: str) -> tuple[Problem, ...]:
        problems = []
        offset = 0
        for line in lines:
            for found in self._columns.find(line):
                # A line with both names is the usual repair: `new AS old`, or a rename back.
                new_name = self._new_names.get(found[0].lower())
                if not (new_name and new_name.occur_in(line)):
                    reason = (
                        f"This {suffix} file names the table and {found[0]}, and tidegate cannot "
                        "edit its language. Check this use by hand."
                    )
                    problems.append(Problem(offset + found.start(), reason))
            offset += len(line) + 1
        return tuple(problems)
