"""The tables that a template names by `ref` and `source`, and those of them that do not exist."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tidegate.checking.definitions.model import Key
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.package import stem_of
from tidegate.code.dbt.relations import FUNCTION_SCHEMA, MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind

_CALL = re.compile(
    r"""(ref(?<!\wref)|source(?<!\wsource))\s*\(\s*["']([^"']+)["'](?:\s*,\s*["']([^"']+)["'])?"""
    r"""(?:\s*,\s*v(?:ersion)?\s*=\s*(?:["']([\w.]+)["']|([\d.]+)))?\s*,?\s*\)"""
)
_FUNCTION = re.compile(
    r"""function(?<!\wfunction)\s*\(\s*(?:["']\w+["']\s*,\s*)?["'](\w+)["']\s*\)"""
)
# With the words first, a search skips ahead to them.
_RENDERED = re.compile(
    rf"(?:{MODEL_SCHEMA}(?<!\w{MODEL_SCHEMA})|{SOURCE_DATABASE}(?<!\w{SOURCE_DATABASE})\.\w+)\.\w+"
)
_CACHED_TEMPLATES = 16384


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


@lru_cache(_CACHED_TEMPLATES)
def calls_in(code: str) -> tuple[Call, ...]:
    """Each `ref` and `source` in some code that spells its table out."""
    return tuple(map(_call, _CALL.finditer(code)))


def _call(found: re.Match[str]) -> Call:
    owner, name = (found[2], found[3]) if found[3] else ("", found[2])
    return Call(found.start(), found[1] == "source", owner, name, found[4] or found[5])


def named_in(code: str, manifest: Manifest) -> tuple[Key, ...]:
    """The tables that a template, or the SQL rendered from one, names."""
    called = (each.key(manifest) for each in calls_in(code))
    rendered = (tuple(name.split(".")) for name in _RENDERED.findall(code.lower()))
    return tuple(dict.fromkeys((*called, *rendered)))


def dangling(code: str, sql: str, manifest: Manifest) -> Iterator[tuple[Key, Problem]]:
    """The calls that dbt refuses, among those that gave `sql` a name, each with its key."""
    rendered = named_in(sql, manifest)
    for call in calls_in(code):
        if call.key(manifest) in rendered and (missing := _missing(call, manifest)):
            reason = f"This reads {missing}, which the project does not have."
            yield call.key(manifest), Problem.breaks(FindingKind.TABLE, call.offset, reason)
    for found in _FUNCTION.finditer(code):
        is_called = f"{FUNCTION_SCHEMA}.{found[1]}" in sql
        if is_called and not (
            found[1] in functions_of(manifest) or manifest.project.missing_packages
        ):
            reason = f"This calls the function {found[1]}, which the project does not have."
            yield (
                (FUNCTION_SCHEMA, found[1]),
                Problem.breaks(FindingKind.TABLE, found.start(), reason),
            )


def functions_of(manifest: Manifest) -> dict[str, str]:
    """The code of each function of a project and its packages, by name."""
    return {
        stem_of(location): package.text(location)
        for package in reversed(manifest.project.packages)
        for location in package.files(["function"], ".sql", ".py")
    }


def functions_behind(code: str, manifest: Manifest) -> list[str]:
    """The code of the functions that some code calls, directly or through others."""
    names = _FUNCTION.findall(code)
    functions = functions_of(manifest) if names else {}
    for name in names:
        names += [e for e in _FUNCTION.findall(functions.get(name, "")) if e not in names]
    return [functions.get(name, "") for name in sorted(set(names))]


def _missing(call: Call, manifest: Manifest) -> str:
    """What a call names, if that provably does not exist."""
    versions = [each.number for each in manifest.versions if each.model == call.name]
    if call.version and call.version not in versions and (versions or call.name in manifest.nodes):
        return f"version {call.version} of {call.name}"
    if call.is_source:
        is_missing = not manifest.source(call.owner, call.name)
    else:
        is_missing = manifest.node_name(call.name, call.version) not in manifest.nodes
    # A package that is not installed may have it.
    if not is_missing or manifest.project.missing_packages:
        return ""
    return f"the source {call.owner}.{call.name}" if call.is_source else f"the model {call.name}"
