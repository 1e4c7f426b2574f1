"""The SQL that dbt runs before and after a model, or before and after a whole run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from tidegate.checking.definitions.model import Body, Definition, Key, Query
from tidegate.checking.definitions.references import named_in
from tidegate.checking.queries.evaluation import evaluate
from tidegate.checking.queries.shapes import Shape, digest
from tidegate.checking.queries.uses import Uses
from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.package import PROJECT_FILE, YAML_SUFFIXES
from tidegate.code.dbt.render import HOOKS, Renderer, Template, hooks_in
from tidegate.code.dbt.traced import Excerpt, plain
from tidegate.code.dbt.yaml_nodes import InvalidYaml, descendants, span_of, text_of
from tidegate.code.dbt.yaml_uses import PROSE
from tidegate.code.ddl.schema import Parser
from tidegate.code.problems import Problem
from tidegate.code.sql.script import Statement, rough_tokens
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind

_HOOK_KEY = re.compile(r"\+?((pre|post)[-_]hook|on-run-(start|end))")
# A hook that has one of these beside a column's name is there to bring the table up to date.
_MIGRATES = re.compile(r"\b(add\s+column|rename|drop)\b", re.I)


def broken_hooks(model: Definition, shape: Shape) -> Uses:
    """Where a model's hooks name a column that its table, which now has this shape, has lost."""
    lost = {each.key: each for each in shape.columns if each.gone and not shape.named(each.name)}
    if not lost or model.body.keeps_columns:
        return Uses()
    hooks = model.hooks()
    doubts: dict[Problem, str] = {}
    for statement in " ".join(rough_tokens(hooks.opaque_code)).split(";"):
        for name in {each[0].lower() for each in Words(lost).find(statement)}:
            if _MIGRATES.search(statement):
                return Uses()
            reason = f"A hook of this model names {name}, but {lost[name].change}. Update the hook."
            doubts[Problem.unknown(FindingKind.COLUMN, _place_of_hooks(model.text), reason)] = name

    def shape_of(name: Key) -> Shape:
        return shape if name == model.key else Shape.unlisted(digest(name))

    missing = evaluate(hooks, shape_of).uses.missing
    reworded = {replace(e, reason=f"In a hook: {e.reason}"): name for e, name in missing.items()}
    return Uses(missing=reworded, altered=doubts)


class Hooks:
    """Renders and parses the hooks of one revision of a project, when they are asked for."""

    def __init__(self, manifest: Manifest, renderer: Renderer, parse: Parser) -> None:
        self._manifest, self._project = manifest, manifest.project
        self._renderer, self._parse = renderer, parse

    def in_yaml(self) -> Iterator[Definition]:
        """Each hook in the project's YAML, as a reader of the tables that it names."""
        properties = self._project.files(set(self._project.kinds.values()), *YAML_SUFFIXES)
        for location in (self._project.folder / PROJECT_FILE, *properties):
            for offset, code in self._written_in(location):
                yield Definition(
                    (str(location), code),
                    "test",
                    location,
                    self._project.text(location),
                    table=location.name.__str__,
                    read=partial(self._alone, code, offset),
                    words=code,
                    refs=partial(named_in, code, self._manifest),
                )

    def of(self, node: DbtNode) -> Body:
        """The statements of a node's hooks, from every level of config, that use its own table."""
        manifest, texts = self._manifest, []
        if "hook" in " ".join([node.code, *manifest.macros.code_used_by(node.code)]):
            variants = self._renderer.runnable(Template(node.name, node.package, node.excerpt))
            texts += [text for each in variants for text in each.statements[1:]]
        in_entry = {key: manifest.config(node, key, {}) for key in HOOKS}
        for hook in (*hooks_in(manifest.project_config(node)), *hooks_in(in_entry)):
            texts += self._rendered(Template(node.name, node.package, hook))
        place = _place_of_hooks(node.text)
        is_own = re.compile(rf"\.{re.escape(node.name)}\b", re.I).search
        return self._body([e for e in self._statements(texts) if is_own(e.text)], place)

    def _written_in(self, location: Path) -> Iterator[tuple[int, str]]:
        text = self._project.text(location)
        if not (("hook" in text or "on-run-" in text) and _HOOK_KEY.search(text)):
            return
        with suppress(InvalidYaml):
            for key, node in descendants(self._project.tree(location), PROSE):
                code = text_of(node) or text_of(node, "sql")
                if _HOOK_KEY.fullmatch(key) and "{" in code:
                    yield span_of(node)[0], code

    def _alone(self, code: str, place: int) -> Body:
        texts = self._rendered(Template("hook", self._project, Excerpt(code)))
        if not texts:
            return Body(opaque_reads=named_in(code, self._manifest), opaque_code=code)
        return self._body(self._statements(texts), place)

    def _rendered(self, hook: Template) -> list[str]:
        return [text for each in self._renderer.runnable(hook) for text in each.statements]

    def _statements(self, texts: Iterable[str]) -> list[Statement]:
        return [each for text in dict.fromkeys(map(plain, texts)) for each in self._parse(text)]

    def _body(self, statements: Sequence[Statement], place: int) -> Body:
        """What reads or writes rows is resolved. The rest, such as DDL, is only searched."""
        queries, others = [], []
        for each in statements:
            if isinstance(each.tree, exp.Query | exp.Insert | exp.Update | exp.Delete | exp.Merge):
                queries.append(Query(each.tree, each.rules, lambda _: place, is_output=False))
            else:
                others.append(each.text)
        code = "\n;".join(others)
        return Body(tuple(queries), opaque_reads=named_in(code, self._manifest), opaque_code=code)


def _place_of_hooks(model: str) -> int:
    """Where a model's text sets its hooks; its start if they are set elsewhere."""
    return max(model.find("hook"), 0)
