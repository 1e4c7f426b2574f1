"""Renames a `{% docs %}` block that is named after a column, if only renamed columns use it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tidegate.code.dbt.package import suffix_of
from tidegate.code.dbt.yaml_nodes import span_of
from tidegate.code.dbt.yaml_uses import Form, column_uses
from tidegate.code.edits import Splice
from tidegate.core.changes import Rename
from tidegate.patching.refactoring.properties.files import ProjectYaml

DOC_CALL = re.compile(r"""doc\(\s*(?:["']+\w+\\?["']+\s*,\s*)?\\?["']+(\w+)""")
DOC_BLOCK = re.compile(r"{%-?\s*docs\s+(\w+)")


def rename_doc_blocks(project: ProjectYaml) -> None:
    """Rename the blocks and their `doc()` calls, while the columns still have their old names."""
    for rename in project.request.renames:
        if calls := set(_calls_of_renamed_columns(project, rename)):
            _rename(project, rename, calls)


def _calls_of_renamed_columns(project: ProjectYaml, rename: Rename) -> Iterator[tuple[Path, int]]:
    for location, text, root in project.trees():
        is_called = any(_new_name(each, rename) for each in set(DOC_CALL.findall(text)))
        for use in column_uses(root, project.manifest) if is_called else ():
            is_column = use.form is Form.LISTED and use.text.lower() == rename.column.lower()
            has_changed = [rename in project.changed.get(each, ()) for each in use.tables]
            if use.holder and is_column and has_changed and all(has_changed):
                for call in DOC_CALL.finditer(text, *span_of(use.holder)):
                    if _new_name(call[1], rename):
                        yield location, call.start(1)


def _rename(project: ProjectYaml, rename: Rename, calls: set[tuple[Path, int]]) -> None:
    called: dict[str, set[tuple[Path, int]]] = defaultdict(set)
    defined: dict[str, set[tuple[Path, int]]] = defaultdict(set)
    for location, text in _texts(project):
        for found, pattern in ((called, DOC_CALL), (defined, DOC_BLOCK)):
            for each in pattern.finditer(text):
                found[each[1]].add((location, each.start(1)))
    splices = defaultdict(list)
    for name, places in called.items():
        new_name = _new_name(name, rename)
        if new_name and places <= calls and name in defined and new_name not in defined:
            for location, at in places | defined[name]:
                splices[location].append(Splice(at, at + len(name), new_name))
    for location, own in splices.items():
        project.edit(location, own)


def _texts(project: ProjectYaml) -> Iterator[tuple[Path, str]]:
    """The files that may define or call a block. Another project may call this one's."""
    index = project.draft.original
    for location in index.own_files:
        is_text = suffix_of(location) in (".md", ".yml", ".yaml")
        if is_text and "doc" in index.files.text(location):
            yield location, project.draft.read(location).text


def _new_name(block: str, rename: Rename) -> str | None:
    """The name of a block such as `amount` or `orders_amount` after the rename."""
    old, new = (rf"(?<![^_]){re.escape(each)}(?![^_])" for each in (rename.column, rename.new_name))
    found = [*re.finditer(old, block, re.I)]
    has_followed = re.search(old, rename.new_name, re.I) and re.search(new, block, re.I)
    if not found or has_followed or not rename.new_name.isidentifier():
        return None
    return block[: found[-1].start()] + rename.new_name + block[found[-1].end() :]
