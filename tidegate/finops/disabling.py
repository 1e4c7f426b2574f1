"""Works out the edits that stop dbt building a table or undo that, and its `drop` statement."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from tidegate.catalog.model import Dataset
from tidegate.catalog.roles import Role, role_on
from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.package import stem_of
from tidegate.code.dbt.yaml_nodes import Node, child, items, text_of
from tidegate.code.files import FileView, Unreadable
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import platform_rules, table_sql
from tidegate.core.encoding import decode
from tidegate.core.findings import FindingKind
from tidegate.finops.enabled_setting import (
    new_yaml,
    python_setting,
    python_with,
    template_setting,
    templates_with,
    yaml_with,
)
from tidegate.finops.model import Producer
from tidegate.patching.file_patches import created, deleted, edited, manual, merged, unreadable
from tidegate.patching.model import FilePatch, PatchReport

_TEMPLATE_METHOD = "The edited template was parsed: it disables the model on every path."
_METHOD = "The edited project was read again, with its config ranked as dbt ranks it."


def disable_producer(
    folder: Path, table: str, producer: Producer | None, *, honour_ignores: bool = True
) -> PatchReport:
    """Propose the edits that stop dbt from building a table. Nothing is written.

    A report without files confirms that no dbt node here builds it.
    """
    index = ProjectIndex(FileView.of(folder, honour_ignores=honour_ignores))
    patches = {
        (node.location, node.name): _Switch(index, lookup.manifest, node).off(doubt)
        for lookup in index.lookups(table)
        for node, doubt in _builders(lookup, producer).items()
        if not _is_off(lookup.manifest, node)
    }
    return PatchReport(files=merged(patches.values()), files_searched=len(index.files.locations))


def enable_producer(
    folder: Path,
    table: str,
    producer: Producer | None,
    disabling: Iterable[FilePatch] = (),
    *,
    honour_ignores: bool = True,
) -> PatchReport:
    """Propose the edits that have dbt build a table again. Nothing is written.

    A file that is still as `disabling` left it gets its old bytes back. The report's `builds` is
    empty if no dbt node here defines the table, enabled or not.
    """
    index = ProjectIndex(FileView.of(folder, honour_ignores=honour_ignores))
    found = {
        (node.location, node.name): (lookup.manifest, node)
        for lookup in index.lookups(table)
        for node, doubt in _builders(lookup, producer).items()
        if not doubt
    }
    reverts = [*_reverts(index.files, disabling)]
    patches = (_Switch(index, *each).on(reverts) for each in found.values() if _is_off(*each))
    return PatchReport(files=merged(patches), builds=(table,) if found else ())


def drop_statement(dataset: Dataset, *, is_view: bool, is_sharded: bool = False) -> str | None:
    """Write the DROP for a person to run, or None where its name or quoting would be a guess.

    tidegate never runs it. It has no CASCADE, so that the warehouse can still refuse.
    """
    if is_sharded or role_on(dataset.platform) is Role.STORAGE:
        return None
    rules = platform_rules(dataset.platform, None)
    if not rules.family or not dataset.table.isprintable() or "\\" in dataset.table:
        return None
    return f"drop {'view' if is_view else 'table'} {table_sql(dataset.table, rules)};"


def _builders(lookup: TableLookup, producer: Producer | None) -> dict[DbtNode, str]:
    """The nodes that build the table, each with any doubt that it is not just a namesake."""
    if producer and (named := _named(lookup.manifest, producer)):
        return {named: ""}
    # Where DataHub names another project's node, one here is only a namesake.
    return {
        node: doubt
        for node, doubt in lookup.builders.items()
        if producer is None or f".{node.package.name}." in producer.unique_id
    }


def _named(manifest: Manifest, producer: Producer) -> DbtNode | None:
    kind, package, *name = (*producer.unique_id.split("."), "")
    nodes = [
        node
        for node in manifest.nodes.values()
        if (node.kind, node.package.name) == (kind, package)
    ]
    by_name = (node for node in nodes if node.name == "_".join(filter(None, name)))
    by_path = (node for node in nodes if node.location == node.package.folder / str(producer.path))
    # A model's versions share its name, and one file can hold several snapshots.
    return next(by_name, None) if kind == "snapshot" else next(by_path, None) or next(by_name, None)


class _Switch:
    """Finds the smallest edit that disables or enables one node."""

    def __init__(self, index: ProjectIndex, manifest: Manifest, node: DbtNode) -> None:
        self._index, self._files = index, index.files
        self._manifest, self._node = manifest, node

    def off(self, doubt: str) -> FilePatch:
        node = self._node
        where = "dbt_project.yml" if node.package.is_installed else "its YAML"
        by_hand = f"Set `enabled: false` for the {node.kind} {node.name} in {where}, or remove it."
        if doubt:
            reason = f"This may build the table. {doubt} {by_hand}"
            return self._handed_over(Problem.unknown(FindingKind.TABLE, 0, reason), by_hand)
        problem = Problem.breaks(FindingKind.TABLE, 0, f"This builds the table. {by_hand}")
        return self._first((), enabled=False) or self._handed_over(problem, by_hand)

    def on(self, reverts: Iterable[FilePatch]) -> FilePatch:
        by_hand = f"Enable the {self._node.kind} {self._node.name} by hand."
        problem = Problem.unknown(FindingKind.UNSUPPORTED, 0, by_hand)
        return self._first(reverts, enabled=True) or self._handed_over(problem, by_hand)

    def _first(self, preferred: Iterable[FilePatch], *, enabled: bool) -> FilePatch | None:
        if self._node.package.is_installed:
            return None
        with suppress(Unreadable):
            for patch in chain(preferred, self._in_code(enabled), self._in_yaml(enabled)):
                if patch.status == "patched" and self._leaves(patch, enabled):
                    return patch
        return None

    def _leaves(self, patch: FilePatch, enabled: bool) -> bool:
        """Whether the node is still defined after the patch, and enabled or not as wanted."""
        overlay = {_location(self._files, patch): patch.content_after}
        manifest = self._index.overlaid(overlay).dbt_at(self._manifest.project.folder)
        node = manifest.nodes.get(self._node.name)
        return node is not None and _is_off(manifest, node) != enabled

    def _in_code(self, enabled: bool) -> Iterator[FilePatch]:
        node = self._node
        if node.kind == "seed" or node.relation:
            return
        file, own = self._files.read(node.location), node.excerpt
        before, after = file.text[: own.start], file.text[own.start + len(own.text) :]
        method = _TEMPLATE_METHOD if node.is_sql_model and not enabled else _METHOD
        for text in (
            python_with(own.text, enabled=enabled)
            if _is_python(node)
            else templates_with(own.text, enabled=enabled, is_block=node.kind == "snapshot")
        ):
            yield edited(self._files.path(node.location), file, before + text + after, method)

    def _in_yaml(self, enabled: bool) -> Iterator[FilePatch]:
        node, entries = self._node, list(self._entries())
        for location, entry in entries:
            path, file = self._files.path(location), self._files.read(location)
            if enabled and file.text == new_yaml(node.kind, node.name, enabled=False):
                yield deleted(path, file, _METHOD)
            for text in yaml_with(file.text, entry, enabled=enabled):
                yield edited(path, file, text, _METHOD)
        if not entries:  # dbt refuses a second entry
            endings = chain([""], (f"_{number}" for number in count(2)))
            names = (node.location.with_name(f"{stem_of(node.location)}{e}.yml") for e in endings)
            path = self._files.path(next(each for each in names if not os.path.lexists(each)))
            yield created(path, new_yaml(node.kind, node.name, enabled=enabled), _METHOD)

    def _entries(self) -> Iterator[tuple[Path, Node]]:
        """The node's entries in YAML. Of a model with versions, only that of its own version."""
        node, version = self._node, self._manifest.version_of(self._node)
        name = version.model if version else node.name
        for owner in dict.fromkeys((self._manifest.project, node.package)):
            for location, entry in owner.named_entries(f"{node.kind}s", name):
                if version is None:
                    yield location, entry
                    continue
                versions = items(child(entry, "versions"))
                yield from ((location, e) for e in versions if text_of(e, "v") == version.number)

    def _handed_over(self, problem: Problem, by_hand: str) -> FilePatch:
        path = self._files.path(self._node.location)
        try:
            return manual(path, self._files.read(self._node.location), problem)
        except Unreadable as why:
            return unreadable(path, f"{why} {by_hand}")


def _is_python(node: DbtNode) -> bool:
    return node.kind == "model" and not node.is_sql_model


def _is_off(manifest: Manifest, node: DbtNode) -> bool:
    own = (python_setting if _is_python(node) else template_setting)(node.excerpt.text)
    return manifest.config(node, "enabled", {"enabled": own != "off"} if own else {}) is False


def _reverts(files: FileView, patches: Iterable[FilePatch]) -> Iterator[FilePatch]:
    """The inverse of each patch whose file is still as the patch left it."""
    for patch in patches:
        with suppress(Unreadable):
            file = files.read(_location(files, patch))
            if file.encoding.encode(file.text) != patch.content_after:
                continue
            if patch.content_before is None:
                yield deleted(patch.path, file, _METHOD)
            else:
                yield edited(patch.path, file, decode(patch.content_before)[0], _METHOD)


def _location(files: FileView, patch: FilePatch) -> Path:
    return Path(os.path.normpath(files.root / patch.path))
