"""Edits the values of a YAML text in place, and collects what cannot be edited."""

import json
import re
from collections.abc import Sequence

from tidegate.code.dbt.yaml_nodes import MappingNode, Node, as_scalar, span_of, text_of
from tidegate.code.edits import Splice, apply_splices
from tidegate.code.problems import Problem
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Change, Loss, Rename, Supersede
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.dbt.unnamed_tables import without_strings
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult

METHOD = "Edited where the file describes, tests or mocks the changed table; no query proves it."
MOCKS_OLD_COLUMN = "This fixture mocks the changed table with the old column."
_LINE_END = re.compile(r"\r?\n|\Z")
_INNER_NAME = re.compile(r"""(?P<before>["`]?)(?P<name>[^"`.]+)(?P<after>["`]?(\..+)?)""")
_ENDS_IN_AS = re.compile(r"""\bas\s+["`]?\Z""", re.I)
_ENDS_A_CAST = re.compile(r"\s*[()<\[]|\s+with", re.I)
_CELL = re.compile(r"""[^,"'\s](?:[^,"'\r\n]*[^,"'\s])?""")


class YamlEdits:
    """The edits and problems of one YAML text."""

    def __init__(self, renderer: ChangeRenderer, text: str) -> None:
        self._renderer = renderer
        self._changes = renderer.request.changes
        self._columns = changed_columns(renderer.request)
        self._text = text
        self.splices: dict[Splice, None] = {}
        self.problems: list[Problem] = []
        self.added_tests: dict[Node, tuple[Splice, str, list[str]]] = {}
        """For each table that was given a list of tests: the edit, its key and its entries."""

    def name(self, node: Node) -> None:
        """Edit a value that is a column's name, perhaps in SQL's quotes, or one of its fields."""
        value = text_of(node)
        inner = _INNER_NAME.fullmatch(value)
        if new_name := renamed(value, self._changes):
            self.replace(node, new_name)
        elif inner and (new_name := renamed(inner["name"], self._changes)):
            self.replace(node, inner["before"] + new_name + inner["after"])
        elif fate := fate_of(inner["name"] if inner else value, self._changes):
            self.flag(node, f"{value} {fate}, and this still describes or uses it.")

    def replace(self, node: Node, value: str) -> None:
        """Give a scalar another value, in the same quotes if it can be."""
        start, end = span_of(node)
        found = self._text.rfind(node.value, start, end)
        if found >= 0 and _keeps_its_quotes(node.value, value):
            self.splices[Splice(found, found + len(node.value), value)] = None
        else:
            self.splices[Splice(start, end, as_scalar(value))] = None

    def computed(self, sql: str) -> str | None:
        """SQL over the changed table with its proved edits; None if there is no such thing."""
        prefix = self._filter_before(sql)
        outcome = self._renderer.engine.patch(prefix + sql)
        if outcome.problems or any(each.start < len(prefix) for each in outcome.splices):
            return None
        return apply_splices(prefix + sql, outcome.splices).removeprefix(prefix)

    def _filter_before(self, sql: str) -> str:
        # dbt_utils puts the column before an expression such as ">= 0".
        operand = "1 " if re.match(r"\s*([<>=!]|(is|in|between|like)\b)", sql, re.I) else ""
        return f"select 1 from {self._renderer.resolver.target()} where {operand}"

    def rewrite(self, node: Node) -> None:
        """Edit SQL in which a column may become an expression, so that the scalar is new."""
        value, (start, end) = text_of(node), span_of(node)
        if (edited := self.computed(value)) is None:
            self.flag(node, "This SQL uses the changed column, and no edit could be proved.")
        elif edited != value:
            end = start + len(self._text[start:end].rstrip())
            self.splices[Splice(start, end, json.dumps(edited, ensure_ascii=False))] = None

    def expression(self, node: Node) -> None:
        """Edit SQL over the changed table, as the filter of a query on it."""
        value = text_of(node)
        new_name = renamed(value, self._changes)
        if (new_name and new_name.isidentifier()) or fate_of(value, self._changes):
            self.name(node)
            return
        prefix = self._filter_before(value)
        outcome = self._renderer.engine.patch(prefix + value)
        # Folding and escapes move offsets, but leave the words and their order.
        start, end = span_of(node)
        written = list(self._columns.find(self._text[start:end]))
        meant = list(self._columns.find(prefix + value))[len(list(self._columns.find(prefix))) :]
        places = {(a.start(), a.end()): b for a, b in zip(meant, written, strict=False)}
        simple = all(
            (each.start, each.end) in places and each.text.isidentifier()
            for each in outcome.splices
        )
        if outcome.problems or not simple or len(written) != len(meant):
            self.flag(node, "This SQL uses the changed column, and no edit could be proved.")
            return
        for each in outcome.splices:
            place = places[each.start, each.end]
            self.splices[Splice(start + place.start(), start + place.end(), each.text)] = None

    def add_setting(self, entry: Node, setting: str, value: str) -> bool:
        """Add a key to a mapping, after its name or its first key; False if that cannot be done."""
        own = entry.value if isinstance(entry, MappingNode) else []
        named = [pair for pair in own if pair[0].value == "name"]
        if not own:
            return False
        key, last = (named or own)[0]
        at = span_of(last)[1]
        if not text_of(last) or at < span_of(key)[1] or "\n" in self._text[span_of(key)[0] : at]:
            return False
        if entry.flow_style:
            self.splices[Splice(at, at, f", {setting}: {value}")] = None
            return True
        line_end = _LINE_END.search(self._text, at)
        assert line_end
        line = f"{' ' * key.start_mark.column}{setting}: {value}"
        at, ending = line_end.start(), line_end[0] or "\n"
        self.splices[Splice(at, at, ending + line)] = None
        return True

    def result(self) -> FileResult:
        """The edits and problems so far."""
        result = FileResult(tuple(self.splices), tuple(self.problems), "checked", METHOD)
        return FileResult() if result.is_clear else result

    def take(self, result: FileResult) -> None:
        """Adopt the edits and problems that another patcher has for a part of the text."""
        self.splices |= dict.fromkeys(result.splices)
        self.problems += result.problems

    def flag(self, node: Node, reason: str, kind: FindingKind = FindingKind.COLUMN) -> None:
        """Hand over a place that breaks."""
        self.problems.append(Problem.breaks(kind, span_of(node)[0], reason))

    def doubt(self, node: Node, reason: str) -> None:
        """Hand over a place that may break."""
        self.problems.append(Problem.unknown(FindingKind.COLUMN, span_of(node)[0], reason))


def patch_header(header: str, start: int, changes: Sequence[Change]) -> FileResult:
    """Patch a CSV header that stands at `start`. In a YAML string, an escape may end it."""
    splices, problems = [], []
    for cell in _CELL.finditer(header.partition("\\n")[0]):
        if new_name := renamed(cell[0], changes):
            splices.append(Splice(*cell.span(), new_name).shifted(start))
        if fate := fate_of(cell[0], changes):
            reason = f"{cell[0]} {fate}, and this fixture still has it."
            problems.append(Problem.breaks(FindingKind.COLUMN, start + cell.start(), reason))
    return FileResult(tuple(splices), tuple(problems), "checked", METHOD)


def patch_mock_query(query: str, start: int, request: PatchRequest) -> FileResult:
    """Patch a fixture in SQL that stands at `start`, if it only gives values the column's name."""
    splices = []
    for each in request.supersessions:
        if not each.is_dropped and not Words([each.new_name]).occur_in(query):
            reason = f"This fixture mocks the changed table without {each.new_name}. Add that."
            return FileResult(problems=(Problem.breaks(FindingKind.COLUMN, start, reason),))
    for found in changed_columns(request).find(without_strings(query)):
        new_name = renamed(found[0], request.changes) or ""
        is_after_as = _ENDS_IN_AS.search(query, 0, found.start())
        is_alias = is_after_as and not _ENDS_A_CAST.match(query, found.end())
        if is_alias and new_name.isidentifier():
            splices.append(Splice(*found.span(), new_name).shifted(start))
        elif new_name or fate_of(found[0], request.changes):
            problem = Problem.breaks(FindingKind.COLUMN, start + found.start(), MOCKS_OLD_COLUMN)
            return FileResult(problems=(problem,))
    return FileResult(tuple(splices), (), "checked", METHOD)


def _keeps_its_quotes(old: str, new: str) -> bool:
    """Whether a scalar's new value can be written in whatever quotes the old one has."""
    words = re.findall(r"\w+", new)
    has_same_marks = re.sub(r"\w+", "", old) == re.sub(r"\w+", "", new)
    return has_same_marks and all(as_scalar(each) == each for each in words)


def renamed(name: str, changes: Sequence[Change]) -> str | None:
    """A column's new name, cased as `name` is; None if it keeps its name."""
    for change in changes:
        if not isinstance(change, Rename | Supersede) or change.column.lower() != name.lower():
            continue
        if isinstance(change, Rename) or change.is_dropped:
            new_name = cased_like(change.new_name, name, change.column)
            return None if new_name == name else new_name
    return None


def fate_of(name: str, changes: Sequence[Change]) -> str:
    """Say how a column loses its values, as in "was dropped"; empty if it keeps them."""
    losses = (each for each in changes if isinstance(each, Loss))
    return next((each.fate for each in losses if each.column.lower() == name.lower()), "")
