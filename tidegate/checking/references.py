"""The tables that a template names by `ref` and `source`, and those of them that do not exist."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tidegate.checking.definitions import Key
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind

_CALL = re.compile(
    r"""\b(ref|source)\s*\(\s*["']([^"']+)["'](?:\s*,\s*["']([^"']+)["'])?"""
    r"""(?:\s*,\s*v(?:ersion)?\s*=\s*(?:["']([\w.]+)["']|([\d.]+)))?\s*,?\s*\)"""
)
_RENDERED = re.compile(rf"\b(?:{MODEL_SCHEMA}|{SOURCE_DATABASE}\.\w+)\.\w+")


class Call(NamedTuple):
    """A `ref` or `source` whose arguments are literals."""

    offset: int
    is_source: bool
    owner: str
    """The source's name, or the package that a `ref` names, if any."""
    name: str
    version: str | None

    def key(self, manifest: Manifest) -> Key:
        """The key of the definition that it means."""
        if self.is_source:
            return SOURCE_DATABASE, self.owner.lower(), self.name.lower()
        return MODEL_SCHEMA, manifest.node_name(self.name, self.version).lower()


def calls_in(code: str) -> Iterator[Call]:
    """Each `ref` and `source` in some code that spells its table out."""
    for found in _CALL.finditer(code):
        owner, name = (found[2], found[3]) if found[3] else ("", found[2])
        yield Call(found.start(), found[1] == "source", owner, name, found[4] or found[5])


def named_in(code: str, manifest: Manifest) -> tuple[Key, ...]:
    """The tables that a template, or the SQL rendered from one, names."""
    called = (each.key(manifest) for each in calls_in(code))
    rendered = (tuple(name.split(".")) for name in _RENDERED.findall(code.lower()))
    return tuple(dict.fromkeys((*called, *rendered)))


def dangling(code: str, sql: str, manifest: Manifest) -> Iterator[Problem]:
    """The calls that dbt refuses, among those of a template that gave `sql` a table."""
    rendered = named_in(sql, manifest)
    for call in calls_in(code):
        if call.key(manifest) in rendered and (missing := _missing(call, manifest)):
            reason = f"This reads {missing}, which the project does not have."
            yield Problem.breaks(FindingKind.TABLE, call.offset, reason)


def _missing(call: Call, manifest: Manifest) -> str:
    """What a call names, if that provably does not exist."""
    versions = [each.number for each in manifest.versions if each.model == call.name]
    if call.version and not call.is_source and call.version not in versions:
        is_ours = versions or call.name in manifest.nodes
        if is_ours:
            return f"version {call.version} of {call.name}"
    if call.is_source:
        is_missing = not manifest.source(call.owner, call.name)
    else:
        is_missing = manifest.node_name(call.name, call.version) not in manifest.nodes
    # A package that is not installed may have it.
    if not is_missing or manifest.project.missing_packages:
        return ""
    return f"the source {call.owner}.{call.name}" if call.is_source else f"the model {call.name}"
