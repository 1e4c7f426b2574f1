"""Works out the edit that stops dbt building a table, and the statement that drops it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from jinja2 import Environment, TemplateSyntaxError, nodes

from tidegate.catalog.model import Dataset
from tidegate.catalog.roles import Role, role_on
from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.edits import line_end
from tidegate.code.files import FileView, Unreadable
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import platform_rules, table_sql
from tidegate.core.findings import FindingKind
from tidegate.finops.model import Producer
from tidegate.patching.file_patches import edited, manual, unreadable
from tidegate.patching.model import FilePatch, PatchReport

_METHOD = "The edited template was parsed: it disables the model on every path."
_OFF = "{{ config(enabled=false) }}"
_LITERALLY_ON = re.compile(r"""(\benabled["']?\s*[=:]\s*)[Tt]rue\b""")
_ANY_SETTING = re.compile(r"""\benabled["']?\s*[=:]\s*([Ff]alse(?=\s*[,)}]))?""")
_COMMENT = re.compile(r"(?s:{#.*?#})|#.*")
# Only ever parses.
_JINJA = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], autoescape=True)
Setting = Literal["off", "maybe_on"]


def disable_producer(
    folder: Path, table: str, producer: Producer | None, *, honour_ignores: bool = True
) -> PatchReport:
    """Propose the edits that stop dbt from building a table. Nothing is written.

    A report without files confirms that no dbt node here builds it.
    """
    index = ProjectIndex(FileView.of(folder, honour_ignores=honour_ignores))
    patches = {
        node.location: _patch(index.files, lookup.manifest, node, doubt)
        for lookup in index.lookups(table)
        for node, doubt in _builders(lookup, producer).items()
        if not _is_off(lookup.manifest, node)
    }
    return PatchReport(
        files=tuple(patches[location] for location in sorted(patches)),
        files_searched=len(index.files.locations),
    )


def inline_setting(text: str, *, is_sql_model: bool = True) -> Setting | None:
    """What a node's own text says about `enabled`; None if nothing.

    Whatever depends on a variable or a branch may be on.
    """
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


def drop_statement(dataset: Dataset, *, is_view: bool) -> str | None:
    """Write the DROP for a person to run, or None where quoting would be a guess.

    tidegate never runs it. It has no CASCADE, so that the warehouse can still refuse.
    """
    if role_on(dataset.platform) is Role.STORAGE:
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


def _is_off(manifest: Manifest, node: DbtNode) -> bool:
    own = inline_setting(node.code, is_sql_model=node.is_sql_model)
    return manifest.config(node, "enabled", {"enabled": own != "off"} if own else {}) is False


def _patch(files: FileView, manifest: Manifest, node: DbtNode, doubt: str) -> FilePatch:
    path = files.path(node.location)
    is_installed = node.location in manifest.project.installed_models
    where = "dbt_project.yml" if is_installed else "its YAML"
    by_hand = f"Set `enabled: false` for the {node.kind} {node.name} in {where}, or remove it."
    try:
        file = files.read(node.location)
    except Unreadable as why:
        return unreadable(path, f"{why} {by_hand}")
    if doubt:
        reason = f"This may build the table. {doubt} {by_hand}"
        return manual(path, file, Problem.unknown(FindingKind.TABLE, 0, reason))
    if node.is_sql_model and not is_installed and (text := disabled(file.text)):
        return edited(path, file, text, _METHOD)
    reason = f"This builds the table. {by_hand}"
    return manual(path, file, Problem.breaks(FindingKind.TABLE, 0, reason))


def _attempts(text: str) -> Iterator[str]:
    ending = line_end(text)
    for found in _LITERALLY_ON.finditer(text):
        yield f"{text[: found.end(1)]}false{text[found.end() :]}"
    yield f"{_OFF}{ending}{text}"
    # Of several calls, the last one wins.
    yield f"{text}{_OFF}{ending}" if text.endswith("\n") else f"{text}{ending}{_OFF}"


def _values_of_enabled(call: nodes.Call) -> Iterator[nodes.Node]:
    """What a `config` call gives `enabled`. A computed argument may hold it, so it counts."""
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
