"""Edits the YAML of a model: an entry for each new column, and none for an old one.

The file is edited as text, so that everything around the entries stays as it is.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from textwrap import dedent, indent

from tidegate.change.migration.checkout import Checkout, SchemaPhase
from tidegate.change.migration.moves import Move
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.package import YAML_SUFFIXES
from tidegate.code.dbt.project import DbtProject
from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    MappingNode,
    Node,
    ScalarNode,
    SequenceNode,
    as_scalar,
    child,
    compose,
    descendants,
    items,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.dbt.yaml_removal import last_line_end
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.files import read_source
from tidegate.code.problems import Problem
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.file_patches import NeedsPerson, created, deleted, edited, manual
from tidegate.patching.model import FilePatch

_METHOD = "The columns' entries were edited in place, and the file was read again as YAML."
_NOT_COLUMNS = frozenset({"description", "meta", "tags", "docs", "name", "values", "data_type"})


class ModelYaml:
    """Edits the YAML entries of one model. `reference` is the `ref` call that names it."""

    def __init__(self, checkout: Checkout, project: DbtProject, node: DbtNode) -> None:
        self._checkout = checkout
        self._project = project
        self._node = node
        self._name = node.name
        self.reference = f"ref({node.name!r})"
        versioned = re.fullmatch(r"(.+)_v(\d+)", node.name)
        self._version = ""
        if versioned and child(project.entry("models", versioned[1]), "versions"):
            self._name, self._version = versioned.groups()
            self.reference = f"ref({self._name!r}, v={self._version})"

    def _files(self) -> Iterator[Path]:
        for location in self._project.files(["model", "test"], *YAML_SUFFIXES):
            if self._name in self._project.text(location):
                with suppress(InvalidYaml):
                    self._project.tree(location)
                    yield location

    def _entry(self, text: str) -> Node | None:
        return _named(compose(text), "models", self._name)

    def edits(self, phase: SchemaPhase) -> Iterator[FilePatch]:
        """The phase's patches. A model that no YAML describes gets a new file."""
        described = False
        for location in self._files():
            file, path = read_source(location), self._checkout.path(location)
            described |= self._entry(file.text) is not None
            text = file.text
            if phase == "contract" and text.replace("\r\n", "\n") == self._placeholder_file():
                yield deleted(path, file, "It only says which columns the new ones replace.")
                continue
            try:
                for move in self._checkout.moves_in(phase):
                    text = (self._expanded if phase == "expand" else self._contracted)(text, move)
            except NeedsPerson as error:
                yield manual(path, file, error.problem)
            except InvalidYaml:
                reason = "Edit the changed columns' entries by hand."
                yield manual(path, file, Problem.unknown(FindingKind.UNSUPPORTED, 0, reason))
            else:
                if text != file.text:
                    yield edited(path, file, text, _METHOD)
        if phase == "expand" and not described:
            yield self._new_file()

    def _new_file(self) -> FilePatch:
        stem = self._node.location.with_suffix("")
        names = (Path(f"{stem}{ending}.yml") for ending in ("", "_columns"))
        location = next((each for each in names if not each.exists()), stem.with_suffix(".yaml"))
        text = self._file_of(map(self._new_entry, self._checkout.kept))
        return created(self._checkout.path(location), text, "The file was read again as YAML.")

    def _placeholder_file(self) -> str:
        return self._file_of(map(_placeholder, self._checkout.kept))

    def _file_of(self, entries: Iterable[str]) -> str:
        columns, name = indent("\n".join(entries), " " * 6), as_scalar(self._name)
        return f"version: 2\n\nmodels:\n  - name: {name}\n    columns:\n{columns}\n"

    def _new_entry(self, move: Move) -> str:
        lines = [_placeholder(move)]
        labels = {
            label.name
            for label in self._checkout.request.labels
            if label.column.lower() == move.old.lower() and "{" not in label.name
        }
        if labels:
            listed = ", ".join(map(as_scalar, sorted(labels)))
            lines += ["  config:", "    meta:", f"      labels: [{listed}]"]
        return "\n".join(lines)

    def _expanded(self, text: str, move: Move) -> str:
        entry = self._entry(text)
        # A version lists only the columns in which it differs from the model.
        versions = items(child(entry, "versions"))
        holder = next((each for each in versions if text_of(each, "v") == self._version), entry)
        if holder is None or _named(holder, "columns", move.new):
            return text
        old = _named(holder, "columns", move.old) or _named(entry, "columns", move.old)
        new = _copy(text, old, move) if old else self._new_entry(move)
        return apply_splices(text, [_append_to(text, holder, "columns", new)])

    def _contracted(self, text: str, move: Move) -> str:
        entry = self._entry(text)
        old, new = _named(entry, "columns", move.old), _named(entry, "columns", move.new)
        if entry and self._version and Words([move.old]).occur_in(text[slice(*span_of(entry))]):
            reason = f"Leave {move.old} out of version {self._version}; others may still have it."
            raise NeedsPerson(reason, span_of(entry)[0])
        if entry and old and new and _block_of(text, new) == _copy(text, old, move):
            # Nobody edited the copy, so the old entry lives on, with what a copy cannot share.
            splices = [_remove_from(text, entry, "columns", new), *_renaming(text, old, move)]
            text = apply_splices(text, splices)
        elif entry and old:
            if old.anchor or re.search(r"\s&\w", _block_of(text, old)):
                raise NeedsPerson(f"Others share {move.old}'s entry by an anchor.", span_of(old)[0])
            text = apply_splices(text, [_remove_from(text, entry, "columns", old)])
        elif entry and new and _block_of(text, new).split() == _placeholder(move).split():
            text = apply_splices(text, [_remove_from(text, entry, "columns", new)])
        uses = [*_uses(text, self._entry(text), move), *self._expectations(text, move)]
        return apply_splices(text, uses)

    def _expectations(self, text: str, move: Move) -> Iterator[Splice]:
        """Rename the column in unit tests' rows of the model itself, expected or loaded earlier."""
        tests = items(child(compose(text), "unit_tests"))
        for test in (each for each in tests if text_of(each, "model") == self._name):
            own = (each for each in items(child(test, "given")) if text_of(each, "input") == "this")
            for fixture in (child(test, "expect"), *own):
                rows = child(fixture, "rows")
                keys = [key for row in items(rows) for key, _ in pairs(row)]
                for node in [rows] if isinstance(rows, ScalarNode) else keys:
                    yield from _replacing(text, node, move)


def _block_of(text: str, item: Node) -> str:
    """A list's item with its dash, without indentation, and with line feeds."""
    start, end = _lines(text, item)
    return dedent(text[start:end].replace("\r\n", "\n"))


def _append_to(text: str, owner: Node, key: str, block: str) -> Splice:
    """The edit that adds an item to the list under `key`, and the key if it is missing."""
    listed = child(owner, key)
    if listed is None and isinstance(owner, MappingNode) and not owner.flow_style:
        margin = " " * next(pairs(owner))[0].start_mark.column
        end, block = last_line_end(text, owner), f"{key}:\n{indent(block, '  ')}"
    elif (
        isinstance(listed, SequenceNode)
        and not listed.flow_style
        and _is_in_place(listed, listed.value[-1])
    ):
        start, end = _lines(text, listed.value[-1])
        margin = text[start : text.index("-", start)]
    else:
        raise _unusual(listed or owner)
    return Splice(end, end, f"\n{indent(block, margin)}".replace("\n", line_end(text)))


def _placeholder(move: Move) -> str:
    """The entry of a new column whose forerunner had none. Contract removes it, if unedited."""
    description = json.dumps(f"Takes the place of {move.old}.", ensure_ascii=False)
    return f"- name: {as_scalar(move.new)}\n  description: {description}"


def _remove_from(text: str, owner: Node, key: str, item: Node) -> Splice:
    """The edit that takes an item out of the list under `key`. The last takes the key along."""
    if not _is_in_place(child(owner, key), item):
        raise _unusual(item)
    start, end = _lines(text, item)
    if len(items(child(owner, key))) == 1:
        name = next(name for name, _ in pairs(owner) if name.value == key)
        start = text.rfind("\n", 0, span_of(name)[0]) + 1
        if text[start : span_of(name)[0]].strip():
            raise _unusual(item)
    return Splice(len(text[:start].rstrip("\r\n")), end, "")


def _named(owner: Node | None, key: str, name: str) -> Node | None:
    entries = items(child(owner, key)) if name else []
    return next((each for each in entries if text_of(each, "name").lower() == name.lower()), None)


def _copy(text: str, column: Node, move: Move) -> str:
    """The old column's entry as the new one's, without what can exist only once."""
    block = _block_of(text, column)
    own_keys = [key.value for key, _ in pairs(column) if span_of(key) > span_of(column)[:1]]
    if "name" not in own_keys:
        raise NeedsPerson(f"Copy the entry of {move.old} for {move.new}.", span_of(column)[0])
    # An anchor can be defined only once, and the copy needs none.
    block = re.sub(r"(?<=[:-]) &[\w-]+", "", block)
    anchors = "".join(f"- &{name} {{}}\n" for name in sorted(set(re.findall(r"\*([\w-]+)", block))))
    whole = anchors + block
    node = items(compose(whole))[-1]
    splices = list(_renaming(whole, node, move))
    for under, part in descendants(node, _NOT_COLUMNS):
        if under == "constraints" and text_of(part, "type") == "primary_key":
            splices.append(Splice(*span_of(child(part, "type") or part), "not_null"))
        elif part is not node and (name := child(part, "name")):
            splices.append(Splice(*span_of(name), as_scalar(f"{text_of(name)}_{move.new}")))
    return apply_splices(whole, splices).removeprefix(anchors)


def _renaming(text: str, column: Node, move: Move) -> Iterator[Splice]:
    name, kind = child(column, "name"), child(column, "data_type")
    assert name
    yield Splice(*span_of(name), as_scalar(move.new))
    if kind and move.new_type:
        yield Splice(*span_of(kind), as_scalar(move.new_type))
    yield from _uses(text, column, move)


def _uses(text: str, node: Node | None, move: Move) -> Iterator[Splice]:
    """Rename the column in tests, constraints and settings, but not another table's `field`."""
    other_table = {"to", "field", "to_columns", "to_condition", "compare_model", "alias"}
    for _, part in descendants(node, _NOT_COLUMNS | other_table):
        if isinstance(part, ScalarNode):
            yield from _replacing(text, part, move)


def _replacing(text: str, node: Node, move: Move) -> Iterator[Splice]:
    start, end = span_of(node)
    for found in Words([move.old]).find(text[start:end]):
        if not move.new.isidentifier():
            raise NeedsPerson(f"This still uses {move.old}.", start)
        yield Splice(start + found.start(), start + found.end(), move.new)


def _lines(text: str, item: Node) -> tuple[int, int]:
    dash = re.compile(r"^[ ]*-\s+\Z", re.M).search(text, 0, span_of(item)[0])
    if not dash:
        raise _unusual(item)
    return dash.start(), last_line_end(text, item)


def _is_in_place(listed: Node | None, item: Node) -> bool:
    """Whether the item is written in this list. An alias has the position of its anchor."""
    return listed is not None and not listed.anchor and span_of(item) > span_of(listed)


def _unusual(node: Node) -> NeedsPerson:
    reason = "These columns are shared or written inline. Edit the changed ones' entries by hand."
    return NeedsPerson(reason, span_of(node)[0])
