"""The tables that one revision of a dbt project defines."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path

from sqlglot import exp

from tidegate.checking.declared import seed_body, source_shape
from tidegate.checking.definitions import MODELS, SOURCES, Body, Definition, Key, Query, tokens
from tidegate.checking.expressions import Note
from tidegate.checking.generators import with_stand_in
from tidegate.checking.shapes import digest
from tidegate.code.dbt.macros import Macros, blocks, without_comments
from tidegate.code.dbt.project import DbtProject, Package
from tidegate.code.dbt.relations import Relation
from tidegate.code.dbt.render import Model, Renderer, Rendering
from tidegate.code.dbt.resolver import Buildable, Resolver
from tidegate.code.dbt.sandbox import UNKNOWN, Sandbox
from tidegate.code.dbt.source_map import offset_in
from tidegate.code.dbt.traced import plain
from tidegate.code.dbt.world import World
from tidegate.code.dbt.yaml_nodes import as_mapping, child, items, text_of
from tidegate.code.files import walk
from tidegate.code.revisions import Revision
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.script import Statement
from tidegate.patching.dbt.patcher import models_in
from tidegate.patching.model import PatchRequest

_NO_TABLE = "tidegate_no_table"
_CALL = re.compile(r"""\b(ref|source)\s*\(\s*["']([^"']+)["'](?:\s*,\s*["']([^"']+)["'])?""")
_RENDERED = re.compile(rf"\b(?:{MODELS}|{SOURCES}\.\w+)\.\w+")
_JINJA = re.compile(r"{{(?!-?\s*config\b).*?}}|{%.*?%}", re.S)
_SWITCHED_OFF = re.compile(r"enabled\W+false", re.I)
_WRITES = re.compile(r"\s*(insert|update|delete|merge|alter)\b", re.I)
_HOME = ("database", "schema", "target_database", "target_schema")
_PLACING = (*_HOME, "alias", "materialized")
Parse = Callable[[str], list[Statement]]


class _RevisedPackage(Package):
    def __init__(self, folder: Path, locations: Iterable[Path], revision: Revision) -> None:
        self.revision = revision
        super().__init__(folder, revision.listing(folder, locations))

    def text(self, location: Path) -> str:
        return self.revision.text(location)


class _RevisedProject(DbtProject):
    def __init__(
        self, folder: Path, locations: Iterable[Path], boundary: Path, revision: Revision
    ) -> None:
        self.revision = revision
        super().__init__(folder, revision.listing(folder, locations), boundary)

    def text(self, location: Path) -> str:
        return self.revision.text(location)

    @cached_property
    def packages(self) -> list[Package]:
        return [self] + [
            _RevisedPackage(each.folder, walk(each.folder, honour_ignores=False), self.revision)
            for each in super().packages[1:]
        ]


class _NamingResolver(Resolver):
    """Renders a source under its name in dbt, which survives a move of its table."""

    def source(self, source_name: str, table_name: str) -> Relation:
        return Relation(SOURCES, str(source_name), str(table_name), self._quote_mark)


class DbtRevision:
    def __init__(
        self,
        folder: Path,
        locations: Iterable[Path],
        boundary: Path,
        revision: Revision,
        sandbox: Sandbox,
        dialect: str | None,
        parse: Parse,
    ) -> None:
        self.project = project = _RevisedProject(folder, locations, boundary, revision)
        self.macros = Macros(project)
        self._parse = parse
        mark = "`" if rules_to_try(dialect)[0].parser.IDENTIFIER_START == "`" else '"'
        self._resolver = _NamingResolver(project, _NO_TABLE, sandbox, mark)
        world = World(project, self._resolver, self.macros, sandbox, dialect or "default", mark)
        self._renderer = Renderer(world, PatchRequest(table=_NO_TABLE, changes=(), dialect=dialect))

    def settings(self) -> set[tuple[str, str]]:
        """Each macro and var, by name, with its code."""
        found = set()
        for package in self.project.packages:
            macros = self.macros.defined_in(package.name)
            found |= {(each.name, each.excerpt.text) for each in macros}
            variables = self.project.variables(package).items()
            found |= {(str(name), repr(value)) for name, value in variables}
        return found

    def definitions(self) -> Iterator[Definition]:
        for package in self.project.packages:
            yield from self._sources(package)
        for node in self._resolver.buildables.values():
            if not self._is_switched_off(node):
                yield self._built(node)
        for location in self.project.files(["test", "analysis"], ".sql"):
            text = self.project.text(location)
            if not any(blocks(text, "")) and "fixtures" not in location.parts[-3:-1]:
                read = partial(self._template, location.stem, location, self.project)
                name = partial(str, location.stem)
                yield Definition((str(location),), "test", location, text, name, read, text, text)

    def _built(self, node: Buildable) -> Definition:
        key, text = (MODELS, node.name.lower()), node.package.text(node.location)
        table = partial(self._resolver.alias, node)
        home = partial(self._home, node)
        placing = [self._setting(node, each) for each in _PLACING], self._placed.get(node.name)
        if node.kind == "seed":
            types = as_mapping(self._setting(node, "column_types")) | self._seed_types(node)
            seed = partial(seed_body, node.name, text, types)
            identity = (text, types, placing)
            return Definition(key, "seed", node.location, text, table, seed, identity, home=home)
        if node.location.suffix.lower() == ".py":
            read = partial(_opaque, text, Note(0, "The columns of a Python model are not known."))
        else:
            read = partial(self._template, node.name, node.location, node.package)
        return Definition(
            key, "model", node.location, text, table, read, (text, placing), text, home
        )

    def _home(self, node: Buildable) -> list[str] | None:
        config = partial(self._resolver.config, node)
        return None if config("materialized") == "ephemeral" else [*map(config, _HOME)]

    @cached_property
    def _placed(self) -> dict[str, list[str]]:
        """What YAML says about where each model is built."""
        return {
            text_of(entry, "name"): settings
            for section in ("models", "seeds", "snapshots")
            for key in _PLACING
            for entry in self.project.entries(section, f"{key}:")
            if any(settings := [text_of(entry, "config", each) for each in _PLACING])
        }

    def _seed_types(self, node: Buildable) -> dict[str, str]:
        listed = child(node.package.entry("seeds", node.name), "config", "column_types")
        return {text_of(name): text_of(kind) for name, kind in getattr(listed, "value", ())}

    def _sources(self, package: Package) -> Iterator[Definition]:
        for source in package.entries("sources", "tables"):
            name = text_of(source, "name")
            location = self._file_of(package, name)
            for table in items(child(source, "tables")):
                key = (SOURCES, name.lower(), text_of(table, "name").lower())
                parts = (text_of(source, "schema") or name, text_of(table, "identifier") or key[2])
                stored = f"{name if '{' in parts[0] else parts[0]}."
                stored += key[2] if "{" in parts[1] else parts[1]
                shape = source_shape(key, parts, table)
                read, named = partial(Body, declared=shape), partial(str, stored)
                yield Definition(key, "source", location, "", named, read, shape)

    @staticmethod
    def _file_of(package: Package, source: str) -> Path:
        files = package.files(["model", "seed", "snapshot"], ".yml", ".yaml")
        holding = (each for each in files if "sources" in package.text(each))
        return next((each for each in holding if source in package.text(each)), package.folder)

    @cached_property
    def _disabled_in_yaml(self) -> set[str]:
        return {
            text_of(entry, "name")
            for section in ("models", "seeds", "snapshots")
            for entry in self.project.entries(section, "enabled")
            if text_of(entry, "config", "enabled").lower() == "false"
        }

    def _is_switched_off(self, node: Buildable) -> bool:
        is_off = node.name in self._disabled_in_yaml or self._setting(node, "enabled") is False
        return is_off and "enabled" not in node.package.text(node.location)

    def _setting(self, node: Buildable, key: str) -> object:
        level = as_mapping(self.project.settings.get(f"{node.kind}s"))
        if not level:
            return None
        folders = node.location.relative_to(node.package.folder).parts[1:-1]
        found = None
        for step in (node.package.name, *folders, node.name, ""):
            found = level.get(f"+{key}", level.get(key, found))
            level = as_mapping(level.get(step))
        return found

    def _template(self, name: str, location: Path, package: Package) -> Body:
        models = models_in(location, package.text(location), package)
        model = next((each for each in models if each.name == name), models[0])
        variants = self._renderer.variants(model)
        failure = variants[0].failure
        if failure and (simpler := with_stand_in(model, failure.offset, _macro_code(variants))):
            model, variants = simpler, self._renderer.variants(simpler)
        usable = [each for each in variants if not each.refused] or variants
        # One that a setting switches on is built somewhere.
        if _SWITCHED_OFF.search(without_comments(model.excerpt.text)) and all(
            each.effects.config.get("enabled") is False for each in usable
        ):
            return Body(disabled=True)
        body = self._body(model, usable)
        if self.project.revision.readable(location) is None:
            body = Note(0, "The file cannot be read, or is too large.")
        if isinstance(body, Note):
            texts = [plain(text) for each in usable for text in each.statements]
            return _opaque(" ".join([model.excerpt.text, *_macro_code(usable), *texts]), body)
        return body

    def _body(self, model: Model, variants: list[Rendering]) -> Body | Note:
        queries: dict[str, Query] = {}
        unparsed: list[str] = []
        for rendering in variants:
            if rendering.failure:
                return Note(rendering.failure.offset, rendering.failure.reason)
            for macro, offset in rendering.trail.unknown_macros.items():
                return Note(offset, f"The macro {macro} is unknown. Run `dbt deps` first.")
            for index, text in enumerate(rendering.statements):
                locate = partial(_locate, model, text)
                statements = self._parse(plain(text))
                last = statements[-1] if statements else None
                if last and isinstance(last.tree, exp.Query):
                    queries.setdefault(plain(text), Query(last.tree, locate, is_output=not index))
                elif index:
                    unparsed.append(plain(text))
                elif last and last.failure:
                    return Note(locate(last.failure.offset), last.failure.reason)
                elif rendering is variants[0]:
                    return Note(model.excerpt.start, "The template gives no query.")
        hidden = [tokens(text) for text in sorted(set(unparsed)) if _WRITES.match(text)]
        if any(UNKNOWN in text.lower() for text in queries):
            # What only a real run knows may depend on any of the template's Jinja.
            jinja = _JINJA.findall(without_comments(model.excerpt.text))
            hidden += map(tokens, (*jinja, *_macro_code(variants)))
        config = variants[0].config
        hidden += [[config[key]] for key in ("unique_key", "check_cols") if key in config]
        return Body(
            tuple(queries.values()),
            hidden=digest(hidden) if hidden else "",
            blind_reads=_named_in(" ".join(unparsed)),
        )


def _macro_code(variants: Iterable[Rendering]) -> list[str]:
    return sorted({macro.excerpt.text for each in variants for macro in each.effects.macros})


def _locate(model: Model, rendered: str, offset: int) -> int:
    found = offset_in(model.excerpt, rendered, offset)
    return model.excerpt.start if found is None else found


def _opaque(code: str, doubt: Note) -> Body:
    return Body(doubt=doubt, hidden=digest(tokens(code)), blind_reads=_named_in(code))


def _named_in(code: str) -> tuple[Key, ...]:
    code = code.lower()
    called = [
        (SOURCES, first, second) if function == "source" else (MODELS, second or first)
        for function, first, second in _CALL.findall(code)
    ]
    return (*called, *(tuple(name.split(".")) for name in _RENDERED.findall(code)))
