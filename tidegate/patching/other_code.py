"""Code in a language that has no patcher: found by spelling and handed to a person."""

import re
from collections.abc import Iterator
from pathlib import Path

from tidegate.code.files import SourceFile
from tidegate.code.words import Words, changed_columns, table_name
from tidegate.core.changes import Rename
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql import Problem

_CODE = re.compile(
    r"\.(ipynb|sqlx|j2|jinja2?|tpl|tmpl|r|rmd|qmd|jl|sas|scala|java|kt|groovy|go|rs"
    r"|rb|php|pl|cs|[cm]?js|jsx|tsx?|sh|bash|zsh|ps1|bat|tf|prql|malloy|pks|pkb|prc|tmdl|twb|tds"
    r"|c|cc|cpp|h|hpp|exs?|clj|kts|sc|fs|vb|vbs|bas|swift|dart|lua|ksh|cmd|mk|rake|erb|vue|hcl|pq"
    r"|rdl|dtsx|ktr)"
)
_SCRIPT_NAMES = {"makefile", "gnumakefile", "justfile", "dockerfile", "jenkinsfile", "crontab"}
# These are mostly data, so they count only where they name the table as a query or a setting does.
_CONFIGURATION = {".yml", ".yaml", ".json", ".toml", ".xml", ".ini", ".cfg", ".conf", ".properties"}
_GENERATED = re.compile(r"[-.]lock\.|\.min\.js$|^(manifest|catalog|run_results)\.json$")
# A line that begins with `* ` may as well be a product, so only those of a doc comment count.
_COMMENT = re.compile(r"^[ \t]*(?:/\*.*(?:\n[ \t]*\*.*)*|(?:#|//|--(?![a-z]+[ =][\"'])).*)", re.M)


class OtherCodePatcher:
    def __init__(self, request: PatchRequest) -> None:
        name = table_name(request)
        self._table = Words([name])
        self._columns = changed_columns(request)
        self._renames = [change for change in request.changes if isinstance(change, Rename)]
        table = rf"""[\w.$"'`\[\]\\{{}}(-]{{0,200}}(?<!\w){re.escape(name)}(?!\w)"""
        self._queried = re.compile(
            rf"""(\b(from|join|update|into)(\s|\\n)+|table(_?name)?["']?\s*[:=]\s*){table}""", re.I
        )
        self._star = re.compile(rf"\bselect\s+(?:\w+\.)?(\*)(?:\s|\\n)+from\s+{table}", re.I)

    def claims(self, location: Path) -> bool:
        suffix = location.suffix.lower()
        if not suffix:
            return location.name.lower() in _SCRIPT_NAMES or _has_shebang(location)
        is_code = suffix in _CONFIGURATION or _CODE.fullmatch(suffix)
        return bool(is_code) and not _GENERATED.search(location.name)

    def patch(self, file: SourceFile) -> FileResult:
        if not self._table.occur_in(file.text):
            return FileResult()
        code = _COMMENT.sub(lambda found: re.sub(".", " ", found[0]), file.text)
        if file.location.suffix.lower() in _CONFIGURATION and not self._queried.search(code):
            return FileResult()
        if not self._table.occur_in(code):
            return FileResult()
        uses = list(self._uses(code))
        if not self._columns.occur_in(code):
            uses += [(found.start(1), "all its columns") for found in self._star.finditer(code)]
        reason = (
            "This file names the table and {}, and tidegate cannot edit its language. "
            "Check this use by hand."
        )
        problems = tuple(Problem(offset, reason.format(what)) for offset, what in uses)
        return FileResult(problems=problems, reads_table=True)

    def _uses(self, code: str) -> Iterator[tuple[int, str]]:
        repaired = [
            range(*found.span()) for each in self._renames for found in _repair(each).finditer(code)
        ]
        for found in self._columns.find(code):
            if not any(found.start() in span for span in repaired):
                yield found.start(), found[0]


def _repair(rename: Rename) -> re.Pattern[str]:
    """The usual ways to rename back: `new AS old`, `old = new`, and `rename("new", "old")`."""
    old, new = (rf"(?<!\w){re.escape(name)}(?!\w)" for name in (rename.column, rename.new_name))
    quote = r"""[\\"'`\[\] \t]{0,9}"""
    return re.compile(
        rf"""{new}{quote}(\bas\b|=>|:){quote}{old}|{old}{quote}(=|:){quote}{new}"""
        rf"""|(renamed?\w*|as|alias)\({quote}{new}{quote},{quote}{old}"""
        rf"""|{new}{quote}\)\.(as|alias)\({quote}{old}""",
        re.I,
    )


def _has_shebang(location: Path) -> bool:
    try:
        with location.open("rb") as stream:
            return stream.read(2) == b"#!"
    except OSError:
        return False
