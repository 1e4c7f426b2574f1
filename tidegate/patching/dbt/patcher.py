"""Patches the files of one dbt project."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.model.changes import Rename
from tidegate.model.patches import PatchRequest
from tidegate.patching.dbt.column_names import header_verdict
from tidegate.patching.dbt.instrument import Excerpt
from tidegate.patching.dbt.macros import Block, Macros, blocks, without_comments
from tidegate.patching.dbt.project import PROJECT_FILE, YAML_SUFFIXES, Package, Project
from tidegate.patching.dbt.properties import PropertiesPatch
from tidegate.patching.dbt.render import Model, Renderer
from tidegate.patching.dbt.resolver import Resolver
from tidegate.patching.dbt.sandbox import Sandbox
from tidegate.patching.dbt.template import TemplatePatch
from tidegate.patching.dbt.world import World
from tidegate.patching.dbt.yaml_nodes import InvalidYaml, child, items, text_of
from tidegate.patching.files import SourceFile
from tidegate.patching.patcher import Verdict
from tidegate.patching.sql import Problem
from tidegate.patching.words import Words, changed_columns

_DIALECT_OF_ADAPTER = {"sqlserver": "tsql", "synapse": "tsql", "fabric": "tsql", "athena": "trino"}
_ADAPTERS_NAMED_AS_DIALECTS = {
    *("snowflake", "bigquery", "postgres", "redshift", "databricks", "spark"),
    *("trino", "duckdb", "mysql", "clickhouse", "oracle", "sqlite"),
}
_BACKTICK_DIALECTS = {"bigquery", "databricks", "spark", "mysql"}


class DbtPatcher:
    def __init__(self, project: Project, request: PatchRequest) -> None:
        self._project = project
        self._request = request.replace(dialect=request.dialect or _profile_dialect(project))
        self._columns = changed_columns(request)
        self._verdicts: dict[Path, Verdict] = {}
        self._macros_run: set[Excerpt] = set()

    @cached_property
    def _world(self) -> World:
        dialect = self._request.dialect or "default"
        mark = "`" if dialect in _BACKTICK_DIALECTS else '"'
        sandbox = Sandbox()
        resolver = Resolver(self._project, self._request.table, sandbox, mark)
        return World(self._project, resolver, Macros(self._project), sandbox, dialect, mark)

    @cached_property
    def _renderer(self) -> Renderer:
        return Renderer(self._world, self._request)

    def claims(self, location: Path) -> bool:
        if location in self._project.kinds:
            suffix = location.suffix.lower()
            is_fixture = suffix == ".csv" and self._project.kinds[location] == "test"
            if suffix == ".py" and self._project.kinds[location] == "model":
                return self._world.resolver.is_named_in(self._project.text(location))
            return is_fixture or suffix in (".sql", *YAML_SUFFIXES)
        is_settings = location.name == PROJECT_FILE and location.parent == self._project.folder
        return is_settings or location in self._project.installed_models

    def patch(self, file: SourceFile) -> Verdict:
        location = file.location
        if location.suffix.lower() in YAML_SUFFIXES:
            return self._properties(file)
        if location.suffix.lower() == ".py":
            return self._python_model(file)
        if self._project.kinds.get(location) == "test" and "fixtures" in location.parts[-3:-1]:
            return self._fixture(file)
        if package := self._project.installed_models.get(location):
            return _read_only(self._templates(location, file.text, package), package)
        if self._defines_macros(location, file.text):
            return self._unused_macros(file)
        if location.suffix.lower() != ".sql":
            return Verdict()
        return self._templates(location, file.text, self._project)

    def _defines_macros(self, location: Path, text: str) -> bool:
        kind = self._project.kinds[location]
        return kind == "macro" or (kind == "test" and any(blocks(text, "")))

    def _templates(self, location: Path, text: str, package: Package) -> Verdict:
        if location not in self._verdicts:
            self._verdicts[location] = _combined(
                [
                    self._template(model, package.kinds[location])
                    for model in _models_in(location, text, package)
                ]
            )
        return self._verdicts[location]

    def _template(self, model: Model, kind: str) -> Verdict:
        if not self._world.may_reach_table(model.excerpt.text):
            return Verdict()
        patch = TemplatePatch(self._world, self._renderer, self._request, model)
        verdict = patch.verdict()
        for rendering in patch.renderings:
            self._macros_run.update(block.excerpt for block in rendering.effects.macros)
        node = self._world.resolver.buildables.get(model.name)
        if verdict.reads_table and node and kind in ("model", "snapshot"):
            alias = patch.renderings[0].config.get("alias") or self._world.resolver.alias(node)
            return replace(verdict, builds=(alias,))
        return verdict

    def _properties(self, file: SourceFile) -> Verdict:
        if not self._world.leads.occur_in(file.text):
            return Verdict()
        if not self._columns.occur_in(file.text) and not re.search(
            "hook|on-run-|relation:|sources:|tests:", file.text
        ):
            return Verdict()
        try:
            root = self._project.tree(file.location)
        except InvalidYaml as error:
            return Verdict(problems=(Problem(error.offset, f"{error} It may use the table."),))

        def patch_sql(text: str, start: int) -> Verdict:
            excerpt = Excerpt(text, str(file.location), start)
            return self._template(Model("hook", self._project, excerpt), "hook")

        patch = PropertiesPatch(self._world, self._renderer, self._request, file.text, patch_sql)
        return patch.verdict(root)

    def _python_model(self, file: SourceFile) -> Verdict:
        """A frame passes its columns on unnamed, so the change matters unless it is undone."""
        undone = all(
            isinstance(change, Rename)
            and re.search(
                rf"\b{re.escape(change.new_name)}\b.*\b{re.escape(change.column)}\b",
                file.text,
                re.I,
            )
            for change in self._request.changes
        )
        offset = self._columns.first(file.text)
        if offset is None:
            offset = Words(self._world.resolver.spellings).first(file.text) or 0
        reason = "This Python model reads the table. Check its columns by hand."
        return Verdict(
            problems=() if undone else (Problem(offset, reason),),
            reads_table=True,
            builds=(file.location.stem,),
        )

    def _fixture(self, file: SourceFile) -> Verdict:
        name = file.location.stem
        uses = {
            self._world.resolver.is_named_in(text_of(given, "input"))
            for test in self._project.entries("unit_tests", name)
            for given in (*items(child(test, "given")), child(test, "expect"))
            if text_of(given, "fixture") == name
        }
        found = self._columns.first(file.text)
        if True not in uses or found is None:
            return Verdict()
        certain = uses == {True} and not any(self._world.resolver.changed.values())
        if certain and file.location.suffix.lower() == ".csv":
            return header_verdict(file.text.partition("\n")[0], 0, self._request.changes)
        reason = "This fixture mocks the changed table with the old column."
        return Verdict(problems=(Problem(found, reason),))

    def _unused_macros(self, file: SourceFile) -> Verdict:
        """A macro that a model calls is judged there. One that only an operation runs is not."""
        suspects = [each for each in blocks(file.text, str(file.location)) if self._suspect(each)]
        if suspects:
            for location in self._project.files(["model", "snapshot", "analysis", "test"], ".sql"):
                text = self._project.text(location)
                if not self._defines_macros(location, text):
                    self._templates(location, text, self._project)
        problems = [
            Problem(
                block.excerpt.start + found.start(),
                f"{block.name} names the table and this column, and no model calls it, "
                "so its SQL could not be checked.",
            )
            for block in suspects
            if block.excerpt not in self._macros_run
            for found in self._columns.find(_without_aliases(block.excerpt.text))
        ]
        return Verdict(problems=tuple(problems))

    def _suspect(self, block: Block) -> bool:
        code = without_comments(block.excerpt.text)
        return self._columns.occur_in(code) and self._world.resolver.is_read_in(code)


def _without_aliases(template: str) -> str:
    """`new AS old` is the repair, so a name after AS is no use of the column."""
    code = without_comments(template)
    return re.sub(r"(?i)\bas\s+\w+", lambda found: " " * len(found[0]), code)


def _models_in(location: Path, text: str, package: Package) -> list[Model]:
    file = str(location)
    if package.kinds[location] == "snapshot":
        models = []
        for block in blocks(text, file):
            whole = block.excerpt.text
            start, end = whole.find("%}") + 2, whole.rfind("{%")
            body = Excerpt(whole[start:end], file, block.excerpt.start + start)
            models.append(Model(block.name, package, body))
        if models:
            return models
    return [Model(location.stem, package, Excerpt(text, file))]


def _combined(verdicts: list[Verdict]) -> Verdict:
    if len(verdicts) == 1:
        return verdicts[0]
    return Verdict(
        splices=tuple(splice for each in verdicts for splice in each.splices),
        problems=tuple(problem for each in verdicts for problem in each.problems),
        assurance="checked" if any(each.assurance == "checked" for each in verdicts) else "proved",
        method=next((each.method for each in verdicts if each.method), ""),
        broad=any(each.broad for each in verdicts),
        reads_table=any(each.reads_table for each in verdicts),
        builds=tuple(name for each in verdicts for name in each.builds),
    )


def _read_only(verdict: Verdict, package: Package) -> Verdict:
    reason = (
        f"The change breaks this model of the installed package {package.name}. "
        "Upgrade the package, or point its source at a view with the old columns."
    )
    problems = verdict.problems or tuple(
        Problem(each.start, reason) for each in verdict.splices[:1]
    )
    return replace(verdict, splices=(), problems=problems)


def _profile_dialect(project: Project) -> str | None:
    adapter = next((str(output.get("type")) for output in project.outputs), "")
    return adapter if adapter in _ADAPTERS_NAMED_AS_DIALECTS else _DIALECT_OF_ADAPTER.get(adapter)
