"""Removes columns from one dbt template, and proves that by rendering it again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tidegate.code.dbt.render import Rendering, Template
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.dbt.traced import plain, source_map_of
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.analysis import start_of
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.template import runs_alike
from tidegate.patching.file_patches import differences
from tidegate.patching.patcher import FileResult
from tidegate.patching.refactoring.dbt.template import TemplateRefactoring
from tidegate.patching.refactoring.dropping.edits import TemplateEdits
from tidegate.patching.refactoring.dropping.renderer import DroppingRenderer
from tidegate.patching.refactoring.dropping.script import QueryRemoval
from tidegate.patching.refactoring.dropping.uses import real_uses

METHOD = (
    "Nothing but the removed items used the dropped columns, and with every name resolved to its "
    "source, the SQL is the same as before without those items, in each way that it renders."
)
_ASSUMED = " It takes all of a table whose columns are unknown, and is assumed to have these."


@dataclass(frozen=True)
class Removed:
    """The edit of a template or its problems, and the columns that it then no longer gives."""

    result: FileResult
    columns: dict[str, int]
    """Each with the place where the template gives it."""


class TemplateRemoval(TemplateRefactoring):
    """One template's renderings, and the edit that takes columns out of them.

    `own` has, in lower case, the columns that go from the table which it defines.
    """

    def __init__(self, renderer: DroppingRenderer, template: Template, own: Sequence[str] = ()):
        renderer.unlisted.clear()
        super().__init__(renderer, template)
        self._dropping, self._own = renderer, own
        self._queries: list[tuple[Rendering, QueryRemoval]] = []

    def remove(self) -> Removed | Problem:
        """The outcome, or why the template cannot be understood."""
        if obstacle := self._unrendered() or self._resolve():
            return obstacle
        columns, problems = self._going(), []
        for rendering, query in self._queries:
            uses = real_uses(query.removals[0])
            problems += [self._located(rendering.statements[0], each) for each in uses]
        problems += self._in_own_settings(Words(columns))
        if problems:
            return Removed(FileResult(problems=tuple(dict.fromkeys(problems))), columns)
        if (text := self._proved_text()) is None:
            reason = (
                f"No edit that removes {', '.join(columns) or 'the column'} could be proved. Give "
                "the columns of the tables that it reads with --schema, or remove it by hand."
            )
            place = min(columns.values(), default=self._template.excerpt.start)
            problem = Problem.unknown(FindingKind.COLUMN, place, reason)
            return Removed(FileResult(problems=(problem,)), columns)
        excerpt = self._template.excerpt
        splices = tuple(each.shifted(excerpt.start) for each in differences(excerpt.text, text))
        result = FileResult(splices, method=METHOD, reads_table=True)
        if self.assumed:
            result = replace(result, assurance="checked", method=METHOD + _ASSUMED)
        return Removed(result, columns)

    @property
    def assumed(self) -> set[str]:
        """The columns that it is only taken to get, by a star over a table of unknown ones."""
        return {name for _, query in self._queries for e in query.assumed.values() for name in e}

    def may_list(self, name: str) -> bool:
        """Whether a macro that lists a table's columns may have given one that is gone now."""
        outputs = (each for _, query in self._queries for each in query.removals[0].outputs)
        lists = name in self._dropping.unlisted
        return lists and not any(e.name.lower() == name or e.may_hold(name) for e in outputs)

    def may_give(self, name: str) -> bool:
        """Whether a column may hide among outputs that its SQL does not name."""
        outputs = [each for _, query in self._queries for each in query.removals[0].outputs]
        is_listed = any(UNKNOWN in each.name.lower() for each in outputs)
        is_left_out = Words([name]).occur_in(self._template.excerpt.text)
        return any(each.may_hold(name) for each in outputs) or (is_listed and not is_left_out)

    def _resolve(self) -> Problem | None:
        for rendering in self._complete:
            text = rendering.statements[0]
            statements = self._dropping.statements(plain(text))
            if failure := next((each.failure for each in statements if each.failure), None):
                return self._located(text, failure)
            query = QueryRemoval(self._dropping, statements[0], self._own) if statements else None
            if query is None or len(statements) > 1 or not query.analysis.result:
                return unreadable(self._template.excerpt.start, "It is not one query.")
            if query.analysis.doubts:
                return self._located(text, query.analysis.doubts[0])
            self._queries.append((rendering, query))
        return None

    def _going(self) -> dict[str, int]:
        excerpt, found = self._template.excerpt, {}
        for rendering, query in reversed(self._queries):
            removal, rendered = query.removals[0], source_map_of(excerpt, rendering.statements[0])
            kept = {each.name for each in removal.outputs if not removal.goes(each)}
            for column in (e for e in removal.outputs if e.name not in kept and e.spelling):
                cut = next(removal.last_cuts(column), None)
                place = rendered.source_offset(start_of(cut.node) if cut else 0, excerpt.start)
                found[column.spelling.lower()] = place
        return found

    def _in_own_settings(self, names: Words) -> list[Problem]:
        texts = (text for each in self._complete for text in self._about_itself(each))
        found = next((word[0] for text in texts for word in names.find(text)), None)
        if found is None:
            return []
        places = (start for start, text in self._in_settings() if names.occur_in(text))
        reason = f"A setting or a hook uses {found}, which is to go. Take it out, or keep it."
        place = next(places, self._template.excerpt.start)
        return [Problem.breaks(FindingKind.COLUMN, place, reason)]

    def _proved_text(self) -> str | None:
        excerpt, renderer, tried = self._template.excerpt, self._dropping, set()
        changes = (renderer.changed.get(renderer.key_of(str(e)) or (), ()) for e in renderer.read)
        dropped = {change.column.lower() for each in changes for change in each}
        for rank in (0, -1):
            edits = TemplateEdits(excerpt)
            for rendering, query in self._queries:
                removal = query.removals[rank]
                if rank and real_uses(removal):
                    return None
                rendered = source_map_of(excerpt, rendering.statements[0])
                edits.take(rendered, list(query.spans(removal)), list(query.splices(removal)))
            for text in edits.proposals(dropped):
                if (rank, text) not in tried and self._is_proved(text, rank):
                    return text
                tried.add((rank, text))
        return None

    def _is_proved(self, text: str, rank: int) -> bool:
        edited = replace(self._template, excerpt=replace(self._template.excerpt, text=text))
        for old, query in self._queries:
            new = self._dropping.render_after(edited, old.trail.forced)
            if not runs_alike(old, new) or old.statements[1:] != new.statements[1:]:
                return False
            if not query.proves(query.removals[rank], plain(new.statements[0])):
                return False
        return True
