"""Patches one template: proposes on the rendered SQL, edits the template, proves by rendering."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import starmap

from tidegate.code.dbt.render import Rendering, Template
from tidegate.code.dbt.traced import Excerpt, plain
from tidegate.code.edits import Splice, apply_splices
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import rules_to_try
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.blind_spots import BlindSpots
from tidegate.patching.dbt.one_relation import Subquery
from tidegate.patching.dbt.proposals import Proposals, spliced
from tidegate.patching.dbt.qualifiers import with_aliases
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.dbt.unions import CLOSING, merged_in_branches
from tidegate.patching.model import TAKES_ALL_COLUMNS
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql.edits import Candidate

_LOAD_A_RELATION = ("load_relation", "load_cached_relation")
_LISTS_COLUMNS = (
    "A macro here lists the table's columns, so its SQL changes with them, "
    "possibly without an error."
)


class TemplatePatch:
    """One template's renderings before the change, and the edit that keeps their results."""

    def __init__(self, renderer: ChangeRenderer, model: Template) -> None:
        self._renderer = renderer
        self._model = model
        self._results: dict[frozenset[Excerpt], FileResult] = {}
        self.before = RenderedTemplate(renderer, model)
        self.renderings = self.before.variants

    def result(self) -> FileResult:
        """Return the first proposed edit that is proved, or else the problems."""
        edited = self._edited_macros
        if edited not in self._results:
            self._results[edited] = replace(self._result(), notes=self._blind_spots.notes)
        return self._results[edited]

    def prove(self, text: str) -> FileResult | None:
        """A result without splices if `text` is a sound replacement for the template, else None."""
        if self._blind_spots.problems or self._doubts or not self.before.complete:
            return None
        edited = replace(self._model, excerpt=replace(self._model.excerpt, text=text))
        return self._patched(Candidate(())) if self._keeps_results(edited) else None

    def _result(self) -> FileResult:
        reads = self.before.reads_table
        if self._blind_spots.problems:
            return FileResult(problems=self._blind_spots.problems, reads_table=reads)
        proposals = Proposals(self.before)
        if not (reads or self._edited_macros) or self._is_unaffected(proposals):
            return FileResult(reads_table=reads)
        if self._doubts:
            return FileResult(problems=self._doubts[:1], reads_table=True)
        tried = set()
        for candidate in proposals.repairs():
            if candidate.splices and candidate.splices not in tried:
                tried.add(candidate.splices)
                if self._accepts(candidate):
                    return self._patched(candidate)
        reason = "The change alters this template's SQL."
        unexplained = Problem.breaks(FindingKind.COLUMN, self._model.excerpt.start, reason)
        return FileResult(problems=tuple(self._obstacles()) or (unexplained,), reads_table=True)

    @cached_property
    def _blind_spots(self) -> FileResult:
        return BlindSpots(self.before).result()

    @cached_property
    def _doubts(self) -> tuple[Problem, ...]:
        reason = "The change breaks this if it reads the changed table."
        return tuple(
            Problem.unknown(FindingKind.TABLE, offset, f"{reason} {relation.doubt}")
            for relation, offset in self.before.reached
            if relation.doubt
        )

    @property
    def _edited_macros(self) -> frozenset[Excerpt]:
        """The new text of the edited macros that it runs."""
        edited = self._renderer.edited_macros
        return frozenset(edited[each] for each in self.before.macros if each in edited)

    @cached_property
    def _sharing(self) -> tuple[ChangeRenderer, list[Rendering]] | None:
        """If it matters: how it renders where tables of unknown columns have the changed ones."""
        if not self.before.inspected:
            return None
        renderer = self._renderer.assuming_shared_columns()
        renderings = _complete(renderer, self._model)
        is_same = [e.statements for e in renderings] == [e.statements for e in self.before.complete]
        return None if is_same else (renderer, renderings)

    def _is_unaffected(self, proposals: Proposals) -> bool:
        if not self.before.inspected and not self._edited_macros:
            return all(each.outcome.is_clear for each in self.before.statements)
        if self._keeps_results(self._model):
            return True
        if not self._edited_macros and proposals.listings.ignores_what_unions_pass_on():
            return True
        # Code that is fixed already no longer makes sense under the old schema. It is recognised
        # by being the proved repair of itself with the repair taken back.
        for splices in proposals.undoings():
            earlier = _complete(self._renderer, self._edited(splices))
            if earlier and self._holds(self._renderer, earlier, self._model):
                return True
        return False

    def _edited(self, splices: Sequence[Splice]) -> Template:
        return replace(self._model, excerpt=spliced(self._model.excerpt, splices))

    def _accepts(self, candidate: Candidate) -> bool:
        edited = self._edited(candidate.splices)
        if isinstance(candidate, Subquery) and not self._only_prints_the_subquery(edited):
            return False
        return self._keeps_results(edited)

    def _only_prints_the_subquery(self, edited: Template) -> bool:
        """Whether dbt is still given a real relation wherever it was asked about the table."""
        if any(each.name in _LOAD_A_RELATION for each in self.before.macros):
            return False
        for old in self.before.complete:
            new = self._renderer.render_after(edited, old.trail.forced)
            if _questions(new) != _questions(old):
                return False
        return True

    def _keeps_results(self, edited: Template) -> bool:
        if not self._holds(self._renderer, self.before.complete, edited):
            return False
        if self._sharing is None:
            return True
        renderer, renderings = self._sharing
        renderer.edited_macros = self._renderer.edited_macros
        return self._holds(renderer, renderings, edited)

    def _holds(
        self, renderer: ChangeRenderer, before: Sequence[Rendering], edited: Template
    ) -> bool:
        """Whether `edited` under the new schema does what each rendering did under the old."""
        proved: set[tuple[str, str]] = set()
        for old in before:
            new = renderer.render_after(edited, old.trail.forced)
            if not runs_alike(old, new):
                return False
            for pair in zip(map(plain, old.statements), map(plain, new.statements), strict=True):
                if pair not in proved and not self._same_result(*pair):
                    return False
                proved.add(pair)
        return True

    def _same_result(self, old: str, new: str) -> bool:
        if old == new and not self.before.table.occur_in(old):
            return True
        if new.count(CLOSING) > old.count(CLOSING):
            rules = rules_to_try(self._renderer.request.dialect)[0]
            old, new = merged_in_branches(old, rules), merged_in_branches(new, rules)
        elif _is_proved_edit(self.before.outcome(old), old, new):
            return True
        return self._renderer.engine.prove(old, new) is None

    def _patched(self, candidate: Candidate) -> FileResult:
        count = len({tuple(map(plain, each.statements)) for each in self.before.complete})
        method = (
            f"Rendered {'once' if count == 1 else f'in {count} variants'} before and after the "
            "change; with columns resolved to their sources, the SQL is the same."
        )
        assumptions = list(self._assumptions(candidate))
        return FileResult(
            splices=with_aliases(self._model.excerpt, candidate.splices, self._renderer.manifest),
            assurance="checked" if assumptions else "proved",
            method=" ".join([method, *assumptions]),
            broad=candidate.broad,
            reads_table=True,
        )

    def _assumptions(self, candidate: Candidate) -> Iterator[str]:
        if self.before.inspected and not self._renderer.old_columns:
            yield "A macro lists the table's columns, of which only the changed were known."
        if candidate.broad and any(each.lacks_types for each in self.renderings):
            yield "The columns' types are unknown, so the macro's casts were taken to do nothing."
        if any(each.is_sample for each in self.renderings):
            yield "Its conditions were combined in every pair, but not in every way."

    def _obstacles(self) -> Iterator[Problem]:
        before = self.before
        if problems := [(s.text, each) for s in before.statements for each in s.outcome.problems]:
            yield from starmap(before.located, problems)
            return
        for offset in before.inspected:
            yield Problem.breaks(FindingKind.STAR, offset, self._why_listing_breaks())
        reason = "The changed column is used here, and no edit of the template could be proved."
        for each in () if before.inspected else before.statements:
            for splice in each.outcome.splices:
                problem = Problem.breaks(FindingKind.COLUMN, splice.start, reason)
                yield before.located(each.text, problem)

    def _why_listing_breaks(self) -> str:
        if self._renderer.request.additions:
            return TAKES_ALL_COLUMNS
        if self._sharing:
            return (
                f"{_LISTS_COLUMNS} The schemas of all the tables that it lists may let it be fixed."
            )
        if not self._renderer.old_columns:
            return f"{_LISTS_COLUMNS} The table's schema may let it be fixed."
        return _LISTS_COLUMNS


def _complete(renderer: ChangeRenderer, model: Template) -> list[Rendering]:
    return [each for each in renderer.variants(model) if not each.failure]


def runs_alike(old: Rendering, new: Rendering) -> bool:
    """Whether an edit keeps all but the text of the SQL, and makes no run depend on the table."""
    return (
        not new.failure
        and new.config == old.config
        and list(new.trail.conditions.values()) == list(old.trail.conditions.values())
        and len(new.statements) == len(old.statements)
        and new.trail.unknown_macros.keys() <= old.trail.unknown_macros.keys()
        and bool(old.effects.reached or not new.effects.reached)
    )


def _is_proved_edit(outcome: FileResult, old: str, new: str) -> bool:
    """Whether the SQL patcher has proved just this edit."""
    return not outcome.problems and apply_splices(old, outcome.splices) == new


def _questions(rendering: Rendering) -> tuple[int, int]:
    """How often a rendering asked dbt for the table, and for its columns."""
    return len(rendering.effects.reached), len(rendering.effects.inspected)
