"""Patches the project's macros that themselves name the changed table and column."""

import re
from collections.abc import Callable
from functools import partial

from tidegate.code.dbt.manifest import JinjaBlock, without_comments
from tidegate.code.dbt.render import Template
from tidegate.code.dbt.sandbox import compile_template
from tidegate.code.dbt.traced import Excerpt, source_map_of
from tidegate.code.edits import Splice, disjoint
from tidegate.code.problems import Problem
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.proposals import spliced
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.dbt.template import TemplatePatch
from tidegate.patching.model import changed_columns
from tidegate.patching.patcher import FileResult

_MACRO_METHOD = "Every caller was rendered before and after the change, and its SQL is the same."
_NO_PARAMETERS = re.compile(r"{%[-+]?\s*macro\s+\w+\s*\(\s*\)")


class MacroEdits:
    """Edits a macro if all of its callers can then be proved; otherwise each is patched alone."""

    def __init__(self, renderer: ChangeRenderer) -> None:
        self._renderer = renderer
        self._patch = partial(TemplatePatch, renderer)
        self._project = renderer.manifest.project
        self._columns = changed_columns(renderer.request)
        self._macros = renderer.manifest.macros.defined_in(self._project.name)
        self._suspects = list(filter(self._is_suspect, self._macros))
        self._callers: dict[Template, TemplatePatch] = {}
        self._operations: dict[JinjaBlock, Template] = {}
        self._edits: dict[JinjaBlock, tuple[Splice, ...]] = {}

    def note(self, model: Template, patch: TemplatePatch) -> None:
        """Remember a template if it runs a macro that may need an edit."""
        if not patch.macros.isdisjoint(self._suspects):
            self._callers[model] = patch

    def settle(self, note_every_template: Callable[[], None]) -> None:
        """Decide the edits. From then on the renderer uses them for the new schema."""
        if not self._suspects:
            return
        note_every_template()
        for macro in self._suspects:
            if not self._callers_of(macro) and _NO_PARAMETERS.match(macro.excerpt.text):
                # What `dbt run-operation` would do.
                call = Template(macro.name, self._project, Excerpt(f"{{{{ {macro.name}() }}}}"))
                self._operations[macro] = call
                self.note(call, self._patch(call))
        self._adopt({each: edits for each in self._suspects if (edits := self._proposal(each))})
        while failed := [each for each in self._edits if not self._holds(each)]:
            self._adopt({each: edits for each, edits in self._edits.items() if each not in failed})

    def result(self, file: str) -> FileResult:
        """The edits and problems of the macros in one file."""
        macros = [each for each in self._suspects if each.excerpt.file == file]
        problems = [
            Problem.unknown(
                FindingKind.UNSUPPORTED,
                macro.excerpt.start + found.start(),
                f"{macro.name} names the table and this column, and no model calls it, "
                "so its SQL could not be checked.",
            )
            for macro in macros
            if not self._is_checked(macro)
            for found in self._columns.find(_without_aliases(macro.excerpt.text))
        ]
        splices = [splice for macro in macros for splice in self._edits.get(macro, ())]
        return FileResult(tuple(splices), tuple(problems), method=_MACRO_METHOD)

    def _is_suspect(self, macro: JinjaBlock) -> bool:
        code = without_comments(macro.excerpt.text)
        return self._columns.occur_in(code) and self._renderer.lookup.is_read_in(code)

    def _callers_of(self, macro: JinjaBlock) -> list[TemplatePatch]:
        return [patch for patch in self._callers.values() if macro in patch.macros]

    def _proposal(self, macro: JinjaBlock) -> tuple[Splice, ...]:
        """Of the edits that its callers' SQL needs, those in text that the macro wrote."""
        if not self._is_seen_whole(macro):
            return ()
        found = [
            mapped
            for caller in self._callers_of(macro)
            for each in caller.statements
            if not each.outcome.broad
            for splice in each.outcome.splices
            for mapped in source_map_of(macro.excerpt, each.text).to_source([splice]) or ()
        ]
        # Where one caller needs a qualifier or an alias, the longer edit may serve them all.
        found.sort(key=lambda splice: len(splice.text))
        return disjoint(list({(each.start, each.end): each for each in found}.values()))

    def _is_seen_whole(self, macro: JinjaBlock) -> bool:
        """Whether each mention of the column was rendered, and each macro that calls this one."""
        callers = self._callers_of(macro)
        run = {each for caller in callers for each in caller.macros}
        name = Words([macro.name])
        if macro not in run or any(
            each not in run and name.occur_in(without_comments(each.excerpt.text))
            for each in self._macros
        ):
            return False
        renderings = (each for caller in callers for each in caller.renderings)
        seen = {at for each in renderings for at in each.trail.evaluated}
        constants = compile_template(macro.excerpt, steer=True).constants
        return all(each.origin in seen for each in constants if self._columns.occur_in(each.text))

    def _adopt(self, edits: dict[JinjaBlock, tuple[Splice, ...]]) -> None:
        self._edits = edits
        self._renderer.edited_macros = {each: spliced(each.excerpt, edits[each]) for each in edits}

    def _holds(self, macro: JinjaBlock) -> bool:
        """Whether every caller is proved, and the rest of the file, which is patched whole."""
        for model, patch in self._callers.items():
            if macro in patch.macros:
                result = self._patch(model).result()
                if result.problems or (result.splices and model in self._operations.values()):
                    return False
        return not self.result(macro.excerpt.file).problems

    def _is_checked(self, macro: JinjaBlock) -> bool:
        calls = [model for model, patch in self._callers.items() if macro in patch.macros]
        if any(model not in self._operations.values() for model in calls):
            return True  # the caller's own result covers it
        results = (self._patch(model).result() for model in calls)
        return self._is_seen_whole(macro) and all(r.reads_table and r.is_clear for r in results)


def _without_aliases(template: str) -> str:
    """Blank out the names after AS, since `new AS old` is the repair and no use of the column."""
    code = without_comments(template)
    return re.sub(r"(?i)\bas\s+\w+", lambda found: " " * len(found[0]), code)
