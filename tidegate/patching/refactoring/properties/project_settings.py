"""Has the settings that nodes inherit from dbt_project.yml follow their renamed columns."""

from collections.abc import Iterator
from dataclasses import dataclass

from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.package import NODE_SECTIONS, PROJECT_FILE
from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    MappingNode,
    Node,
    child,
    load_mapping,
    pairs,
    span_of,
    text_of,
)
from tidegate.code.dbt.yaml_uses import Form, setting_uses
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.patching.dbt.seed_types import inherited_types
from tidegate.patching.dbt.yaml_edits import YamlEdits, renamed
from tidegate.patching.file_patches import NeedsPerson
from tidegate.patching.patcher import FileResult
from tidegate.patching.refactoring.properties.files import ProjectYaml
from tidegate.patching.refactoring.tables import Changes

_MAPPINGS = ("column_types", "partition_by", "meta")
"""Without a plus, any other key that holds a mapping is a folder."""


@dataclass(frozen=True)
class Setting:
    """One key of dbt_project.yml, for the nodes of a kind under a path."""

    kind: str
    path: tuple[str, ...]
    key: str
    value: Node

    def covers(self, node: DbtNode) -> bool:
        """Whether the node is under it."""
        return node.kind == self.kind and node.config_path[: len(self.path)] == self.path


def settings_in(root: Node | None) -> Iterator[Setting]:
    """Each setting for models, seeds or snapshots in a dbt_project.yml."""
    pending: list[tuple[str, tuple[str, ...], Node | None]]
    pending = [(each.removesuffix("s"), (), child(root, each)) for each in NODE_SECTIONS]
    while pending:
        kind, path, level = pending.pop()
        for name, value in pairs(level):
            key = text_of(name)
            is_setting = key.startswith("+") or key in _MAPPINGS or key.endswith("hook")
            if is_setting or not isinstance(value, MappingNode):
                yield Setting(kind, path, key.removeprefix("+"), value)
            elif key not in path[1:-1]:  # an alias may hold itself
                pending.append((kind, (*path, key), value))


def follow_in_settings(project: ProjectYaml) -> None:
    """Edit a setting if all its heirs change alike. Otherwise the changed ones get their own."""
    location = project.manifest.project.folder / PROJECT_FILE
    for _, text, root in (each for each in project.trees() if each[0] == location):
        settings = list(settings_in(root))
        results: list[FileResult] = []
        for each in settings:
            if project.columns.occur_in(text[slice(*span_of(each.value))]):
                results += _followed(project, text, each, _heirs(project.manifest, each, settings))
        project.draft.apply(location, FileResult.combined(results))
    for renderer in project.groups():
        for _, text, root in (each for each in project.trees() if each[0] == location):
            changes = renderer.request.renames
            types = inherited_types(child(root, "seeds"), renderer.lookup, changes, text)
            project.draft.apply(location, types)


def _heirs(manifest: Manifest, setting: Setting, settings: list[Setting]) -> list[DbtNode]:
    deeper = [e for e in settings if e.key == setting.key and len(e.path) > len(setting.path)]
    heirs = filter(setting.covers, manifest.nodes.values())
    if setting.key in ("column_types", "meta"):  # these are merged
        return list(heirs)
    return [
        each
        for each in heirs
        if not any(other.covers(each) for other in deeper)
        if manifest.config(each, setting.key) == manifest.project_config(each).get(setting.key)
        if manifest.inline_config(each, setting.key) is None
    ]


def _followed(
    project: ProjectYaml, text: str, setting: Setting, heirs: list[DbtNode]
) -> Iterator[FileResult]:
    changes = {e: project.changed.get((e.name,), ()) for e in heirs}
    results = {each: _edited(project, text, setting, each) for each in set(changes.values())}
    if len(set(results.values())) == 1:
        yield results.popitem()[1]
    elif setting.key != "column_types":
        for node in heirs:
            result = results[changes[node]]
            if result.problems:
                yield result
            elif result.splices:
                yield from _override(project, node, setting, apply_splices(text, result.splices))


def _edited(project: ProjectYaml, text: str, setting: Setting, changes: Changes) -> FileResult:
    if not changes:
        return FileResult()
    edits = YamlEdits(project.renderer(changes), text)
    for use in setting_uses(setting.key, setting.value, ()):
        if use.form is Form.NAME and not renamed(use.text, changes):
            continue  # dbt passes over the type of a column that is not there
        if renamed(use.text, changes):
            edits.name(use.node)
        elif project.columns.occur_in(use.text):
            edits.expression(use.node)
    return edits.result()


def _override(
    project: ProjectYaml, node: DbtNode, setting: Setting, edited: str
) -> Iterator[FileResult]:
    """Give a model the value that a setting has in the edited text."""
    try:
        level = load_mapping(edited)[f"{setting.kind}s"]
    except InvalidYaml:
        level = {}
    for step in setting.path:
        level = level.get(step, {})
    value = level.get(f"+{setting.key}", level.get(setting.key))
    if value is None or "{{" in str(value) or not node.is_sql_model:
        reason = f"{node.name} inherits this. Give it a value of its own, with the new name."
        yield FileResult(problems=(NeedsPerson(reason, span_of(setting.value)[0]).problem,))
    else:
        line = f"{{{{ config({setting.key}={value!r}) }}}}{line_end(node.text)}"
        project.edit(node.location, [Splice(0, 0, line)])
