"""A drift run: what it waits for, and whether it has anything to publish."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.model import Drift, SchemaVersion
from tidegate.core.changes import Ambiguity, Change, Move, Rename
from tidegate.core.place import Place
from tidegate.core.value import digest_of
from tidegate.core.wording import count
from tidegate.drift.choices import digest_of_choices, in_force, with_choice
from tidegate.drift.questions import how_to_settle
from tidegate.runs import endings
from tidegate.runs.choices import Choice
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.plan import Observation, SchemaProgress, UnfinishedRun
from tidegate.runs.state import ChangesView, Ending, Run, RunHeader, RunT, State

REVERTED = Ending(
    state=State.CANCELLED,
    reason="The change was reverted: DataHub shows the table as it was before.",
    repaired=True,
)
_MOST_NAMED = 3


class PlaceView(RunHeader):
    """A run's header, and where its table is."""

    place: Place | None = None
    """None while the table has never left its name."""

    @property
    def move(self) -> Move | None:
        """The table's new name, stated or inferred."""
        return self.place.move if self.place else None

    @property
    def is_away(self) -> bool:
        """Whether the table has moved or gone."""
        return self.place is not None and self.place.is_away


class SchemaView(ChangesView, PlaceView):
    """A run's changes, and what a drift run knows of the table's schema."""

    survey: str | None = None
    progress: SchemaProgress | None = None
    """None until the schema is first read."""
    told: tuple[Drift, ...] = ()
    """What people have stated since the schema was last read."""


class DriftRun(Run, SchemaView):
    """A run that repairs the readers of columns which have already changed.

    Its `changes` are those from its origin to today's schema, whatever its key says.
    """

    analyzed_for: str | None = None
    """The `progress.target` with which the repositories were last analyzed."""
    joined: str | None = None
    """The table's open run, to which this one handed its request."""
    set_aside_by: str | None = Field(default=None, exclude_if=lambda burst: burst is None)
    """The burst that gave the table this run of its own."""
    answered: tuple[str, ...] = Field(default=(), exclude_if=lambda runs: not runs)
    """The earlier runs whose questions this one has closed."""
    misled_by: tuple[Rename, ...] = ()
    """Stated renames that were merged, and whose new names then went to other columns."""
    misled_to: tuple[str, ...] = ()
    """Other tables, which merged edits took for this one."""
    choices: tuple[Choice, ...] = Field(default=(), exclude_if=lambda choices: not choices)
    """The last that people made for each dropped column."""

    @property
    def chosen(self) -> tuple[Choice, ...]:
        """The choices for the columns that are still dropped."""
        return in_force(self.choices, self.changes)

    def with_judged(self, verdict: JudgedMessage) -> Self:
        """Keep a judged message, and the choice in it."""
        run = super().with_judged(verdict)
        if verdict.action == "choose" and verdict.accepted:
            return run.replace(choices=with_choice(run, run.choices, verdict))
        return run

    @property
    def unshown(self) -> tuple[Change | Move, ...]:
        """The stated changes that DataHub does not show yet. Until it does, nothing is repaired."""
        move = [self.place.unshown] if self.place and self.place.unshown else []
        return (*move, *(self.progress.unshown if self.progress else ()))

    @property
    def moved_urns(self) -> tuple[str, ...]:
        """The datasets whose deletion the run is about. Their owners still count."""
        return self.dataset.urns if self.place else ()

    @property
    def readers_must_move(self) -> bool:
        """Whether consumers outside the repositories have something to do."""
        return self.is_away or super().readers_must_move

    @property
    def title(self) -> str:
        """The table and what the run is about, in one line."""
        if self.is_away:
            others = len(self.changes) + len(self.ambiguities)
            more = f", with {count(others, 'changed column')}" if others else ""
            return f"{self.dataset.table}: {self.place}{more}"
        if self.progress and not (self.changes or self.ambiguities):
            return f"{self.dataset.table}: a change was reverted"
        return super().title

    @property
    def is_unanalyzed(self) -> bool:
        """Whether the edits are for an earlier schema. They stay so while a rename is in doubt."""
        target = self.progress and self.progress.target
        chosen = digest_of_choices(self.chosen)
        is_for_other_choices = any(
            (basis.choices if (basis := each.latest.basis) else "") != chosen
            for each in self.proposals
        )
        return (target != self.analyzed_for or is_for_other_choices) and not self.ambiguities

    @property
    def origin(self) -> int:
        """The first version of the schema that the run repairs for."""
        return self.progress.origin if self.progress else self.key.version

    @property
    def settles(self) -> tuple[UnfinishedRun, ...]:
        """The earlier runs whose incidents and tickets this one's ending closes."""
        is_repaired = self.ending is not None and self.ending.repaired
        return self.progress.unfinished if self.progress and is_repaired else ()

    @property
    def last_schema_version(self) -> int:
        """The latest version read. A done run that left breakage bars no run for a later one."""
        if self.progress is None:
            return self.key.version
        if self.ending and self.ending.state.is_done and not self.ending.repaired:
            return min(self.key.version, self.progress.version)
        return self.progress.version

    @property
    def plan_inputs(self) -> tuple[object, ...]:
        """The parts of the state whose change makes the plan out of date."""
        return (*super().plan_inputs, self.place, self.changes, self.ambiguities)

    @property
    def schema_issues(self) -> list[str]:
        """What is unsettled about the schema, and so keeps the run from claiming a repair."""
        return _schema_issues(self)

    def has_caught_up_with(self, version: int) -> bool:
        """Whether the run has planned for this version of the schema, and goes on."""
        is_waiting = self.state == State.WAITING and self.stop is None
        return is_waiting and self.progress is not None and self.progress.version >= version

    def approval_terms(self, edits: object) -> list[object]:
        """What an approval agrees to: the edits, and that no column's fate is in doubt."""
        where = self.place.terms[:1] if self.place else []
        return [*super().approval_terms(edits), *where, *sorted(e.column for e in self.ambiguities)]

    def _awaited(self) -> list[str]:
        if endings.all_declined(self):
            return []
        doubts = [f"a person to settle {_doubts(self)}"] if self.ambiguities else []
        awaited = [*doubts, *self._awaited_approval(), *endings.merges_and_findings(self)]
        if self.unshown and self.published:
            remedy = "if that is a mistake, state the change again, or cancel the run"
            awaited.append(f"DataHub to show {unshown_in_words(self)} ({remedy})")
        return awaited

    def _awaited_approval(self) -> list[str]:
        offered = any(each.is_open for each in self.proposals) or endings.has_merged(self)
        return ["approval"] if offered and self.approval is None else []


def choices_of(run: Run) -> tuple[Choice, ...]:
    """The choices that count for a run. Only a drift run has any."""
    return run.chosen if isinstance(run, DriftRun) else ()


def schema_digest(versions: Sequence[SchemaVersion]) -> str:
    """Digest the latest version, to tell later whether DataHub shows another."""
    return digest_of(versions[-1:])[:16]


def needs_people(run: Run) -> bool:
    """Whether the plan holds anything to merge or to fix, or some code could not be read."""
    findings = run.plan.open_findings if run.plan else 0
    offers = any(each.latest.offer for each in run.proposals)
    return findings > 0 or offers or bool(endings.unread_repositories(run))


def is_moot(run: DriftRun) -> bool:
    """Whether the columns are as they were, and no code has followed them in between."""
    is_back = run.progress is not None and not (run.changes or run.ambiguities or run.unshown)
    is_broken = any(each.latest.broken for each in run.proposals)
    return is_back and not (
        run.is_away or is_broken or endings.has_merged(run) or endings.unread_repositories(run)
    )


def unshown_in_words(run: DriftRun) -> str:
    """Name the first of the stated changes that DataHub does not show yet, and count the rest."""
    more = len(run.unshown) - 1
    return f"{run.unshown[0]}" + (f" and {count(more, 'other change')}" if more else "")


def with_observation(run: DriftRun, seen: Observation, *, heard: int) -> DriftRun:
    """Take in what was read of the table, which accounts for the first `heard` statements."""
    run = run.replace(dataset=seen.dataset, survey=seen.survey, may_write=seen.may_write)
    if seen.reading:
        run = run.replace(**dict(seen.reading), told=run.told[heard:])
    return with_confirmations(run, seen.confirmations) if seen.confirmations else run


def with_analysis_noted(run: DriftRun) -> DriftRun:
    """Note that the edits have been worked out for the schema as it was last read."""
    return run.replace(analyzed_for=run.progress.target if run.progress else None)


def with_mistakes_noted(before: DriftRun, run: DriftRun) -> DriftRun:
    """Note what was merged for the wrong column. It reads a name that exists, so looks sound."""
    foretold = {each.new_name for each in before.unshown if isinstance(each, Rename)}
    sources = {each.new_name: each.column for each in run.changes if isinstance(each, Rename)}
    wrong = [
        each
        for each in before.changes
        if isinstance(each, Rename) and each.new_name in foretold
        if sources.get(each.new_name, each.column) != each.column
    ]
    if not endings.has_merged(run):
        return run
    mistaken = run.place.mistaken if run.place else ()
    tables = [each for each in mistaken if before.move and each == before.move.new_table]
    return run.replace(misled_by=(*run.misled_by, *wrong), misled_to=(*run.misled_to, *tables))


def confirmed_move(run: DriftRun) -> Move | None:
    """The move of a run that is done, if a person stated it or merged edits for it."""
    is_done = run.ending is not None and run.ending.state.is_done
    is_stated = run.place is not None and run.place.is_stated
    is_merged = any(each.is_merged for each in run.proposals) and not run.is_unanalyzed
    return run.move if is_done and (is_stated or is_merged) else None


def with_confirmations(run: RunT, checks: Mapping[str, ValidationCheck]) -> RunT:
    """Apply the checks of values. A person decides an inferred rename that they contradict."""
    changes: list[Change] = []
    doubts = []
    for change in run.changes:
        check = checks.get(change.column)
        if check is None or not isinstance(change, Rename):
            changes.append(change)
        elif check.outcome == "failed":
            doubt = Ambiguity(column=change.column, candidates=(change.new_name,))
            doubts.append(doubt.replace(objection=check.detail))
        else:
            guess = (change.inferred_because or "").rstrip(".")
            because = f"{guess}. Measured: {check.detail}"
            changes.append(change.replace(inferred_because=because, comparison=check.outcome))
    return run.replace(changes=tuple(changes), ambiguities=(*run.ambiguities, *doubts))


def blocked_before_planning(run: Run) -> Ending | None:
    """End the run if a rename is ambiguous, or the dataset is off the allow-list."""
    if run.ambiguities:
        move = [run.move] if isinstance(run, DriftRun) and run.move else []
        reason = how_to_settle(run.ambiguities, (*move, *run.changes))
        return Ending(state=State.BLOCKED, reason=reason)
    return endings.off_the_allowlist(run)


def _schema_issues(run: DriftRun) -> list[str]:
    issues = [f"Nobody settled {_doubts(run)}."] if run.ambiguities else []
    if run.unshown:
        issues.append(f"DataHub does not show {unshown_in_words(run)}, so the code may not fit.")
    issues += [
        f"Edits were merged for {each}, but {each.new_name} is another column: take them back."
        for each in run.misled_by[:_MOST_NAMED]
    ]
    issues += [
        f"Edits were merged that read {each}, which is another table: correct them."
        for each in run.misled_to
        if not (run.move and run.move.new_table == each)
    ]
    return issues


def _doubts(run: Run) -> str:
    first, more = run.ambiguities[0], len(run.ambiguities) - 1
    others = f" and {count(more, 'other column')}" if more else ""
    command = f"tidegate drift {run.dataset.table} {' or '.join(first.choices)}"
    return f"what became of {first.column}{others} ({command})"
