"""Patches the project's macros that themselves name the changed table and column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.macros import Block, without_comments
from tidegate.code.dbt.render import Model, Renderer
from tidegate.code.dbt.source_map import map_splices
from tidegate.code.dbt.world import World
from tidegate.code.edits import Splice
from tidegate.code.words import Words, changed_columns
from tidegate.patching.dbt.listings import apply_within
from tidegate.patching.dbt.proposals import disjoint
from tidegate.patching.dbt.template import TemplatePatch
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql import Problem

_METHOD = "Every caller was rendered before and after the change, and its SQL is the same."
_NO_PARAMETERS = re.compile(r"{%[-+]?\s*macro\s+\w+\s*\(\s*\)")


class MacroEdits:
    """A macro is edited only if all its callers can then be proved. Else each is on its own."""

    def __init__(self, world: World, renderer: Renderer, request: PatchRequest) -> None:
        self._world = world
        self._renderer = renderer
        self._request = request
        self._columns = changed_columns(request)
        self._macros = world.macros.defined_in(world.project.name)
        self._suspects = list(filter(self._is_suspect, self._macros))
        self._callers: dict[Model, TemplatePatch] = {}
        self._operations: dict[Block, Model] = {}
        self._edits: dict[Block, tuple[Splice, ...]] = {}

    def note(self, model: Model, patch: TemplatePatch) -> None:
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
                call = Model(macro.name, self._world.project, Excerpt(f"{{{{ {macro.name}() }}}}"))
                self._operations[macro] = call
                self.note(call, self._patch(call))
        self._adopt({each: edits for each in self._suspects if (edits := self._proposal(each))})
        while failed := [each for each in self._edits if not self._holds(each)]:
            self._adopt({each: edits for each, edits in self._edits.items() if each not in failed})

    def verdict(self, file: str) -> FileResult:
        macros = [each for each in self._suspects if each.excerpt.file == file]
        problems = [
            Problem(
                macro.excerpt.start + found.start(),
                f"{macro.name} names the table and this column, and no model calls it, "
                "so its SQL could not be checked.",
            )
            for macro in macros
            if not self._is_checked(macro)
            for found in self._columns.find(_without_aliases(macro.excerpt.text))
        ]
        splices = [splice for macro in macros for splice in self._edits.get(macro, ())]
        return FileResult(tuple(splices), tuple(problems), method=_METHOD)

    def _is_suspect(self, macro: Block) -> bool:
        code = without_comments(macro.excerpt.text)
        return self._columns.occur_in(code) and self._world.resolver.is_read_in(code)

    def _patch(self, model: Model) -> TemplatePatch:
        return TemplatePatch(self._world, self._renderer, self._request, model)

    def _callers_of(self, macro: Block) -> list[TemplatePatch]:
        return [patch for patch in self._callers.values() if macro in patch.macros]

    def _proposal(self, macro: Block) -> tuple[Splice, ...]:
        """Of the edits that its callers' SQL needs, those in text that the macro wrote."""
        if not self._is_seen_whole(macro):
            return ()
        found = [
            mapped
            for caller in self._callers_of(macro)
            for each in caller.statements
            if not each.outcome.broad
            for splice in each.outcome.splices
            for mapped in map_splices(macro.excerpt, each.text, [splice]) or ()
        ]
        # Where one caller needs a qualifier or an alias, the longer edit may serve them all.
        found.sort(key=lambda splice: len(splice.text))
        return disjoint(list({(each.start, each.end): each for each in found}.values()))

    def _is_seen_whole(self, macro: Block) -> bool:
        """Whether each mention of the column was rendered, and each macro that calls this one."""
        callers = self._callers_of(macro)
        run = {each for caller in callers for each in caller.macros}
        name = Words([macro.name])
        if macro not in run or any(
            each not in run and name.occur_in(without_comments(each.excerpt.text))
            for each in self._macros
        ):
            return False
        seen = {
            at for caller in callers for each in caller.renderings for at in each.trail.evaluated
        }
        constants = self._world.sandbox.prepare(macro.excerpt, steer=True).constants
        return all(each.origin in seen for each in constants if self._columns.occur_in(each.text))

    def _adopt(self, edits: dict[Block, tuple[Splice, ...]]) -> None:
        self._edits = edits
        self._renderer.edited_macros = {each: _edited(each, edits[each]) for each in edits}

    def _holds(self, macro: Block) -> bool:
        """Also needs the rest of its file to be in order, since a file is patched whole or not."""
        for model, patch in self._callers.items():
            if macro in patch.macros:
                verdict = self._patch(model).verdict()
                if verdict.problems or (verdict.splices and model in self._operations.values()):
                    return False
        return not self.verdict(macro.excerpt.file).problems

    def _is_checked(self, macro: Block) -> bool:
        calls = [model for model, patch in self._callers.items() if macro in patch.macros]
        if any(model not in self._operations.values() for model in calls):
            return True  # the caller's own verdict covers it
        verdicts = (self._patch(model).verdict() for model in calls)
        return self._is_seen_whole(macro) and all(
            each.reads_table and not each.splices and not each.problems for each in verdicts
        )


def _edited(macro: Block, splices: Sequence[Splice]) -> Excerpt:
    excerpt = macro.excerpt
    return replace(excerpt, text=apply_within(excerpt.text, excerpt.start, splices))


def _without_aliases(template: str) -> str:
    """`new AS old` is the repair, so a name after AS is no use of the column."""
    code = without_comments(template)
    return re.sub(r"(?i)\bas\s+\w+", lambda found: " " * len(found[0]), code)
