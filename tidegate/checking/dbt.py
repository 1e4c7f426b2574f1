"""The tables that one revision of a dbt project defines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from tidegate.checking.definitions import Body, Definition, Key, Query, seed_body, source_shape
from tidegate.checking.shapes import digest
from tidegate.code.dbt.manifest import DbtNode, Manifest, SourceTable, blocks, without_comments
from tidegate.code.dbt.project import Package
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE, Resolver
from tidegate.code.dbt.render import Renderer, Rendering, Template, templates_in
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.dbt.traced import plain, source_map_of
from tidegate.code.dbt.yaml_nodes import as_mapping
from tidegate.code.ddl.schema import Parser
from tidegate.code.files import FileView
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.script import rough_tokens
from tidegate.core.findings import FindingKind

_CALL = re.compile(r"""\b(ref|source)\s*\(\s*["']([^"']+)["'](?:\s*,\s*["']([^"']+)["'])?""")
_RENDERED = re.compile(rf"\b(?:{MODEL_SCHEMA}|{SOURCE_DATABASE}\.\w+)\.\w+")
_JINJA = re.compile(r"{{(?!-?\s*config\b).*?}}|{%.*?%}", re.S)
_SWITCHED_OFF = re.compile(r"enabled\W+false", re.I)
_WRITES = re.compile(r"\s*(insert|update|delete|merge|alter)\b", re.I)
_EXPRESSION = re.compile(r"{{.*?}}", re.S)
_READS = re.compile(r"\b(ref|source|var|this)\b")
_CALLS_A_TABLE = re.compile(r"\b(ref|source)\s*\(")
_HOME = ("database", "schema", "target_database", "target_schema")
_PLACING = (*_HOME, "alias", "materialized")
UNREADABLE_FILE = unreadable(0, "The file cannot be read, or is too large.")


class DbtDefinitions:
    """Turns a project's nodes, sources and tests into definitions, rendered only when read."""

    def __init__(self, manifest: Manifest, files: FileView, parse: Parser) -> None:
        self._manifest = manifest
        self._project = manifest.project
        self._files = files
        self._parse = parse
        self._renderer = Renderer(Resolver(manifest))

    def __iter__(self) -> Iterator[Definition]:
        yield from map(_source, self._manifest.sources())
        for node in self._manifest.nodes.values():
            if not self._is_switched_off(node):
                yield self._built(node)
        for location in self._project.files(["test", "analysis"], ".sql"):
            text = self._project.text(location)
            if not any(blocks(text, "")) and "fixtures" not in location.parts[-3:-1]:
                read = partial(self._template, location.stem, location, self._project)
                name = partial(str, location.stem)
                yield Definition((str(location),), "test", location, text, name, read, text, text)

    def _built(self, node: DbtNode) -> Definition:
        key, text = (MODEL_SCHEMA, node.name.lower()), node.text
        table = partial(self._manifest.alias, node)
        home = partial(self._home, node)
        # An edit of the inline config shows in the text.
        placing = [self._manifest.config(node, each, inline={}) for each in _PLACING]
        if node.kind == "seed":
            types = as_mapping(self._manifest.config(node, "column_types"))
            seed = partial(seed_body, node.name, text, types)
            identity = (text, types, placing)
            return Definition(key, "seed", node.location, text, table, seed, identity, home=home)
        if node.location.suffix.lower() == ".py":
            reason = "The columns of a Python model are not known."
            read = partial(_opaque, text, Problem.unknown(FindingKind.UNSUPPORTED, 0, reason))
        else:
            read = partial(self._template, node.name, node.location, node.package)
        return Definition(
            key, "model", node.location, text, table, read, (text, placing), text, home
        )

    def _home(self, node: DbtNode) -> list[str] | None:
        config = partial(self._manifest.config_text, node)
        return None if config("materialized") == "ephemeral" else [*map(config, _HOME)]

    def _is_switched_off(self, node: DbtNode) -> bool:
        """A node that mentions `enabled` itself is decided when it is rendered."""
        is_off = self._manifest.config(node, "enabled", inline={}) is False
        return is_off and "enabled" not in node.code

    def _template(self, name: str, location: Path, package: Package) -> Body:
        models = templates_in(location, package.text(location), package)
        model = next((each for each in models if each.name == name), models[0])
        variants = self._renderer.variants(model)
        failure = variants[0].failure
        if failure and (simpler := _with_stand_in(model, failure.offset, _macro_code(variants))):
            model, variants = simpler, self._renderer.variants(simpler)
        usable = [each for each in variants if not each.refused] or variants
        # One that a setting switches on is built somewhere.
        if _SWITCHED_OFF.search(without_comments(model.excerpt.text)) and all(
            each.effects.config.get("enabled") is False for each in usable
        ):
            return Body(disabled=True)
        body = self._body(model, usable)
        if self._files.text_or_none(location) is None:
            body = UNREADABLE_FILE
        if isinstance(body, Problem):
            texts = [plain(text) for each in usable for text in each.statements]
            return _opaque(" ".join([model.excerpt.text, *_macro_code(usable), *texts]), body)
        return body

    def _body(self, model: Template, variants: list[Rendering]) -> Body | Problem:
        queries: dict[str, Query] = {}
        unparsed: list[str] = []
        for rendering in variants:
            if rendering.failure:
                return rendering.failure
            for macro, offset in rendering.trail.unknown_macros.items():
                return unreadable(offset, f"The macro {macro} is unknown. Run `dbt deps` first.")
            for index, text in enumerate(rendering.statements):
                locate = partial(_locate, model, text)
                statements = self._parse(plain(text))
                last = statements[-1] if statements else None
                if last and isinstance(last.tree, exp.Query):
                    query = Query(last.tree, last.rules, locate, is_output=not index)
                    queries.setdefault(plain(text), query)
                elif index:
                    unparsed.append(plain(text))
                elif last and last.failure:
                    return last.failure.at(locate(last.failure.offset))
                elif rendering is variants[0]:
                    return unreadable(model.excerpt.start, "The template gives no query.")
        hidden = [rough_tokens(text) for text in sorted(set(unparsed)) if _WRITES.match(text)]
        if any(UNKNOWN in text.lower() for text in queries):
            # What only a real run knows may depend on any of the template's Jinja.
            jinja = _JINJA.findall(without_comments(model.excerpt.text))
            hidden += map(rough_tokens, (*jinja, *_macro_code(variants)))
        config = variants[0].config
        hidden += [[config[key]] for key in ("unique_key", "check_cols") if key in config]
        return Body(
            tuple(queries.values()),
            hidden=digest(hidden) if hidden else "",
            opaque_reads=_named_in(" ".join(unparsed)),
        )


def _source(source: SourceTable) -> Definition:
    name, table = source.key
    key = (SOURCE_DATABASE, name.lower(), table.lower())
    schema = name if "{" in source.schema else source.schema
    identifier = (
        key[2] if "{" in source.identifier or source.identifier == table else source.identifier
    )
    shape = source_shape(key, (source.schema, source.identifier), source.entry)
    read, named = partial(Body, declared=shape), partial(str, f"{schema}.{identifier}")
    return Definition(key, "source", source.location, "", named, read, shape)


def _with_stand_in(model: Template, failed_at: int, macros: Sequence[str]) -> Template | None:
    """Put a table in place of the call that failed, so that the rest can be compared.

    This is for macros such as `date_spine`: a whole query, made from literals alone. The table's
    name changes with the call and with the code of its `macros`.
    """
    text, at = model.excerpt.text, failed_at - model.excerpt.start
    call = next((each for each in _EXPRESSION.finditer(text) if each.end() > at), None)
    if call is None or call.start() > at or any(map(_CALLS_A_TABLE.search, macros)):
        return None
    before, after = rough_tokens(text[: call.start()]), rough_tokens(text[call.end() :])
    is_query = before[-1:] in ([], ["("], ["}"]) and after[:1] in ([], [")"])
    if not is_query or _READS.search(call[0]) or "{% set" in text or "select" in call[0].lower():
        return None
    term = digest(rough_tokens(call[0]), [rough_tokens(each) for each in macros])
    query = f"select * from t{term}"
    edited = text[: call.start()] + query.ljust(len(call[0])) + text[call.end() :]
    return replace(model, excerpt=replace(model.excerpt, text=edited))


def _macro_code(variants: Iterable[Rendering]) -> list[str]:
    return sorted({macro.excerpt.text for each in variants for macro in each.effects.macros})


def _locate(model: Template, rendered: str, offset: int) -> int:
    return source_map_of(model.excerpt, rendered).source_offset(offset, model.excerpt.start)


def _opaque(code: str, doubt: Problem) -> Body:
    return Body(doubt=doubt, hidden=digest(rough_tokens(code)), opaque_reads=_named_in(code))


def _named_in(code: str) -> tuple[Key, ...]:
    code = code.lower()
    called = [
        (SOURCE_DATABASE, first, second)
        if function == "source"
        else (MODEL_SCHEMA, second or first)
        for function, first, second in _CALL.findall(code)
    ]
    return (*called, *(tuple(name.split(".")) for name in _RENDERED.findall(code)))
