"""Gives tables their own copy of YAML that they share, where only some of them change."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import yaml

from tidegate.code.dbt.declared import inherits
from tidegate.code.dbt.package import NODE_SECTIONS
from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    MappingNode,
    Node,
    SequenceNode,
    as_scalar,
    child,
    compose,
    descendants,
    items,
    load_mapping,
    span_of,
    text_of,
)
from tidegate.code.dbt.yaml_uses import OVERRIDDEN_BY_VERSIONS, column_uses
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.words import Words
from tidegate.patching.dbt.yaml_edits import renamed
from tidegate.patching.refactoring.properties.files import ProjectYaml
from tidegate.patching.refactoring.tables import Changes

_ALIAS = re.compile(r"[\s\[,]\*[\w-]")
_MOST_LEVELS = 10
"""Of anchors within anchors. What is still shared after those is handed over."""


def expand_aliases(project: ProjectYaml) -> None:
    """Write out each alias whose anchor needs an edit that the alias does not, or the reverse."""
    for location, text, _ in project.trees():
        for _ in range(_MOST_LEVELS if _ALIAS.search(text) else 0):
            if not (splices := list(_expansions(project, text))):
                break
            project.edit(location, splices)
            text = project.draft.read(location).text


def _expansions(project: ProjectYaml, text: str) -> Iterator[Splice]:
    root = compose(text)
    needs: dict[Node, set[frozenset[Changes]]] = defaultdict(set)
    for use in column_uses(root, project.manifest):
        if project.columns.occur_in(use.text):
            own = (_in(use.text, project.changed.get(each, ())) for each in use.tables)
            needs[use.node].add(frozenset(own))
    disputed = {node for node, each in needs.items() if len(each) > 1}
    anchors = {e.anchor: e for _, e in descendants(root, frozenset()) if e.anchor and disputed}
    holding = {name: e for name, e in anchors.items() if not disputed.isdisjoint(_within(e))}
    aliases = [
        (holding[each.anchor], each.start_mark.index, each.end_mark.index)
        for each in (yaml.parse(text, yaml.CSafeLoader) if holding else ())
        if isinstance(each, yaml.AliasEvent) and each.anchor in holding
        if each.start_mark and each.end_mark
    ]
    owners = list(_owners(project, root))

    def changes_at(offset: int) -> Changes:
        return next((own for span, own in owners if offset in span), ())

    differing = [e for e in aliases if changes_at(e[1]) != changes_at(span_of(e[0])[0])]
    for node, start, end in differing or aliases:
        yield from _expansion(text, node, start, end)


def _in(text: str, changes: Changes) -> Changes:
    return tuple(each for each in changes if Words([each.column]).occur_in(text))


def _within(node: Node) -> Iterator[Node]:
    for _, each in descendants(node, frozenset()):
        yield each
        yield from (key for key, _ in each.value) if isinstance(each, MappingNode) else ()


def _owners(project: ProjectYaml, root: Node | None) -> Iterator[tuple[range, Changes]]:
    entries: dict[tuple[str, ...], Node] = {
        (text_of(e, "name"),): e for section in NODE_SECTIONS for e in items(child(root, section))
    }
    for source in items(child(root, "sources")):
        tables = items(child(source, "tables"))
        entries |= {(text_of(source, "name"), text_of(each, "name")): each for each in tables}
    return ((range(*span_of(e)), project.changed.get(key, ())) for key, e in entries.items())


def _expansion(text: str, node: Node, start: int, end: int) -> Iterator[Splice]:
    """The tidiest copy that leaves the file's meaning as it is."""
    before = text[text.rfind("\n", 0, start) + 1 : start]
    column = len(before) - len(before.lstrip(" -")) + 2
    below = line_end(text) + " " * column + _copy(text, node, column)
    offers = [
        Splice(start, end, _copy(text, node, len(before))),
        Splice(start - len(before) + len(before.rstrip()), end, below),
        Splice(start, end, json.dumps(_plain(node), ensure_ascii=False)),
    ]
    is_block = isinstance(node, MappingNode | SequenceNode) and not node.flow_style
    for offer in offers[is_block and not before.rstrip().endswith("-") :]:
        with suppress(InvalidYaml):
            if load_mapping(apply_splices(text, [offer])) == load_mapping(text):
                yield offer
                return


def _plain(node: Node) -> object:
    if isinstance(node, MappingNode):
        return {text_of(key): _plain(value) for key, value in node.value}
    return list(map(_plain, node.value)) if isinstance(node, SequenceNode) else node.value


def _copy(text: str, node: Node, column: int) -> str:
    """A node's text without its anchors, indented to begin at a column."""
    start, end = span_of(node)
    if node.anchor and (lead := re.compile(r"&\S+(\s+|#.*)*").match(text, start)):
        start = lead.end()
    old_column = start - text.rfind("\n", 0, start) - 1
    copied = re.sub(r"(\n[ \t]*(#.*|\r)?)+\Z", "", text[start:end].rstrip()).rstrip()
    for anchor in filter(None, (each.anchor for each in _within(node))):
        copied = re.sub(rf"&{re.escape(anchor)}(?!\S) ?", "", copied)
    is_block = isinstance(node, MappingNode | SequenceNode) and not node.flow_style
    return re.sub(rf"\n {{{old_column}}}", "\n" + " " * column, copied) if is_block else copied


def separate_versions(project: ProjectYaml) -> None:
    """Give a changed version of a model the columns and tests that other versions still need."""
    for change in project.request.renames if project.manifest.versions else ():
        for step in (_own_columns, _own_tests):
            for location, text, root in project.trees(Words([change.column])):
                splices: list[Splice] = []
                for entry in items(child(root, "models")):
                    versions = items(child(entry, "versions"))
                    name, changed = text_of(entry, "name"), []
                    for each in versions:
                        key = (project.manifest.node_name(name, text_of(each, "v")),)
                        changed += [each] if change in project.changed.get(key, ()) else []
                    splices += step(text, entry, changed, (change,)) if changed else ()
                project.edit(location, splices)


def _own_columns(text: str, entry: Node, changed: list[Node], changes: Changes) -> Iterator[Splice]:
    versions = items(child(entry, "versions"))
    for column in items(child(entry, "columns")):
        name = text_of(column, "name")
        heirs = [each for each in versions if inherits(each, name)]
        if not (new_name := renamed(name, changes)) or set(heirs).isdisjoint(changed):
            continue
        if set(heirs) <= set(changed):  # the shared column is renamed, so the lists add its name
            rules = (rule for each in versions for rule in items(child(each, "columns")))
            lists = (child(rule, key) for rule in rules for key in ("include", "exclude"))
            for listed in (e for each in lists for e in items(each) if text_of(e) == name):
                yield Splice(*span_of(listed), as_scalar(new_name))
        else:
            for version in (each for each in heirs if each in changed):
                yield from _taken_over(text, version, column)


def _taken_over(text: str, version: Node, column: Node) -> Iterator[Splice]:
    """List the column in the version, and no longer inherit it."""
    name, own = text_of(column, "name"), child(version, "columns")
    if version.flow_style or (own and own.flow_style):
        return
    rule = next((each for each in items(own) if child(each, "include")), None)
    if rule and text_of(rule, "include") not in ("all", "*"):
        kept = [text_of(each) for each in items(child(rule, "include")) if text_of(each) != name]
        lines = [f"- include: [{', '.join(map(as_scalar, kept))}]"]
    else:
        left_out = [*map(text_of, items(child(rule, "exclude"))), name]
        lines = ["- include: all", f"  exclude: [{', '.join(map(as_scalar, left_out))}]"]
    first = rule or next(iter(items(own)), None)
    indent = first.start_mark.column - 2 if first else version.start_mark.column + 2
    lines.append(f"- {_copy(text, column, indent + 2)}")
    ending = line_end(text) + " " * indent
    added = ending.join(lines)
    if rule:
        yield Splice(span_of(rule)[0], _end_of(text, rule), added.removeprefix("- "))
    elif first:
        yield Splice(span_of(first)[0], span_of(first)[0], f"{added[2:]}{ending}- ")
    else:
        yield _appended(text, version, f"columns:{ending}{added}")


def _own_tests(text: str, entry: Node, changed: list[Node], changes: Changes) -> Iterator[Splice]:
    columns = Words(each.column for each in changes)
    for key in OVERRIDDEN_BY_VERSIONS:
        shared = child(entry, key)
        heirs = [each for each in items(child(entry, "versions")) if not child(each, key)]
        if shared and columns.occur_in(_copy(text, shared, 0)) and not set(heirs) <= set(changed):
            for version in (each for each in heirs if each in changed and not each.flow_style):
                indent = version.start_mark.column + 2
                below = line_end(text) + " " * indent + _copy(text, shared, indent)
                yield _appended(text, version, f"{key}:{below}")


def _appended(text: str, mapping: Node, setting: str) -> Splice:
    at = _end_of(text, mapping)
    return Splice(at, at, line_end(text) + " " * mapping.start_mark.column + setting)


def _end_of(text: str, node: Node) -> int:
    """Where a node's last line ends, before the comments and blank lines that follow it."""
    start, end = span_of(node)
    return start + len(re.sub(r"(\n[ \t]*(#.*|\r)?)+\Z", "", text[start:end].rstrip()).rstrip())
