"""Keeps a test of two tables working when only one of them takes a new name."""

import json
import re
from collections.abc import Iterator

from tidegate.code.dbt.calls import CallKey, table_calls
from tidegate.code.dbt.relations import Resolver
from tidegate.code.dbt.render import Renderer
from tidegate.code.dbt.yaml_nodes import (
    Node,
    as_scalar,
    child,
    descendants,
    items,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.dbt.yaml_uses import PROSE, ColumnUse, Form, column_uses
from tidegate.code.edits import Splice, line_end
from tidegate.code.words import Words
from tidegate.core.changes import Rename
from tidegate.patching.dbt.yaml_edits import renamed
from tidegate.patching.file_patches import NeedsPerson
from tidegate.patching.patcher import FileResult
from tidegate.patching.refactoring.properties.files import ProjectYaml

WITH_ALIASES = "(select *,"
_BY_HAND = "This test compares columns by name with a table that names them otherwise."


def is_compared(use: ColumnUse) -> bool:
    """Whether a place must suit both the tested table and the `compare_model`."""
    return len(use.tables) == 2 and _arguments(use.test) is not None


def align_compared_tables(project: ProjectYaml) -> None:
    """Give each `compare_model` the names that the tested table has, once its YAML has followed."""
    renderer = Renderer(Resolver(project.manifest))
    for location, text, root in project.trees(Words(["compare_model"])):
        tests: dict[Node | None, list[ColumnUse]] = {}
        for use in filter(is_compared, column_uses(root, project.manifest)):
            tests.setdefault(use.test, []).append(use)
        splices: list[Splice] = []
        for uses in tests.values():
            try:
                splices += [*_Comparison(project, renderer, text, uses).splices()]
            except NeedsPerson as error:
                project.draft.apply(location, FileResult(problems=(error.problem,)))
                project.stop_at(uses[0].tables, "A test compares its columns with another table's.")
        project.edit(location, splices)


def _arguments(test: Node | None) -> Node | None:
    return next((e for _, e in descendants(test, PROSE) if child(e, "compare_model")), None)


class _Comparison:
    """One test, by those of its places that are about both tables."""

    def __init__(
        self, project: ProjectYaml, renderer: Renderer, text: str, uses: list[ColumnUse]
    ) -> None:
        self._project, self._renderer, self._text, self._uses = project, renderer, text, uses
        self._arguments = _arguments(uses[0].test)
        self._takes_all = any(each.form is Form.ALL for each in uses)
        self._tested, self._other = uses[0].tables

    def splices(self) -> Iterator[Splice]:
        compared = child(self._arguments, "compare_model")
        excluded = child(self._arguments, "exclude_columns")
        assert compared
        left_out = {text_of(each).lower(): each for each in items(excluded)}
        earlier = dict(pair[::-1] for pair in _aliases_in(text_of(compared)))
        aliases = {
            self._after(self._tested, k): self._after(self._other, e) for k, e in earlier.items()
        }
        listing = []
        for wanted, given in self._differences():
            if item := left_out.get(wanted.lower()) or left_out.get(given.lower()):
                for name in (each for each in (wanted, given) if each.lower() not in left_out):
                    left_out[name.lower()] = item
                    listing.append(self._beside(item, excluded, name))
            else:
                aliases.setdefault(wanted, given)
        if aliases != earlier:
            query = json.dumps(_with_aliases(compared, aliases), ensure_ascii=False)
            yield Splice(*span_of(compared), query)
            listing = [self._column_list(compared, set(left_out))] if self._takes_all else listing
        yield from listing

    def _after(self, table: CallKey, name: str) -> str:
        return renamed(name, self._project.changed.get(table, ())) or name

    def _differences(self) -> Iterator[tuple[str, str]]:
        """The tested table's name and the other's, for each compared column where they differ."""
        for each in self._project.request.renames:
            wanted, given = self._name_in(self._tested, each), self._name_in(self._other, each)
            is_used = any(Words([wanted]).occur_in(use.text) for use in self._uses)
            if wanted != given and (is_used or self._takes_all):
                yield wanted, given

    def _name_in(self, table: CallKey, rename: Rename) -> str:
        if rename in self._project.changed.get(table, ()):
            return rename.new_name
        if not any(rename in self._project.changed.get(e, ()) for e in self._uses[0].tables):
            return rename.column
        # An earlier run may have renamed it.
        names = {each.lower() for each in self._columns(table)}
        names = names or self._renderer.columns_named_by(table[-1])
        has_followed = rename.new_name.lower() in names and rename.column.lower() not in names
        return rename.new_name if has_followed else rename.column

    def _columns(self, table: CallKey) -> list[str]:
        declared = self._project.manifest.declared
        found = declared.of_source(*table) if table[1:] else self._renderer.columns_of_node(*table)
        return list(found or ())

    def _column_list(self, compared: Node, left_out: set[str]) -> Splice:
        """The test cannot ask the warehouse for a query's columns, so it is told them."""
        known = self._columns(self._tested) or self._columns(self._other)
        names = [self._after(self._tested, each) for each in known]
        if not names:
            raise NeedsPerson(f"{_BY_HAND} Give it `compare_columns`.", span_of(compared)[0])
        listed = ", ".join(as_scalar(each) for each in names if each.lower() not in left_out)
        setting = f"compare_columns: [{listed}]"
        keys = {text_of(key): (key, value) for key, value in pairs(self._arguments)}
        if "exclude_columns" in keys:
            key, value = keys["exclude_columns"]
            last = value if value.flow_style else items(value)[-1]
            return Splice(span_of(key)[0], span_of(last)[1], setting)
        key, _ = keys["compare_model"]
        at = span_of(key)[0]
        return Splice(at, at, setting + self._separator(self._arguments, at))

    def _beside(self, item: Node, listing: Node | None, name: str) -> Splice:
        at = span_of(item)[0]
        return Splice(at, at, as_scalar(name) + self._separator(listing, at))

    def _separator(self, holder: Node | None, at: int) -> str:
        if holder and holder.flow_style:
            return ", "
        return line_end(self._text) + self._text[self._text.rfind("\n", 0, at) + 1 : at]


def _aliases_in(compared: str) -> list[tuple[str, str]]:
    return re.findall(r", (\w+) as (\w+)", compared) if compared.startswith(WITH_ALIASES) else []


def _with_aliases(compared: Node, aliases: dict[str, str]) -> str:
    """The compared table, with each wanted name beside the one that it has."""
    given = text_of(compared)
    call = next(given[each.start : each.end] for each in table_calls(given))
    rest = re.sub(r", \w+ as \w+|[\s{}]", "", given.replace(call, ""))
    if rest not in ("", "(select*from)ascompared"):
        raise NeedsPerson(_BY_HAND, span_of(compared)[0])
    listed = ", ".join(f"{own} as {wanted}" for wanted, own in aliases.items() if own != wanted)
    return f"{WITH_ALIASES} {listed} from {{{{ {call} }}}}) as compared" if listed else call
