"""Sums up a drift run, for one table or for a burst of them."""

from collections.abc import Iterator, Sequence
from shlex import split

from tidegate.core.changes import Ambiguity, Rename, Supersede, as_flags
from tidegate.core.wording import count, listed, one_line, some_of
from tidegate.drift.burst import BurstRun, by_table
from tidegate.drift.questions import why_undecided
from tidegate.drift.rules import DriftRun, unshown_in_words
from tidegate.reports.choices import offers
from tidegate.reports.summary.common import MOST_NAMED, Summarizer, command, wait
from tidegate.reports.summary.model import NextStep
from tidegate.reports.summary.people import People
from tidegate.reports.summary.phrases import as_done
from tidegate.runs.endings import off_the_allowlist
from tidegate.runs.state import State

_MOST_FLAGS = 20


class DriftSummarizer(Summarizer[DriftRun]):
    """Sums up the repair of code after its table has changed."""

    def happened(self) -> str:
        run = self.run
        if isinstance(run, BurstRun):
            names = some_of([each.dataset.table for each in run.tables], MOST_NAMED)
            said = f"{count(len(run.tables), 'table')} changed together: {names}."
        else:
            said = " ".join(_what_changed(run))
        if guessed := [*_guesses(run)]:
            guess = "are guesses" if guessed[1:] else "is a guess"
            what = some_of(guessed, MOST_NAMED)
            said += f" {what[0].upper()}{what[1:]} {guess} of tidegate's."
        return said

    def facts(self) -> Iterator[str]:
        run = self.run
        yield from self._doubts()
        if run.unshown:
            yield f"DataHub does not show {unshown_in_words(run)} yet."
        on_offer = (each for each in run.proposals if each.is_open or each.needs_push)
        if files := sum(each.latest.files_to_patch for each in on_offer):
            yield f"A repair of {count(files, 'file')} is ready."
        yield from self.code_facts()
        yield from self.approval_facts()

    def outcome(self) -> str:
        if self.run.state == State.BLOCKED and self.run.ambiguities:
            reasons = filter(None, map(why_undecided, self.run.ambiguities[:MOST_NAMED]))
            said = [*self._doubts(), *reasons, "Nothing is repaired until somebody says."]
            barred = off_the_allowlist(self.run)  # a choice alone would only be blocked again
            return " ".join([*said, barred.reason] if barred else said)
        return super().outcome()

    def steps(self) -> Iterator[NextStep]:
        run = self.run
        yield from self._rename_steps()
        yield from self._drop_steps()
        yield from self.approval_step("Read the repair, and approve or reject it.")
        yield from self.merge_steps("Once the table has changed" if run.unshown else "")
        yield from self.finding_steps()
        if run.unshown and run.published:
            yield wait(f"The run goes on once DataHub shows {unshown_in_words(run)}.")
            yield self.cancel_step("If that change will not be made, cancel the run.")

    def steps_after_end(self) -> Iterator[NextStep]:
        if self.run.ambiguities:
            yield from self._rename_steps()
        elif not self.run.joined:
            yield from super().steps_after_end()

    def _doubts(self) -> Iterator[str]:
        if gone := [each.column for table in by_table(self.run) for each in table.ambiguities]:
            yield f"It is not certain what became of {some_of(gone, MOST_NAMED)}."

    def _rename_steps(self) -> Iterator[NextStep]:
        for table in by_table(self.run):
            if table.ambiguities:
                yield self._rename_step(table, table.ambiguities)
            if table.place and table.place.candidates and not table.move:
                name, candidates = table.dataset.table, " or ".join(table.place.candidates)
                yield NextStep(
                    who=People(table, self.plan).table_owners(),
                    what=f"If {name} became {candidates}, say so, and its readers are repaired.",
                    action="choose",
                    arguments={"dataset": table.dataset.urn, "between": "tables"},
                    command=command("drift", name, *split(table.place.choices[0])),
                    optional=True,
                )

    def _rename_step(self, table: DriftRun, doubts: Sequence[Ambiguity]) -> NextStep:
        prefix = "" if table is self.run else f"{table.dataset.table}."
        questions = [
            f"whether {prefix}{e.column} was renamed to {' or '.join(e.candidates)}, or dropped"
            for e in doubts[:MOST_NAMED]
        ]
        if rest := doubts[MOST_NAMED:]:
            questions.append(f"what became of {count(len(rest), 'more column')}")
        return NextStep(
            who=People(table, self.plan).table_owners(),
            what=f"Say {'; and '.join(questions)}.",
            action="choose",
            arguments={"dataset": table.dataset.urn, "between": "renames"},
            command=_statement(table, doubts),
        )

    def _drop_steps(self) -> Iterator[NextStep]:
        offered = offers(self.run)
        undecided = {e.column for e in offered} - {e.column for e in offered if e.is_chosen}
        for column in sorted(undecided):
            ways = [each for each in offered if each.column == column and each.command]
            removal = "remove it downstream, or " if ways[0].way == "remove" else ""
            yield NextStep(
                who=self.people.any_approver(),
                what=f"Choose what becomes of {column}: {removal}fill it with NULL or a value.",
                action="choose",
                arguments={"column": column, "between": "repairs"},
                command=ways[0].command or "",
            )


def _guesses(run: DriftRun) -> Iterator[str]:
    """Name each change that was inferred, so that the stated ones are not doubted too."""
    for table in run.tables if isinstance(run, BurstRun) else (run,):
        if table.place and table.place.inferred_because:
            yield "the move" if table is run else f"the move of {table.dataset.table}"
    for each in run.changes:
        if isinstance(each, Rename | Supersede) and each.inferred_because:
            yield f"the {'rename' if isinstance(each, Rename) else 'replacement'} of {each.column}"


def _what_changed(run: DriftRun) -> Iterator[str]:
    table, place = run.dataset.table, run.place
    if run.move:
        verb = "has moved" if place and place.new_urn else "is to move"
        yield f"The table {table} {verb} to {run.move.new_table}."
    elif run.is_away:
        yield f"The table {table} is gone."
    told = [*map(as_done, run.changes), *(f"{each.column} is gone" for each in run.ambiguities)]
    if told:
        more = [count(len(told) - MOST_NAMED, "more change")] if told[MOST_NAMED:] else []
        lead = "Somebody says that in" if run.progress and run.progress.unshown else "In"
        yield f"{lead} {table}, {listed([*told[:MOST_NAMED], *more])}."
    elif not run.is_away:
        yield f"The table {table} changed{', and is back as it was' if run.progress else ''}."


def _statement(run: DriftRun, doubts: Sequence[Ambiguity]) -> str:
    """The command with the likeliest answers, and the others as comments."""
    # A run that has ended hands nothing on, so the next must be told of every change.
    known = [*filter(None, [run.move]), *run.changes] if run.ending else []
    if len(known) + len(doubts) > _MOST_FLAGS:
        return command("show", run.id, "--json") + "\n# `choices` and `changes` have the flags."
    flags = split(" ".join([as_flags(known), *(each.choices[0] for each in doubts)]))
    others = (one_line(f"# Or, for {e.column}: {' or '.join(e.choices[1:])}") for e in doubts)
    return "\n".join([command("drift", run.dataset.table, *flags), *others])
