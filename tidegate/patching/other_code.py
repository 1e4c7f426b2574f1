"""Code in a language that has no patcher: found by spelling and handed to a person."""

import re
from collections.abc import Iterator
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.code.words import Words
from tidegate.core.changes import Rename
from tidegate.core.findings import FindingKind
from tidegate.patching.model import PatchRequest, changed_columns, table_name
from tidegate.patching.patcher import FileResult

# These are mostly data, so they count only where they name the table as a query or a setting does.
_CONFIGURATION = (FileKind.YAML, FileKind.SETTINGS)
# A line that begins with `* ` may as well be a product, so only those of a doc comment count.
_COMMENT = re.compile(r"^[ \t]*(?:/\*.*(?:\n[ \t]*\*.*)*|(?:#|//|--(?![a-z]+[ =][\"'])).*)", re.M)


class OtherCodePatcher:
    """Reports each line that names a changed column, in a file that also names the table."""

    def __init__(self, request: PatchRequest) -> None:
        name = table_name(request)
        self._table = Words([name])
        self._columns = changed_columns(request)
        self._renames = request.renames
        self._recased = {each.new_name for each in request.renames if each.only_changes_case}
        table = rf"""[\w.$"'`\[\]\\{{}}(-]{{0,200}}(?<!\w){re.escape(name)}(?!\w)"""
        self._queried = re.compile(
            rf"""(\b(from|join|update|into)(\s|\\n)+|table(_?name)?["']?\s*[:=]\s*){table}""", re.I
        )
        self._star = re.compile(rf"\bselect\s+(?:\w+\.)?(\*)(?:\s|\\n)+from\s+{table}", re.I)

    def claims(self, location: Path) -> bool:
        """Whether the file is code or configuration, or a script with a shebang."""
        kind = kind_of(location)
        is_script = not location.suffix and _has_shebang(location)
        return is_script or kind in (FileKind.OTHER_CODE, FileKind.NOTEBOOK, *_CONFIGURATION)

    def patch(self, file: SourceFile) -> FileResult:
        """Find the uses outside comments. Nothing is ever edited."""
        if not self._table.occur_in(file.text):
            return FileResult()
        code = _COMMENT.sub(lambda found: re.sub(".", " ", found[0]), file.text)
        is_data = kind_of(file.location) in _CONFIGURATION and not self._queried.search(code)
        if is_data or not self._table.occur_in(code):
            return FileResult()
        uses = [(FindingKind.COLUMN, each.start(), each[0]) for each in self._uses(code)]
        if not self._columns.occur_in(code):
            stars = self._star.finditer(code)
            uses += [(FindingKind.STAR, each.start(1), "all its columns") for each in stars]
        reason = (
            "This file names the table and {}, and tidegate cannot edit its language. "
            "Check this use by hand."
        )
        problems = tuple(Problem.breaks(kind, at, reason.format(what)) for kind, at, what in uses)
        return FileResult(problems=problems, reads_table=True)

    def _uses(self, code: str) -> Iterator[re.Match[str]]:
        # A pattern is slow to compile, and a wide table may have thousands of renames.
        lowered = code.lower()
        repairs = (_repair(each) for each in self._renames if each.new_name.lower() in lowered)
        repaired = [range(*found.span()) for each in repairs for found in each.finditer(code)]
        for found in self._columns.find(code):
            if found[0] not in self._recased and not any(found.start() in s for s in repaired):
                yield found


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
