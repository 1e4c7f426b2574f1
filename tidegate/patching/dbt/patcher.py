"""Patches the files of one dbt project."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.code.dbt.lookup import TableLookup
from tidegate.code.dbt.manifest import blocks
from tidegate.code.dbt.project import PROJECT_FILE, YAML_SUFFIXES, Package
from tidegate.code.dbt.render import Template, templates_in
from tidegate.code.dbt.traced import Excerpt
from tidegate.code.dbt.yaml_nodes import InvalidYaml, child, items, text_of
from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Problem, unreadable
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.macro_edits import (
    MacroEdits,
)
from tidegate.patching.dbt.properties import PropertiesPatch, patch_header
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.dbt.template import TemplatePatch
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.patcher import PythonPatcher

_MAY_TAKE_ALL_COLUMNS = re.compile("hook|on-run-|relation:|sources:|tests:")


class DbtPatcher:
    """Patches the models, macros, YAML and fixtures of one dbt project."""

    def __init__(self, lookup: TableLookup, request: PatchRequest) -> None:
        self._lookup = lookup
        self._project = lookup.manifest.project
        self._request = request
        self._columns = changed_columns(request)
        self._macros_settled = False

    @cached_property
    def _renderer(self) -> ChangeRenderer:
        return ChangeRenderer(self._lookup, self._request)

    @cached_property
    def _macro_edits(self) -> MacroEdits:
        return MacroEdits(self._renderer)

    def claims(self, location: Path) -> bool:
        """Whether the file is this project's. A Python model is, if it names the changed table."""
        if location in self._project.kinds:
            suffix = location.suffix.lower()
            is_fixture = suffix == ".csv" and self._project.kinds[location] == "test"
            if suffix == ".py" and self._project.kinds[location] == "model":
                return self._lookup.is_named_in(self._project.text(location))
            return is_fixture or suffix in (".sql", *YAML_SUFFIXES)
        is_settings = location.name == PROJECT_FILE and location.parent == self._project.folder
        return is_settings or location in self._project.installed_models

    def patch(self, file: SourceFile) -> FileResult:
        self._settle_macros()
        location = file.location
        if location.suffix.lower() in YAML_SUFFIXES:
            return self._properties(location, file.text)
        if location.suffix.lower() == ".py":
            result = PythonPatcher(self._renderer.request).patch_model(file, self._lookup.keys)
            return replace(result, builds=(location.stem,))
        if self._project.kinds.get(location) == "test" and "fixtures" in location.parts[-3:-1]:
            return self._fixture(file)
        if package := self._project.installed_models.get(location):
            return _read_only(self._templates(location, file.text, package), package)
        if self._defines_macros(location, file.text):
            return self._macro_edits.result(str(location))
        if location.suffix.lower() != ".sql":
            return FileResult()
        return self._templates(location, file.text, self._project)

    def prove(self, file: SourceFile, edited: str) -> FileResult | None:
        """Prove an edit from elsewhere; None if that fails, or the file is not one query."""
        location = file.location
        is_query = self._project.kinds.get(location) in ("model", "test", "analysis")
        if not is_query or location.suffix.lower() != ".sql" or any(blocks(file.text, "")):
            return None
        self._settle_macros()
        [model] = templates_in(location, file.text, self._project)
        return TemplatePatch(self._renderer, model).prove(edited)

    def _settle_macros(self) -> None:
        """Decide the edits of macros first, since the results for their callers build on them."""
        if not self._macros_settled:
            self._macro_edits.settle(self._visit_templates)
            self._macros_settled = True

    def _defines_macros(self, location: Path, text: str) -> bool:
        kind = self._project.kinds[location]
        return kind == "macro" or (kind == "test" and any(blocks(text, "")))

    def _templates(self, location: Path, text: str, package: Package) -> FileResult:
        models = templates_in(location, text, package)
        return FileResult.combined([self._template(m, package.kinds[location]) for m in models])

    def _template(self, model: Template, kind: str) -> FileResult:
        if not self._lookup.may_be_reached_by(model.excerpt.text):
            return FileResult()
        patch = TemplatePatch(self._renderer, model)
        result = patch.result()
        self._macro_edits.note(model, patch)
        node = self._lookup.manifest.nodes.get(model.name)
        if result.reads_table and node and kind in ("model", "snapshot"):
            alias = patch.renderings[0].config.get("alias") or self._lookup.manifest.alias(node)
            return replace(result, builds=(alias,))
        return result

    def _properties(self, location: Path, text: str) -> FileResult:
        if not self._lookup.leads.occur_in(text) and "column_types" not in text:
            return FileResult()
        if not self._columns.occur_in(text) and not _MAY_TAKE_ALL_COLUMNS.search(text):
            return FileResult()
        try:
            root = self._project.tree(location)
        except InvalidYaml as error:
            reason = f"{error} It may use the table."
            return FileResult(problems=(unreadable(error.offset, reason),))

        def patch_sql(sql: str, start: int) -> FileResult:
            excerpt = Excerpt(sql, str(location), start)
            return self._template(Template("hook", self._project, excerpt), "hook")

        return PropertiesPatch(self._renderer, text, patch_sql).result(root)

    def _fixture(self, file: SourceFile) -> FileResult:
        name = file.location.stem
        uses = {
            self._lookup.is_named_in(text_of(given, "input"))
            for test in self._project.entries("unit_tests", name)
            for given in (*items(child(test, "given")), child(test, "expect"))
            if text_of(given, "fixture") == name
        }
        found = self._columns.first(file.text)
        if True not in uses or found is None:
            return FileResult()
        certain = uses == {True} and not any(self._lookup.keys.values())
        if certain and file.location.suffix.lower() == ".csv":
            return patch_header(file.text.partition("\n")[0], 0, self._request.changes)
        reason = "This fixture mocks the changed table with the old column."
        return FileResult(problems=(Problem.breaks(FindingKind.COLUMN, found, reason),))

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
    return [DbtPatcher(lookup, request) for lookup in index.lookups(request.table)]


def _read_only(result: FileResult, package: Package) -> FileResult:
    """Turn the edits of an installed package's model into a problem."""
    reason = (
        f"The change breaks this model of the installed package {package.name}. "
        "Upgrade the package, or point its source at a view with the old columns."
    )
    problems = result.problems or tuple(
        Problem.breaks(FindingKind.COLUMN, each.start, reason) for each in result.splices[:1]
    )
    return replace(result, splices=(), problems=problems)
