"""Code in a language that has no patcher: found by spelling and handed to a person."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tidegate.code.ddl.migrations import is_migration
from tidegate.code.embedded.masking import is_fragment, is_statement
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import MAX_FILE_BYTES, SourceFile, may_contain
from tidegate.code.index import ProjectIndex
from tidegate.code.outline.entries import words_of
from tidegate.code.problems import Problem
from tidegate.code.table_mentions import Schema, TableMention, TableMentions
from tidegate.code.words import word_set
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.spelt_uses import SpeltUses, is_generated

_CODE = (FileKind.OTHER_CODE, FileKind.NOTEBOOK, FileKind.YAML, FileKind.SETTINGS, FileKind.UNKNOWN)
# A line that begins with `* ` may as well be a product, so only those of a doc comment count.
_COMMENT = re.compile(
    r"^[ \t]*(?:/\*.*(?:\n[ \t]*\*.*)*|(?:#(?!\[)|//|--(?![a-z]+[ =][\"'])).*)"
    r"|(?<=\s)(?://|#) [^\"'`\n]*$"
    r"|\btidegate[ \t]+\w+(?:\\\r?\n|.)*",  # our own command line names a change, and reads nothing
    re.M,
)
_QUERY_STRING = re.compile(
    r"""(?P<quote>"{3}|'{3}|["'`])
    (?P<sql>(?:\s|\\n)*(?:select|with|insert|update|delete|merge|create)\b(?:\\.|.)*?)
    (?P=quote)(?P<joined>\s*(?:[+&"'`]|\.\s|\.\$|<<|\|\|)|[$\w])?""",
    re.I | re.S | re.X,
)
_STRING = re.compile(r"""(["'`])(?P<text>(?:\\.|(?!\1).)*)\1""")
_STAR_FROM = re.compile(r"\bselect\s+(?:\w+\.)?(\*)(?:\s|\\n)+from\s+\S*\Z", re.I)
_GIVEN_TO = re.compile(r"""[\w@.]+(?:[\s(\[:=,{]|=>|<-)*["'`:=]\Z""")
_DECLARED = re.compile(r"\b(?:model|table|entity|view)[ \t]+\Z|\btable\w*[ \t]*:[ \t]*\Z", re.I)
_SCHEMA_GIVEN = re.compile(r"""schema\w*\s*[(:=]\s*["'](\w+)["']""", re.I)
_TABLE_WORDS = word_set("""
    table tables tablename tbl relation entity model schema dataset
    db dbi con conn connection sql jdbc odbc knex spark bq bigquery snowflake
""")
_TAKES_A_TABLE = re.compile(r"""(from|into|join|update|insert|define|@map)\(\s*["'`:]\Z""", re.I)
_COMPUTES_A_TABLE = re.compile(
    r"""\b(select|delete)\b[^;]{0,400}?\bfrom\s+[\w.]*([%{$#]|["']\s*[+.,])""", re.I
)
_OPENS_A_BLOCK = re.compile(r"(?:[{\[]|\bdo(?: \|\w+\|)?)\s*$")
_OUTPUT_FOLDERS = word_set("expected golden __snapshots__ generated __generated__")
_SNIFFED_BYTES = 1024
_LOOK_BACK = 120


class OtherCodePatcher:
    """Reports each line that names a changed column, in code that is tied to the table."""

    def __init__(self, request: PatchRequest, index: ProjectIndex | None = None) -> None:
        self._request = request
        self._index = index
        self.uses = SpeltUses(request)

    @cached_property
    def table(self) -> TableMentions:
        """The search for the table, also by the names that dbt has for it."""
        lookups = self._index.lookups(self._request.table) if self._index else []
        names = [TableName(key[-1:]) for lookup in lookups for key in lookup.keys]
        return TableMentions(self._request.table, names)

    def claims(self, location: Path) -> bool:
        """Whether the file is code, settings, or text of a kind that tidegate does not know."""
        kind = kind_of(location)
        if kind not in _CODE:
            return False
        try:
            if location.stat().st_size > MAX_FILE_BYTES:
                columns = (each.column.rpartition(".")[2] for each in self._request.changes)
                return kind is not FileKind.UNKNOWN and any(
                    may_contain(location, c) for c in columns
                )
            return kind is not FileKind.UNKNOWN or _may_be_code(location)
        except OSError:
            return kind is not FileKind.UNKNOWN

    def patch(self, file: SourceFile) -> FileResult:
        """Find the uses outside comments. Nothing is ever edited."""
        return self.unless_settled(file, self.search(file.text))

    def unless_settled(self, file: SourceFile, result: FileResult) -> FileResult:
        """Only note the uses in a file that nobody edits: a generated one, or a migration."""
        if result.is_clear:
            return result
        root = self._index.files.root if self._index else file.location.parent
        is_output = not _OUTPUT_FOLDERS.isdisjoint(file.location.relative_to(root).parts[:-1])
        if is_output or is_generated(file.text) or is_migration(file.location, root):
            edits = (self.uses.problem(e.start, file.text[e.start : e.end]) for e in result.splices)
            return FileResult(notes=(*result.problems, *edits))
        return result

    def search(self, text: str, start: int = 0) -> FileResult:
        """Judge a piece of code, which its file writes at `start`."""
        if not self.table.words.occur_in(text):
            return FileResult()
        code = _COMMENT.sub(lambda found: " " * len(found[0]), text)
        ties = [each for each in self.table.find(code) if self._is_a_tie(each, code)]
        if not ties:
            return FileResult()
        problems = (each.at(start + each.offset) for each in self._problems(code, ties))
        return FileResult(problems=tuple(dict.fromkeys(problems)), reads_table=True)

    def _is_a_tie(self, mention: TableMention, code: str) -> bool:
        """Whether the word means the table, and is no variable, route or namesake."""
        if mention.is_part or mention.schema is Schema.OTHER:
            return False
        if mention.is_queried or mention.schema is Schema.SAME:
            return True
        line_start = code.rfind("\n", 0, mention.start) + 1
        before = code[max(line_start, mention.start - _LOOK_BACK) : mention.start]
        if mention.member or self._is_in_another_schema(mention, code):
            return False
        if _DECLARED.search(before):
            return re.match(r"[ \t]*([{(\[]|\r?$)", code[mention.end :], re.M) is not None
        is_whole = not re.match(r"[ \t]+\w", code[mention.end :]) or before.endswith((":", "="))
        if not is_whole or not (_GIVEN_TO.search(before) or before.strip() in ("'", '"')):
            return False
        return _is_given_as_a_table(code, line_start, before)

    def _is_in_another_schema(self, mention: TableMention, code: str) -> bool:
        block = _block_of(mention, code)
        names = _SCHEMA_GIVEN.findall(code, block.start, block.stop)
        return {self.table.schema_called(name) for name in names} == {Schema.OTHER}

    def _problems(self, code: str, ties: list[TableMention]) -> Iterator[Problem]:
        """The SQL patcher judges each whole query. Around any other tie, spelling decides."""
        judged = []
        for query in _QUERY_STRING.finditer(code):
            problems = self.uses.in_query(query["sql"], query.start("sql"))
            if problems is not None and not query["joined"] and self._is_settled(query, ties):
                judged.append(range(*query.span()))
                yield from problems
        left = [each for each in ties if not any(each.start in span for span in judged)]
        reach = [_block_of(each, code) for each in left] or _fragments(code)
        for found in self.uses.spellings(code):
            at = found.start()
            if any(at in span for span in reach) and not any(at in span for span in judged):
                yield self.uses.problem(at, found[0])
        if not self.uses.columns.occur_in(code):
            yield from self._stars(code, left)

    def _is_settled(self, query: re.Match[str], ties: list[TableMention]) -> bool:
        """A query that is given its table, as by `%s`, is only settled if it names this one too."""
        names_table = any(query.start() <= each.start < query.end() for each in ties)
        return names_table or not re.search(r"\b(from|join|update|into)\s+\S*[%{?]", query[0], re.I)

    def _stars(self, code: str, ties: list[TableMention]) -> Iterator[Problem]:
        reason = (
            f"This takes all the columns of {self._request.table}, in a file that tidegate does "
            "not edit. Check what uses them."
        )
        for tie in ties:
            if star := _STAR_FROM.search(code, max(0, tie.start - _LOOK_BACK), tie.start):
                yield Problem.breaks(FindingKind.STAR, star.start(1), reason)


def _may_be_code(location: Path) -> bool:
    """Whether a file is text. One with no suffix must also begin as a script or a query does."""
    with location.open("rb") as stream:
        head = stream.read(_SNIFFED_BYTES).decode("latin-1")
    return "\0" not in head and bool(location.suffix or head.startswith("#!") or is_statement(head))


def _is_given_as_a_table(code: str, line_start: int, before: str) -> bool:
    """Whether a string that is only the table's name goes to something that takes a table."""
    words = words_of(before)
    if words in ((), ("return",), ("name",)):  # what takes it is named on the line above
        words = words_of(code[code.rfind("\n", 0, max(line_start - 1, 0)) + 1 : line_start])
    is_passed_on = re.search(r"[=(\[]|<-|\bin\b", before) is not None
    return bool(
        _TABLE_WORDS.intersection(words)
        or _TAKES_A_TABLE.search(before)
        or (is_passed_on and _COMPUTES_A_TABLE.search(code))
    )


def _fragments(code: str) -> list[range]:
    """The strings that may be added to a query, such as ` and amount > 0`."""
    return [range(*each.span()) for each in _STRING.finditer(code) if is_fragment(each["text"])]


def _block_of(mention: TableMention, code: str) -> range:
    """The declaration that the mention heads or annotates, as in an ORM; or else all the code."""
    start = code.rfind("\n", 0, mention.start) + 1
    line = code[start:].partition("\n")[0]
    indent = len(line) - len(line.lstrip())
    if line.lstrip().startswith("@@") and indent:  # it stands inside what it annotates
        heads = re.compile(rf"^[ \t]{{0,{indent - 1}}}\S", re.M).finditer(code, 0, start)
        start, indent = max((each.start() for each in heads), default=0), indent - 1
    elif mention.is_queried or not (_OPENS_A_BLOCK.search(line) or line.lstrip().startswith("@")):
        return range(len(code))
    end = re.compile(rf"^[ \t]{{0,{indent}}}(?:[}}\]](?!.*[{{\[]).*|end\b)", re.M).search(
        code, start
    )
    return range(start, end.end() if end else len(code))
