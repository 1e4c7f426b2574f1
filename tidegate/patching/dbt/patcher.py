"""Patches the files of one dbt project."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.macros import Macros, blocks
from tidegate.code.dbt.project import (
    PROJECT_FILE,
    YAML_SUFFIXES,
    DbtProject,
    Package,
    find_projects,
)
from tidegate.code.dbt.render import Model, Renderer
from tidegate.code.dbt.resolver import Resolver
from tidegate.code.dbt.sandbox import Sandbox
from tidegate.code.dbt.world import World
from tidegate.code.dbt.yaml_nodes import InvalidYaml, child, items, text_of
from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.code.words import changed_columns
from tidegate.patching.dbt.column_names import header_verdict
from tidegate.patching.dbt.macro_edits import MacroEdits
from tidegate.patching.dbt.properties import PropertiesPatch
from tidegate.patching.dbt.template import TemplatePatch
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.patcher import PythonPatcher
from tidegate.patching.sql import Problem

_DIALECT_OF_ADAPTER = {"sqlserver": "tsql", "synapse": "tsql", "fabric": "tsql", "athena": "trino"}
_ADAPTERS_NAMED_AS_DIALECTS = {
    *("snowflake", "bigquery", "postgres", "redshift", "databricks", "spark"),
    *("trino", "duckdb", "mysql", "clickhouse", "oracle", "sqlite"),
}
_BACKTICK_DIALECTS = {"bigquery", "databricks", "spark", "mysql"}


class DbtPatcher:
    def __init__(self, project: DbtProject, request: PatchRequest) -> None:
        self._project = project
        self._request = request.replace(dialect=request.dialect or profile_dialect(project))
        self._columns = changed_columns(request)
        self._macros_settled = False

    @cached_property
    def world(self) -> World:
        dialect = self._request.dialect or "default"
        mark = "`" if dialect in _BACKTICK_DIALECTS else '"'
        sandbox = Sandbox()
        resolver = Resolver(self._project, self._request.table, sandbox, mark)
        return World(self._project, resolver, Macros(self._project), sandbox, dialect, mark)

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.world, self._request)

    @cached_property
    def _macro_edits(self) -> MacroEdits:
        return MacroEdits(self.world, self.renderer, self._request)

    def claims(self, location: Path) -> bool:
        if location in self._project.kinds:
            suffix = location.suffix.lower()
            is_fixture = suffix == ".csv" and self._project.kinds[location] == "test"
            if suffix == ".py" and self._project.kinds[location] == "model":
                return self.world.resolver.is_named_in(self._project.text(location))
            return is_fixture or suffix in (".sql", *YAML_SUFFIXES)
        is_settings = location.name == PROJECT_FILE and location.parent == self._project.folder
        return is_settings or location in self._project.installed_models

    def patch(self, file: SourceFile) -> FileResult:
        self._settle_macros()
        location = file.location
        if location.suffix.lower() in YAML_SUFFIXES:
            return self._properties(location, file.text)
        if location.suffix.lower() == ".py":
            return self._python_model(file)
        if self._project.kinds.get(location) == "test" and "fixtures" in location.parts[-3:-1]:
            return self._fixture(file)
        if package := self._project.installed_models.get(location):
            return _read_only(self._templates(location, file.text, package), package)
        if self._defines_macros(location, file.text):
            return self._macro_edits.verdict(str(location))
        if location.suffix.lower() != ".sql":
            return FileResult()
        return self._templates(location, file.text, self._project)

    def prove(self, file: SourceFile, edited: str) -> FileResult | None:
        """How an edit from elsewhere was proved; None if it was not. Only for one whole query."""
        location = file.location
        is_query = self._project.kinds.get(location) in ("model", "test", "analysis")
        if not is_query or location.suffix.lower() != ".sql" or any(blocks(file.text, "")):
            return None
        self._settle_macros()
        [model] = models_in(location, file.text, self._project)
        return TemplatePatch(self.world, self.renderer, self._request, model).prove(edited)

    def _settle_macros(self) -> None:
        """This comes first, since the verdicts on a macro's callers build on its edits."""
        if not self._macros_settled:
            self._macro_edits.settle(self._visit_templates)
            self._macros_settled = True

    def _defines_macros(self, location: Path, text: str) -> bool:
        kind = self._project.kinds[location]
        return kind == "macro" or (kind == "test" and any(blocks(text, "")))

    def _templates(self, location: Path, text: str, package: Package) -> FileResult:
        models = models_in(location, text, package)
        return _combined([self._template(model, package.kinds[location]) for model in models])

    def _template(self, model: Model, kind: str) -> FileResult:
        if not self.world.may_reach_table(model.excerpt.text):
            return FileResult()
        patch = TemplatePatch(self.world, self.renderer, self._request, model)
        verdict = patch.verdict()
        self._macro_edits.note(model, patch)
        node = self.world.resolver.buildables.get(model.name)
        if verdict.reads_table and node and kind in ("model", "snapshot"):
            alias = patch.renderings[0].config.get("alias") or self.world.resolver.alias(node)
            return replace(verdict, builds=(alias,))
        return verdict

    def _properties(self, location: Path, text: str) -> FileResult:
        if not self.world.leads.occur_in(text) and "column_types" not in text:
            return FileResult()
        if not self._columns.occur_in(text) and not re.search(
            "hook|on-run-|relation:|sources:|tests:", text
        ):
            return FileResult()
        try:
            root = self._project.tree(location)
        except InvalidYaml as error:
            return FileResult(problems=(Problem(error.offset, f"{error} It may use the table."),))

        def patch_sql(sql: str, start: int) -> FileResult:
            excerpt = Excerpt(sql, str(location), start)
            return self._template(Model("hook", self._project, excerpt), "hook")

        patch = PropertiesPatch(self.world, self.renderer, self._request, text, patch_sql)
        return patch.verdict(root)

    def _python_model(self, file: SourceFile) -> FileResult:
        verdict = PythonPatcher(self._request).patch_model(file, self.world.resolver.changed)
        return replace(verdict, builds=(file.location.stem,))

    def _fixture(self, file: SourceFile) -> FileResult:
        name = file.location.stem
        uses = {
            self.world.resolver.is_named_in(text_of(given, "input"))
            for test in self._project.entries("unit_tests", name)
            for given in (*items(child(test, "given")), child(test, "expect"))
            if text_of(given, "fixture") == name
        }
        found = self._columns.first(file.text)
        if True not in uses or found is None:
            return FileResult()
        certain = uses == {True} and not any(self.world.resolver.changed.values())
        if certain and file.location.suffix.lower() == ".csv":
            return header_verdict(file.text.partition("\n")[0], 0, self._request.changes)
        reason = "This fixture mocks the changed table with the old column."
        return FileResult(problems=(Problem(found, reason),))

    def _visit_templates(self) -> None:
        project = self._project
        for location in project.files(["model", "snapshot", "analysis", "test"], ".sql"):
            if not self._defines_macros(location, project.text(location)):
                self._templates(location, project.text(location), project)
        for location, package in project.installed_models.items():
            self._templates(location, package.text(location), package)
        properties = project.files(["model", "snapshot", "seed"], *YAML_SUFFIXES)
        for location in (project.folder / PROJECT_FILE, *properties):
            self._properties(location, project.text(location))


def dbt_patchers(index: ProjectIndex, request: PatchRequest) -> list[DbtPatcher]:
    """One patcher for each dbt project, the innermost first."""
    projects = find_projects(index.files.root, index.files.locations)
    return [DbtPatcher(project, request) for project in projects]


def models_in(location: Path, text: str, package: Package) -> list[Model]:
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


def _combined(verdicts: list[FileResult]) -> FileResult:
    if len(verdicts) == 1:
        return verdicts[0]
    return FileResult(
        splices=tuple(splice for each in verdicts for splice in each.splices),
        problems=tuple(problem for each in verdicts for problem in each.problems),
        assurance="checked" if any(each.assurance == "checked" for each in verdicts) else "proved",
        method=next((each.method for each in verdicts if each.method), ""),
        broad=any(each.broad for each in verdicts),
        reads_table=any(each.reads_table for each in verdicts),
        builds=tuple(name for each in verdicts for name in each.builds),
    )


def _read_only(verdict: FileResult, package: Package) -> FileResult:
    reason = (
        f"The change breaks this model of the installed package {package.name}. "
        "Upgrade the package, or point its source at a view with the old columns."
    )
    problems = verdict.problems or tuple(
        Problem(each.start, reason) for each in verdict.splices[:1]
    )
    return replace(verdict, splices=(), problems=problems)


def profile_dialect(project: DbtProject) -> str | None:
    adapter = next((str(output.get("type")) for output in project.outputs), "")
    return adapter if adapter in _ADAPTERS_NAMED_AS_DIALECTS else _DIALECT_OF_ADAPTER.get(adapter)
