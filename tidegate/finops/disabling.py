"""Finds the dbt node that still builds a table, and the edit that disables it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from jinja2 import Environment, TemplateSyntaxError, nodes

from tidegate.change.migration.dbt_settings import inherited
from tidegate.change.migration.patches import edited, line_end, manual
from tidegate.code.dbt.project import DbtProject, find_projects
from tidegate.code.dbt.resolver import Buildable, Resolver
from tidegate.code.dbt.sandbox import Sandbox
from tidegate.code.dbt.yaml_nodes import text_of
from tidegate.code.files import Unreadable, read_source, walk
from tidegate.finops.model import Producer
from tidegate.patching.model import FilePatch, Finding, PatchReport
from tidegate.patching.sql import Problem

_METHOD = "The edited template was parsed: it disables the model on every path."


def disable_producer(
    folder: Path, table: str, producer: Producer | None, *, honour_ignores: bool = True
) -> PatchReport:
    """Writes nothing. A report without files confirms that no dbt node here builds the table."""
    root = folder.resolve()
    locations = list(walk(root, honour_ignores=honour_ignores))
    files = {
        node.location: _patch(root, project, node, doubt)
        for project in find_projects(root, locations)
        for node, doubt in _builders(project, table, producer)
        if not _is_off(project, node)
    }
    return PatchReport(
        files=tuple(files[location] for location in sorted(files)), files_searched=len(locations)
    )


def _builders(
    project: DbtProject, table: str, producer: Producer | None
) -> Iterator[tuple[Buildable, str]]:
    """Each with any doubt that it builds this table, and not a namesake."""
    resolver = Resolver(project, table, Sandbox(), '"')
    if producer and (named := _named(resolver, producer)):
        yield named, ""
        return
    for key, doubt in resolver.changed.items():
        node = resolver.buildables[key[0]] if len(key) == 1 else None
        # Where DataHub names another project's node, one here is only a namesake.
        if node and (producer is None or f".{node.package.name}." in producer.unique_id):
            yield node, doubt


def _named(resolver: Resolver, producer: Producer) -> Buildable | None:
    kind, package, *name = (*producer.unique_id.split("."), "")
    nodes = [
        node
        for node in resolver.buildables.values()
        if (node.kind, node.package.name) == (kind, package)
    ]
    by_name = (node for node in nodes if node.name == "_".join(filter(None, name)))
    by_path = (node for node in nodes if node.location == node.package.folder / str(producer.path))
    # A model's versions share its name, and one file can hold several snapshots.
    return next(by_name, None) if kind == "snapshot" else next(by_path, None) or next(by_name, None)


def _is_off(project: DbtProject, node: Buildable) -> bool:
    """As dbt ranks them: the node's own text, then its YAML, then dbt_project.yml."""
    text = "" if node.kind == "seed" else node.package.text(node.location)
    if inline := inline_setting(text, is_sql_model=_is_sql_model(node)):
        return inline == "off"
    if in_yaml := text_of(node.package.entry(f"{node.kind}s", node.name), "config", "enabled"):
        return in_yaml.lower() == "false"
    return node.kind == "model" and inherited(project, node, {}).get("enabled") is False


def _is_sql_model(node: Buildable) -> bool:
    return node.kind == "model" and node.location.suffix.lower() == ".sql"


def _patch(root: Path, project: DbtProject, node: Buildable, doubt: str) -> FilePatch:
    path = node.location.relative_to(root).as_posix()
    where = "dbt_project.yml" if node.location in project.installed_models else "its YAML"
    by_hand = f"Set `enabled: false` for the {node.kind} {node.name} in {where}, or remove it."
    try:
        file = read_source(node.location)
    except Unreadable as why:
        finding = Finding(line=1, reason=f"{why} {by_hand}")
        return FilePatch(path=path, status="manual", findings=(finding,))
    if doubt:
        return manual(path, file, Problem(0, f"This may build the table. {doubt} {by_hand}"))
    is_editable = _is_sql_model(node) and node.location not in project.installed_models
    if is_editable and (text := disabled(file.text)):
        return edited(path, file, text, _METHOD)
    return manual(path, file, Problem(0, f"This builds the table. {by_hand}"))


Setting = Literal["off", "maybe_on"]

_OFF = "{{ config(enabled=false) }}"
_LITERALLY_ON = re.compile(r"""(\benabled["']?\s*[=:]\s*)[Tt]rue\b""")
_ANY_SETTING = re.compile(r"""\benabled["']?\s*[=:]\s*([Ff]alse(?=\s*[,)}]))?""")
_COMMENT = re.compile(r"(?s:{#.*?#})|#.*")
# Only ever parses.
_JINJA = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], autoescape=True)


def inline_setting(text: str, *, is_sql_model: bool = True) -> Setting | None:
    """None if the text says nothing. Whatever depends on a variable or a branch may be on."""
    if not is_sql_model:
        values = _ANY_SETTING.findall(_COMMENT.sub("", text))
        return ("off" if all(values) else "maybe_on") if values else None
    try:
        template = _JINJA.parse(text)
    except (TemplateSyntaxError, RecursionError):
        return "maybe_on"
    setting: Setting | None = None
    for statement in template.body:
        for call in statement.find_all(nodes.Call):
            for value in _values_of_enabled(call):
                always = isinstance(statement, nodes.Output) and call in statement.nodes
                is_false = isinstance(value, nodes.Const) and value.value is False
                setting = "off" if is_false and (always or setting == "off") else "maybe_on"
    return setting


def disabled(text: str) -> str | None:
    """A SQL model with one word changed or one line added, or None if neither disables it."""
    return next((each for each in _attempts(text) if inline_setting(each) == "off"), None)


def _attempts(text: str) -> Iterator[str]:
    ending = line_end(text)
    for found in _LITERALLY_ON.finditer(text):
        yield f"{text[: found.end(1)]}false{text[found.end() :]}"
    yield f"{_OFF}{ending}{text}"
    # Of several calls, the last one wins.
    yield f"{text}{_OFF}{ending}" if text.endswith("\n") else f"{text}{ending}{_OFF}"


def _values_of_enabled(call: nodes.Call) -> Iterator[nodes.Node]:
    """A computed argument may hold the setting, so it counts as one."""
    if not (isinstance(call.node, nodes.Name) and call.node.name == "config"):
        return
    for argument in filter(None, (*call.args, call.dyn_args, call.dyn_kwargs)):
        if not isinstance(argument, nodes.Dict):
            yield argument
            continue
        for pair in argument.items:
            if not isinstance(pair.key, nodes.Const):
                yield pair.key
            elif pair.key.value == "enabled":
                yield pair.value
    yield from (keyword.value for keyword in call.kwargs if keyword.key == "enabled")
