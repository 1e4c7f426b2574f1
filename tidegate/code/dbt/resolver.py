"""Resolves `source` and `ref`, and decides which of them are the changed table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml.nodes import Node

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.project import DbtProject, Package
from tidegate.code.dbt.relations import Relation
from tidegate.code.dbt.sandbox import UNKNOWN, Sandbox
from tidegate.code.dbt.versions import Version, versions_of
from tidegate.code.dbt.yaml_nodes import as_mapping, child, items, text_of
from tidegate.code.words import Words, name_parts

# A schema for relations whose real one is not known, or must not be taken for the changed table's.
_CHANGED_SCHEMA = "tidegate_source"
_MODEL_SCHEMA = "tidegate_model"
_OTHER = "__other"
_CALL = re.compile(r"\b(source|ref)\s*\(([^()]*)")
_SNAPSHOT_NAME = re.compile(r"{%-?\s*snapshot\s+(\w+)")

Key = tuple[str, ...]
"""The arguments that name a table: two for `source`, one for `ref`."""


class Match(IntEnum):
    NONE = 0
    DOUBTFUL = 1  # the repository points to another schema, which a real run may override
    OPEN = 2  # nothing speaks against it
    EXACT = 3


@dataclass(frozen=True)
class Buildable:
    """A model, seed or snapshot."""

    name: str
    kind: str
    location: Path
    package: Package


@dataclass(frozen=True)
class _Namesake:
    key: Key
    match: Match
    schema: str


def _calls_in(template: str) -> Iterator[Key]:
    for function, arguments in _CALL.findall(template):
        if names := re.findall(r"""["']([^"']*)["']""", arguments):
            yield tuple(names if function == "source" else names[-1:])


class Resolver:
    def __init__(self, project: DbtProject, table: str, sandbox: Sandbox, quote_mark: str) -> None:
        self._project = project
        self._sandbox = sandbox
        self._quote_mark = quote_mark
        self.database, self.schema, self.table = ("", "", *name_parts(table))[-3:]
        self._sources: dict[Key, Relation] = {}

    def source(self, source_name: str, table_name: str) -> Relation:
        key = (str(source_name), str(table_name))
        if key in self.changed:
            return self.changed_relation(self.changed[key])
        if key not in self._sources:
            self._sources[key] = self._other(*key)
            if key[1].lower() == self.table:
                self._sources[key] = self.changed_relation(f"No readable YAML declares {key[0]}.")
            for package, source, table in self._source_tables(table_name):
                if (text_of(source, "name"), text_of(table, "name")) == key:
                    schema = self._setting(package, text_of(source, "schema") or source_name)
                    identifier = self._setting(package, text_of(table, "identifier") or table_name)
                    self._sources[key] = self._other(schema, identifier)
        return self._sources[key]

    def ref(self, *names: str, v: object = None, version: object = None) -> Relation:
        name = self._versioned(str(names[-1]), v or version)
        if len(names) > 1 and all(names[0] != each.name for each in self._project.packages):
            return self._of_another_project(str(names[0]), name)
        if (name,) in self.changed:
            return replace(self.changed_relation(self.changed[name,]), node=name)
        return self.built_by(name)

    def _of_another_project(self, project: str, name: str) -> Relation:
        """Only its name is known here, as in dbt Mesh or before `dbt deps`."""
        is_a_source = any(len(key) == 2 for key in self.changed)
        if name.lower() != self.table or is_a_source:
            return self._other(f"tidegate_{project}", name)
        doubt = f"Only the project {project} knows the schema of its {name}."
        return self.changed_relation(doubt if self.schema or self.changed else "")

    def built_by(self, name: str) -> Relation:
        return replace(self._other(_MODEL_SCHEMA, name), node=name)

    def model_behind(self, dotted: str) -> str | None:
        """The reverse of `built_by`."""
        *_, schema, name = ("", *name_parts(dotted))
        return (
            self._by_folded_name.get(name.removesuffix(_OTHER)) if schema == _MODEL_SCHEMA else None
        )

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {name.lower(): name for name in self.buildables}

    def at(self, database: Any = None, schema: Any = None, identifier: Any = None) -> Relation:
        """A relation that a template names by its parts."""
        if str(identifier).lower() == self.table and schema != _MODEL_SCHEMA:
            if not self.schema or str(schema).lower() in (self.schema, _CHANGED_SCHEMA):
                return self.changed_relation()
            if UNKNOWN in str(schema):
                return self.changed_relation("Its schema is only known when dbt runs.")
        return self._other(str(schema), str(identifier))

    def changed_relation(self, doubt: str = "") -> Relation:
        schema = self.schema or _CHANGED_SCHEMA
        database = self.database or "tidegate_database"
        return Relation(database, schema, self.table, self._quote_mark, True, doubt)

    def _other(self, schema: str, identifier: str) -> Relation:
        if identifier.lower() == self.table:
            if not self.schema:
                identifier += _OTHER
            elif schema.lower() == self.schema or UNKNOWN in schema:
                schema = "tidegate_other"
        return Relation(None, schema, identifier, self._quote_mark)

    def _versioned(self, name: str, version: object) -> str:
        for each in self._versions:
            wanted = each.is_latest if version is None else each.number == str(version)
            if each.model == name and wanted:
                return each.defined_in
        return f"{name}_v{version}" if f"{name}_v{version}" in self.buildables else name

    @cached_property
    def _versions(self) -> list[Version]:
        entries = self._project.entries("models", "versions")
        return [each for entry in entries for each in versions_of(entry, self.buildables)]

    @cached_property
    def buildables(self) -> dict[str, Buildable]:
        found: dict[str, Buildable] = {}
        for package in self._project.packages:
            files = package.files(["model"], ".sql", ".py") + package.files(["seed"], ".csv")
            named = [(location.stem, location) for location in files] + [
                (name, location)
                for location in package.files(["snapshot"], ".sql")
                for name in _SNAPSHOT_NAME.findall(package.text(location))
            ]
            for name, location in named:
                found.setdefault(name, Buildable(name, package.kinds[location], location, package))
        return found

    @cached_property
    def changed(self) -> dict[Key, str]:
        """The sources and models that are the changed table, each with any doubt about that."""
        sources = [each for each in self._source_namesakes() if each.match]
        built = [each for each in self._built_namesakes() if each.match]
        if sources and not self.schema:
            # A model is often named after the source that it reads; a seed often fills one.
            built = [each for each in built if self.buildables[each.key[0]].kind == "seed"]
        best = max((each.match for each in sources + built), default=Match.NONE)
        if best < Match.EXACT and any(each.match == best for each in sources):
            built = [each for each in built if self.buildables[each.key[0]].kind == "seed"]
        chosen = [each for each in sources + built if each.match == best]
        if not any(len(each.key) == 2 for each in chosen):
            chosen += self._filled_by(chosen, sources)
        schemas = sorted({each.schema for each in chosen if len(each.key) == 2})
        doubt = ""
        if best == Match.DOUBTFUL:
            doubt = f"The project seems to keep {self.table} in another schema than {self.schema}."
        elif len(schemas) > 1:
            doubt = f"Several sources hold a table {self.table}; name it with its schema."
        unsure = f"The source may or may not be in the schema {self.schema}."
        return {
            each.key: doubt or (unsure if each.match < min(best, Match.OPEN) else "")
            for each in chosen
        }

    def _filled_by(self, built: list[_Namesake], sources: list[_Namesake]) -> list[_Namesake]:
        """The sources that may point at what a seed or model builds, unless it reads them."""
        nodes = [self.buildables[each.key[0]] for each in built]
        code = "".join(each.package.text(each.location) for each in nodes if each.kind != "seed")
        if not code:
            return sources
        read = set(_calls_in(code))
        return [replace(each, match=Match.DOUBTFUL) for each in sources if each.key not in read]

    @cached_property
    def spellings(self) -> set[str]:
        """The words by which code can name the changed table."""
        names = {key[-1] for key in self.changed}
        return {
            self.table,
            f"{self.table}_",
            *names,
            *(re.sub(r"_v\d+$", "", name) for name in names),
            *(each.model for each in self._versions if each.defined_in in names),
        }

    def is_named_in(self, template: str) -> bool:
        """Whether a `source` or `ref` call spells out the changed table, rendered or not."""
        return any(key in self.changed for key in _calls_in(template))

    def is_read_in(self, template: str) -> bool:
        """Whether it is named in a call, or spelt out after FROM or the like."""
        table = re.escape(self.table)
        spelt_out = rf"\b(from|join|update|into)\s+([\w\"`-]+\.|{{{{[^}}]*}}}}\.)+\W?{table}\b"
        return self.is_named_in(template) or bool(re.search(spelt_out, template, re.I))

    def _source_tables(self, mentioning: str) -> Iterator[tuple[Package, Node, Node]]:
        for package in self._project.packages:
            for source in package.entries("sources", mentioning):
                yield from ((package, source, table) for table in items(child(source, "tables")))

    def _source_namesakes(self) -> Iterator[_Namesake]:
        # A var can supply the identifier, and then the YAML need not hold the table's name.
        by_var = Words([self.table]).occur_in(str(self._project.settings.get("vars")))
        for package, source, table in self._source_tables("" if by_var else self.table):
            key = (text_of(source, "name"), text_of(table, "name"))
            identifier = self._setting(package, text_of(table, "identifier") or key[1])
            # BigQuery's events_* stands for all the shards of events.
            name = (key[1] if UNKNOWN in identifier else identifier).lower().removesuffix("_*")
            if name != self.table:
                continue
            schema = text_of(source, "schema") or text_of(source, "dataset") or key[0]
            database = text_of(source, "database") or text_of(source, "project")
            match = self._compare(package, schema, self.schema)
            if match == Match.NONE and key[0].lower() == self.schema:
                match = Match.DOUBTFUL
            if database and (same := self._compare(package, database, self.database)) < Match.OPEN:
                match = min(match, same)
            rendered = self._setting(package, schema).lower()
            yield _Namesake(key, match, schema if UNKNOWN in rendered else rendered)

    def _compare(self, package: Package, setting: str, wanted: str) -> Match:
        value = self._setting(package, setting).lower()
        if not wanted or value == wanted:
            return Match.EXACT
        if UNKNOWN in value:
            pattern = ".*".join(map(re.escape, value.split(UNKNOWN)))
            return Match.OPEN if re.fullmatch(pattern, wanted) else Match.NONE
        return Match.DOUBTFUL if "{" in setting else Match.NONE

    def _built_namesakes(self) -> Iterator[_Namesake]:
        table = Words([self.table])
        named_in_yaml = {
            text_of(entry, "name")
            for section in ("models", "seeds", "snapshots")
            for entry in self._project.entries(section, "alias")
            if text_of(entry, "config", "alias").lower() == self.table
        } | {each.defined_in for each in self._versions}
        in_settings = "alias" in (settings := str(self._project.settings)) and table.occur_in(
            settings
        )
        for name, node in self.buildables.items():
            text = "" if node.kind == "seed" else node.package.text(node.location)
            possible = name.lower() == self.table or ("alias" in text and table.occur_in(text))
            if (possible or in_settings or name in named_in_yaml) and (
                self.alias(node).lower() == self.table
            ):
                yield _Namesake((name,), self._compare_built(node), "")

    def _compare_built(self, node: Buildable) -> Match:
        if not self.schema:
            return Match.EXACT
        custom = self.config(node, "schema") or self.config(node, "target_schema")
        if custom and UNKNOWN not in custom:
            same = f"_{self.schema}".endswith(f"_{custom.lower()}")
            return Match.EXACT if same else Match.NONE
        matches = [
            self._compare(
                self._project, str(output.get("schema", output.get("dataset"))), self.schema
            )
            for output in self._project.outputs
            if "schema" in output or "dataset" in output
        ]
        if Match.EXACT in matches:
            return Match.EXACT
        if node.kind != "seed" and self._is_upstream_schema(node):
            return Match.NONE
        return max([*matches, Match.DOUBTFUL]) if matches else Match.OPEN

    def _is_upstream_schema(self, node: Buildable) -> bool:
        """Whether the changed table's schema is one that dbt reads, rather than writes."""
        return f"{self.schema}.{self.table}" in node.package.text(node.location).lower() or any(
            (text_of(source, "schema") or text_of(source, "name")).lower() == self.schema
            for source in self._project.entries("sources", self.schema)
        )

    def alias(self, node: Buildable) -> str:
        version = next((each for each in self._versions if each.defined_in == node.name), None)
        if version is None:
            return self.config(node, "alias") or node.name
        return version.alias or self.config(node, "alias") or f"{version.model}_v{version.number}"

    def config(self, node: Buildable, key: str) -> str:
        """From the model's `config()`, else its YAML, else dbt_project.yml."""
        package, section = node.package, f"{node.kind}s"
        text = "" if node.kind == "seed" else package.text(node.location)
        inline = re.search(rf"""\bconfig\s*\([^}}]*?\b{key}["']?\s*[=:]\s*(["']([^"']*))?""", text)
        if inline:
            return inline[2] or UNKNOWN
        if any(text_of(each, "config", key) for each in package.entries(section, key)) and (
            value := text_of(package.entry(section, node.name), "config", key)
        ):
            return self._setting(package, value)
        inherited = None
        path = (package.name, *node.location.relative_to(package.folder).parts[1:-1], node.name)
        for owner in (package, self._project):
            level = as_mapping(owner.settings.get(section))
            for step in (*path, ""):
                given = level.get(f"+{key}", level.get(key))
                inherited = given if isinstance(given, str) else inherited
                level = as_mapping(level.get(step))
        return self._setting(package, inherited or "")

    def _setting(self, package: Package, text: str) -> str:
        """A value from YAML, where Jinja may use variables but no macros."""
        if "{" not in text:
            return text.strip('"`')
        variables = self._project.variables(package)
        names = {
            "var": lambda name, default=UNKNOWN: variables.get(name, default),
            "env_var": lambda name, default=UNKNOWN: default,
            "target": dict.fromkeys(("name", "schema", "dataset", "database", "project"), UNKNOWN),
        }
        outer = self._sandbox.begin()
        try:
            return str(self._sandbox.prepare(Excerpt(text), steer=False).run(names)[0]).strip(
                ' \n"`'
            )
        except Exception:  # a template can raise anything
            return UNKNOWN
        finally:
            self._sandbox.trail = outer
