"""Renames a column in dbt's YAML and fixtures, wherever they describe or test the changed table."""

import re
from collections.abc import Callable, Iterator, Sequence

from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import NODE_SECTIONS, DbtNode
from tidegate.code.dbt.yaml_nodes import (
    MappingNode,
    Node,
    ScalarNode,
    as_scalar,
    child,
    descendants,
    items,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.edits import Splice, line_end
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Change, Loss, Rename, Retype
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.model import changed_columns
from tidegate.patching.patcher import FileResult

_PROSE = frozenset({"description", "meta", "tags", "docs", "label"})
_NOT_COLUMNS = _PROSE | {"name", "test_name", "values", "value_set", "severity", "alias", "regex"}
# Test arguments that hold a column's name or SQL over the tested table.
_SQL_ARGUMENT = re.compile(
    r"where|expression|field|group_by.*|partition_by|.*_condition|.*col(umn)?s?(_names?|_list|_[ab])?",
    re.I,
)
# Those that are about the other table in a test of two, beside the arguments that name it.
_OTHER_TABLE = ("to", "compare_model")
_OF_OTHER_TABLE = re.compile(r"field|to_condition|compare_(expression|group_by|row_condition)")
_HOOK = re.compile(r"\+?((pre|post)[-_]hook|on-run-(start|end))|sql|loaded_at_query")
METHOD = "Edited where the file describes, tests or mocks the changed table; no query proves it."
_CELL = re.compile(r"""[^,"'\s](?:[^,"'\r\n]*[^,"'\s])?""")


class PropertiesPatch:
    """Patches one YAML file.

    `patch_sql(text, start)` patches a piece of templated SQL that stands at `start`.
    """

    def __init__(
        self, renderer: ChangeRenderer, text: str, patch_sql: Callable[[str, int], FileResult]
    ) -> None:
        self._renderer = renderer
        self._lookup = renderer.lookup
        self._manifest = renderer.manifest
        self._changes = renderer.request.changes
        self._columns = changed_columns(renderer.request)
        self._text = text
        self._patch_sql = patch_sql
        self._splices: dict[Splice, None] = {}
        self._problems: list[Problem] = []
        self._own: list[Node] = []
        self._handled: set[int] = set()

    def result(self, root: Node | None) -> FileResult:
        for source in items(child(root, "sources")):
            self._source(source)
        for section in NODE_SECTIONS:
            for entry in items(child(root, section)):
                self._node(entry)
        self._column_types(child(root, "seeds"))
        for semantic_model in items(child(root, "semantic_models")):
            self._semantic_model(semantic_model)
        for test in items(child(root, "unit_tests")):
            for given in items(child(test, "given")):
                self._fixture(given)
        self._everything_else(root)
        self._refuse_shared(root)
        self._problems += self._doubts_about_edits()
        return FileResult(tuple(self._splices), tuple(self._problems), "checked", METHOD)

    def _doubts_about_edits(self) -> Iterator[Problem]:
        starts = [each.start for each in self._splices]
        if starts and (doubt := next(filter(None, self._lookup.keys.values()), "")):
            reason = f"This needs an edit if it is about the changed table. {doubt}"
            yield Problem.unknown(FindingKind.TABLE, starts[0], reason)
        renames = [each for each in self._renderer.request.renames if not each.only_changes_case]
        if {each.new_name.lower() for each in renames} & {each.column.lower() for each in renames}:
            reason = "One column takes another's name, so it is unclear if this was edited already."
            yield from (Problem.unknown(FindingKind.CLASH, start, reason) for start in starts)

    def _source(self, source: Node) -> None:
        tables = items(child(source, "tables"))
        for table in tables:
            changed = (text_of(source, "name"), text_of(table, "name")) in self._lookup.keys
            self._tests_of(table, changed)
            if not changed:
                continue
            self._describe(table)
            for path in (("loaded_at_field",), ("freshness", "filter"), ("event_time",)):
                own = child(table, "config", *path) or child(table, *path)
                inherited = child(source, "config", *path) or child(source, *path)
                if own or len(tables) == 1:
                    self._expression(own or inherited)
                elif inherited and self._columns.occur_in(text_of(inherited)):
                    self._override(table, path, inherited)

    def _override(self, table: Node, path: tuple[str, ...], inherited: Node) -> None:
        """Give the table a value of its own, since the source's others still need the old one."""
        if path != ("loaded_at_field",) or not self._add_new_name(table, path[0], inherited):
            self._flag(inherited, "The changed table inherits this; give it a value of its own.")

    def _add_new_name(self, entry: Node, setting: str, column: Node) -> bool:
        """Set the new name on a line below the entry's name; False if that cannot be done."""
        new_name = _renamed(text_of(column), self._changes)
        return bool(new_name and self._add_setting(entry, setting, as_scalar(new_name)))

    def _add_setting(self, entry: Node, setting: str, value: str) -> bool:
        key, name = next(pair for pair in pairs(entry) if pair[0].value == "name")
        line_end = re.compile(r"\r?\n|\Z").search(self._text, span_of(name)[1])
        if not (line_end and isinstance(entry, MappingNode)) or entry.flow_style:
            return False
        line = f"{' ' * key.start_mark.column}{setting}: {value}"
        at = line_end.start()
        self._splices[Splice(at, at, (line_end[0] or "\n") + line)] = None
        return True

    def _has_changed(self, name: str) -> bool:
        if (name,) not in self._lookup.keys:
            return False
        if self._manifest.nodes[name].kind == "seed":
            return True
        # While the model still builds the old column, its YAML is right as it is.
        built = self._renderer.columns_built_by(name)
        return built is not None and not any(map(self._columns.occur_in, built))

    def _semantic_model(self, entry: Node) -> None:
        """Patch its fields, which keep their names. One without `expr` reads its own name."""
        if not any(map(self._has_changed, re.findall(r"\w+", text_of(entry, "model")))):
            return
        for section in ("entities", "dimensions", "measures"):
            for field in items(child(entry, section)):
                name, expression = child(field, "name"), child(field, "expr")
                self._expression(expression)
                reads_it = name and not expression and self._columns.occur_in(text_of(name))
                if name and reads_it and not self._add_new_name(field, "expr", name):
                    self._flag(name, "This field reads the changed column; give it an `expr`.")

    def _node(self, entry: Node) -> None:
        changed = self._has_changed(text_of(entry, "name"))
        self._tests_of(entry, changed)
        if changed:
            self._describe(entry)
            self._expression(child(entry, "config", "event_time"))
        relation = child(entry, "relation")
        if relation and self._lookup.is_named_in(text_of(relation)):
            reason = "This snapshot copies every column, so its columns change too."
            self._flag(relation, reason, FindingKind.STAR)

    def _describe(self, table: Node) -> None:
        self._own.append(table)
        names = {text_of(column, "name").lower() for column in items(child(table, "columns"))}
        old_names = {each.column.lower() for each in self._renderer.request.renames}
        retypes = (each for each in self._changes if isinstance(each, Retype))
        new_types = {each.column.lower(): each.new_type for each in retypes}
        for column in items(child(table, "columns")):
            name = child(column, "name")
            # A file that already lists the new name as well is not given a second entry for it.
            new_name = _renamed(text_of(name), self._changes) or ""
            if name and new_name.lower() not in names - old_names:
                self._name(name)
                self._keep_case(column, name, new_name)
            data_type, new_type = child(column, "data_type"), new_types.get(text_of(name).lower())
            if data_type and new_type and text_of(data_type).lower() != new_type.lower():
                self._replace(data_type, new_type)
        for key, _ in pairs(child(table, "config", "column_types")):
            self._name(key)

    def _keep_case(self, column: Node, name: Node, new_name: str) -> None:
        """Have dbt quote a name that changed only in case. Bare, it would still be the old one."""
        rules = rules_to_try(self._renderer.request.dialect)[0]
        if new_name.lower() != text_of(name).lower() or not rules.keeps_case(new_name):
            return
        if quote := child(column, "quote"):
            if text_of(quote).lower() != "true":
                self._splices[Splice(*span_of(quote), "true")] = None
        elif not self._add_setting(column, "quote", "true"):
            self._flag(name, f"{new_name} keeps its case only in quotes. Add `quote: true`.")

    def _column_types(self, section: Node | None) -> None:
        """In dbt_project.yml, a seed's settings stand under its name."""
        for under, node in descendants(section, _PROSE) if isinstance(section, MappingNode) else ():
            if (under,) in self._lookup.keys:
                for key, _ in pairs(child(node, "+column_types") or child(node, "column_types")):
                    self._name(key)
        self._take(_inherited_types(section, self._lookup, self._changes, self._text))

    def _tests_of(self, table: Node, changed: bool) -> None:
        for holder in (table, *items(child(table, "columns"))):
            for test in items(child(holder, "data_tests")) + items(child(holder, "tests")):
                self._test(test, changed)

    def _test(self, test: Node, changed: bool) -> None:
        name = text_of(test) or text_of(test, "test_name")
        name = name or next((text_of(key) for key, _ in pairs(test)), "")
        arguments = [each for each in descendants(test, _NOT_COLUMNS) if text_of(each[1])]
        other = next((text_of(node) for key, node in arguments if key in _OTHER_TABLE), None)
        other_changed = other is not None and self._lookup.is_named_in(other)
        for key, node in arguments:
            of_other = other is not None and _OF_OTHER_TABLE.fullmatch(key)
            if key in (*_OTHER_TABLE, "") or not self._columns.occur_in(text_of(node)):
                continue
            if key == "compare_columns" and changed != other_changed:
                self._flag(node, "This test compares the column by name with another table's.")
            elif other_changed if of_other else changed:
                if of_other or _SQL_ARGUMENT.fullmatch(key):
                    self._expression(node)
                else:
                    self._doubt(node, f"The test argument {key} may name the changed column.")
        listed = any(key == "compare_columns" for key, _ in arguments)
        if name.endswith("equality") and changed != other_changed and not listed:
            reason = "This test compares every column by name with another table's."
            self._flag(test, reason, FindingKind.STAR)
        macro = self._manifest.macros.generic_test(name.rpartition(".")[2]) if changed else None
        own = macro and macro.package == self._manifest.project.name
        if macro and own and self._columns.occur_in(macro.excerpt.text):
            self._flag(test, f"The SQL of the test {name} names the changed column.")

    def _fixture(self, given: Node) -> None:
        rows = child(given, "rows")
        if not rows or not self._lookup.is_named_in(text_of(given, "input")):
            return
        self._own.append(rows)
        if text_of(given, "format") == "csv":
            header = re.compile(r"[|>].*\n\s*(.*)|(.*)").match(self._text, span_of(rows)[0])
            assert header
            group = header.lastindex or 0
            self._take(patch_header(header[group], header.start(group), self._changes))
        elif isinstance(rows, ScalarNode):
            if self._columns.occur_in(rows.value):
                self._flag(rows, "This fixture mocks the changed table with the old column.")
        else:
            for row in items(rows):
                for key, _ in pairs(row):
                    self._name(key)

    def _everything_else(self, root: Node | None) -> None:
        table = Words(self._lookup.spellings)
        for under, node in descendants(root, _PROSE):
            value = text_of(node)
            if id(node) in self._handled or not value:
                continue
            start = self._text.find(value, *span_of(node))
            if _HOOK.fullmatch(under) and under != "loaded_at_query":
                self._hook(node, value, start)
            elif self._columns.occur_in(value) and (
                (under == "loaded_at_query" and self._within_own(node))
                or (table.occur_in(value) and re.search(r"\b(from|join)\s", value, re.I))
            ):
                self._doubt(node, "This SQL may read the changed column.")

    def _hook(self, node: Node, value: str, start: int) -> None:
        result = self._patch_sql(value, max(start, 0))
        mark = self._text[span_of(node)[0]]
        needs_escapes = mark in "'\"" and any(mark in each.text for each in result.splices)
        if start >= 0 and not needs_escapes:
            self._take(result)
        elif not result.is_clear:
            self._flag(node, "The change breaks this hook.")

    def _within_own(self, node: Node) -> bool:
        return any(span_of(own)[0] <= span_of(node)[0] < span_of(own)[1] for own in self._own)

    def _refuse_shared(self, root: Node | None) -> None:
        """Flag edits under an anchor, which would also change each place that refers to it."""
        for _, node in descendants(root, frozenset()) if "&" in self._text else ():
            start, end = span_of(node)
            edited = any(start <= splice.start < end for splice in self._splices)
            if node.anchor and edited:
                uses = re.findall(rf"\*{re.escape(str(node.anchor))}(?![\w-])", self._text)
                if len(uses) > (0 if self._within_own(node) else 1):
                    self._flag(node, "This needs an edit, but a YAML anchor shares it with others.")

    def _name(self, node: Node) -> None:
        self._handled.add(id(node))
        if new_name := _renamed(text_of(node), self._changes):
            self._replace(node, new_name)
        elif fate := _fate_of(text_of(node), self._changes):
            self._flag(node, f"{node.value} {fate}, and this still describes or uses it.")

    def _replace(self, node: Node, value: str) -> None:
        start, end = span_of(node)
        found = self._text.rfind(node.value, start, end)
        if found >= 0 and re.fullmatch(r"\w+", value) and as_scalar(value) == value:
            self._splices[Splice(found, found + len(node.value), value)] = None
        else:
            self._splices[Splice(start, end, as_scalar(value))] = None

    def _expression(self, node: Node | None) -> None:
        """SQL over the changed table, patched as the filter of a query on it."""
        value = text_of(node)
        if node is None or not self._columns.occur_in(value):
            return
        self._handled.add(id(node))
        new_name = _renamed(value, self._changes)
        if (new_name and new_name.isidentifier()) or _fate_of(value, self._changes):
            self._name(node)
            return
        # dbt_utils puts the column before an expression such as ">= 0".
        operand = "1 " if re.match(r"\s*([<>=!]|(is|in|between|like)\b)", value, re.I) else ""
        prefix = f"select 1 from {self._renderer.resolver.target()} where {operand}"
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
            self._flag(node, "This SQL uses the changed column, and no edit could be proved.")
            return
        for each in outcome.splices:
            place = places[each.start, each.end]
            self._splices[Splice(start + place.start(), start + place.end(), each.text)] = None

    def _take(self, result: FileResult) -> None:
        self._splices |= dict.fromkeys(result.splices)
        self._problems += result.problems

    def _flag(self, node: Node, reason: str, kind: FindingKind = FindingKind.COLUMN) -> None:
        self._handled.add(id(node))
        self._problems.append(Problem.breaks(kind, span_of(node)[0], reason))

    def _doubt(self, node: Node, reason: str) -> None:
        self._handled.add(id(node))
        self._problems.append(Problem.unknown(FindingKind.COLUMN, span_of(node)[0], reason))


def patch_header(header: str, start: int, changes: Sequence[Change]) -> FileResult:
    """Patch a CSV header that stands at `start`. In a YAML string, an escape may end it."""
    splices, problems = [], []
    for cell in _CELL.finditer(header.partition("\\n")[0]):
        if new_name := _renamed(cell[0], changes):
            splices.append(Splice(*cell.span(), new_name).shifted(start))
        if fate := _fate_of(cell[0], changes):
            reason = f"{cell[0]} {fate}, and this fixture still has it."
            problems.append(Problem.breaks(FindingKind.COLUMN, start + cell.start(), reason))
    return FileResult(tuple(splices), tuple(problems), "checked", METHOD)


def _renamed(name: str, changes: Sequence[Change]) -> str | None:
    """A column's new name, cased as `name` is; None if it keeps its name."""
    for change in changes:
        if isinstance(change, Rename) and change.column.lower() == name.lower():
            new_name = cased_like(change.new_name, name, change.column)
            return None if new_name == name else new_name
    return None


def _fate_of(name: str, changes: Sequence[Change]) -> str:
    """Say how a column loses its values, as in "was dropped"; empty if it keeps them."""
    losses = (each for each in changes if isinstance(each, Loss))
    return next((each.fate for each in losses if each.column.lower() == name.lower()), "")


def _inherited_types(
    section: Node | None, lookup: TableLookup, changes: Sequence[Change], text: str
) -> FileResult:
    """Give a seed's new name the type that its old one inherits, which other seeds may need."""
    seeds = [each for each in lookup.manifest.nodes.values() if each.kind == "seed"]
    changed = [each for each in seeds if (each.name,) in lookup.keys]
    splices, problems = [], []
    for types in (each for seed in changed for each in _levels_above(seed, section)):
        for key, value in pairs(types):
            new_name = _renamed(text_of(key), changes)
            if not new_name or text_of(types, new_name) == text_of(value):
                continue
            headers = (re.split("[\r\n]", s.text, maxsplit=1)[0] for s in seeds if s not in changed)
            if child(types, new_name) or any(map(Words([new_name]).occur_in, headers)):
                reason = "The seed inherits this type. Set it for the new name, on that seed alone."
                problems.append(Problem.breaks(FindingKind.COLUMN, span_of(key)[0], reason))
                continue
            separator = ", " if types.flow_style else line_end(text) + " " * key.start_mark.column
            entry = f"{as_scalar(new_name)}: {text[slice(*span_of(value))]}{separator}"
            splices.append(Splice(span_of(key)[0], span_of(key)[0], entry))
    return FileResult(tuple(splices), tuple(problems), "checked", METHOD)


def _levels_above(seed: DbtNode, level: Node | None) -> Iterator[MappingNode]:
    for step in seed.config_path:
        types = child(level, "+column_types") or child(level, "column_types")
        if isinstance(types, MappingNode):
            yield types
        level = child(level, step)
