"""Sums up a proposed change, made directly or in phases."""

from collections.abc import Iterator

from tidegate.change.model import ChangeRun, migration_of
from tidegate.change.rules import blocks_of, is_released
from tidegate.core.changes import Phase
from tidegate.core.wording import count, in_utc, listed, some_of
from tidegate.reports.carrying import why_approval_lapsed
from tidegate.reports.summary.common import MOST_NAMED, Summarizer, command, sentence, wait
from tidegate.reports.summary.evidence import evidence_steps
from tidegate.reports.summary.model import NextStep
from tidegate.reports.summary.phrases import as_wanted
from tidegate.runs.state import State

_WORK: dict[Phase, str] = {
    "pin": "name the columns that select * reads",
    "expand": "add the new columns beside the old",
    "migrate": "move the readers off the old columns",
    "contract": "remove the old columns",
}


class ChangeSummarizer(Summarizer[ChangeRun]):
    """Sums up a change that somebody wants made to a table."""

    def happened(self) -> str:
        run, move = self.run, self.run.intent.move
        who = self.people.name(run.requested_by) if run.requested_by else "Somebody"
        wanted = [as_wanted(each) for each in run.changes[:MOST_NAMED]]
        if rest := run.changes[MOST_NAMED:]:
            wanted.append(f"make {count(len(rest), 'more change')}")
        said = f"{listed(wanted)} in {run.dataset.table}"
        if move:
            said = f"{said}, and to move it" if wanted else f"move {run.dataset.table}"
            said += f" to {move.new_table}"
        return f"{who} asked to {said}."

    def facts(self) -> Iterator[str]:
        run, migration = self.run, migration_of(self.run)
        if migration.is_finished:
            return
        yield self._phase()
        if blocks := blocks_of(run):
            yield " ".join(["It is blocked.", *blocks])
        yield from filter(None, [why_approval_lapsed(run)])
        yield from self.approval_facts()
        yield from self.code_facts()
        if (coverage := run.evidence.coverage) and coverage.revisions:
            now = coverage.readiness
            failed = f", and {now.failed:,} failed" if now.failed else ""
            yield f"Checks that its readers still work: {now} passed{failed}."

    def outcome(self) -> str:
        if self._has_ended_on_blocks():
            return " ".join(
                ["The change is blocked, and nothing was changed.", *blocks_of(self.run)]
            )
        return super().outcome()

    def steps(self) -> Iterator[NextStep]:
        run, migration = self.run, migration_of(self.run)
        if migration.is_finished:
            return
        yield from self._block_steps()
        yield from self.finding_steps()
        yield from self.approval_step(self._to_approve())
        yield from self._notice_steps()
        yield from evidence_steps(self)
        yield from self.merge_steps("" if run.is_ready else "Once the checks have passed")
        yield from self._deploy_steps()

    def steps_after_end(self) -> Iterator[NextStep]:
        run = self.run
        if self._has_ended_on_blocks():
            yield self.retry_step("Mend what blocks the change, and then try it again.")
            yield self._override_step()
            return
        yield from super().steps_after_end()
        if run.direct and (late := run.direct.late_readers):
            what = f"Check {some_of(late, MOST_NAMED)}, which began to read the table meanwhile."
            yield NextStep(who=self.people.requester(), what=what, action="fix")

    def _has_ended_on_blocks(self) -> bool:
        """A rival run or the allow-list can end it first, and no override lifts those."""
        run, blocks = self.run, blocks_of(self.run)
        is_blocked = run.state == State.BLOCKED and bool(run.plan and blocks)
        return is_blocked and run.ending is not None and run.ending.reason.startswith(blocks[0])

    def _phase(self) -> str:
        migration = migration_of(self.run)
        if migration.direct:
            return "The table and its readers change in one pull request."
        pinned = any(each.phase == "pin" and each.proposals for each in migration.finished)
        shown = [e for e in migration.phases if e != "pin" or pinned or migration.phase == "pin"]
        number = shown.index(migration.phase) + 1
        return f"Phase {number} of {len(shown)} ({migration.phase}): {_WORK[migration.phase]}."

    def _to_approve(self) -> str:
        run, migration = self.run, migration_of(self.run)
        if migration.direct:
            return "Read the change, and approve or reject it. A review of the pull request counts."
        said = f"Read the plan to {_WORK[migration.phase]}, and approve or reject it."
        if migration.phase == "contract" and migration.without_usage:
            said += " Usage statistics cannot show them idle, so you vouch that nobody reads them."
        elif run.plan and run.plan.forecast and run.policy.carries_approval:
            said += " That also covers the later phases, if they go as foreseen."
        return said

    def _block_steps(self) -> Iterator[NextStep]:
        if self.run.blocks:
            what = "Mend what blocks the change. The run notices that by itself."
            yield NextStep(who=self.people.requester(), what=what, action="fix")
            yield self._override_step()

    def _override_step(self) -> NextStep:
        run = self.run
        plan = ("--plan", run.plan.digest[:12]) if run.plan else ()
        return NextStep(
            who=self.people.any_approver(),
            what="If the change should go ahead all the same, override the block and say why.",
            action="override",
            arguments={"plan": run.plan.digest} if run.plan else {},
            command=command("override", run.id, *plan, "--reason", "WHY"),
            optional=True,
        )

    def _notice_steps(self) -> Iterator[NextStep]:
        run, migration = self.run, migration_of(self.run)
        if migration.phase != "contract" or migration.released:
            return
        if migration.notice_ends and not migration.notice_passed:
            yield wait(f"The notice to the columns' users ends on {in_utc(migration.notice_ends)}.")
        if migration.reads and migration.reads.verdict == "read":
            yield NextStep(
                who=self.people.requester(),
                what=f"Get the old columns' last users to move. {migration.reads.detail}".strip(),
                action="fix",
                link=self.page(run.dataset.urn),
            )

    def _deploy_steps(self) -> Iterator[NextStep]:
        """What follows the merge. No statement is offered before it is safe to run."""
        run, migration = self.run, migration_of(self.run)
        if not is_released(run):
            if any(each.needs_push for each in run.proposals):
                yield wait("After that, tidegate checks once more and opens the pull request.")
            return
        if migration.deployed:
            return
        who = self.people.table_owners()
        for repo in run.proposals:
            for each in repo.steps:
                about = {"repository": repo.repository}
                text, how = sentence(each.text), each.command.rstrip()
                yield NextStep(who=who, what=text, action="deploy", arguments=about, command=how)
        if migration.statements and run.is_ready:
            what = "Alter the table yourself, since no configured repository builds it."
            yield NextStep(who=who, what=what, action="deploy", command=migration.statements)
        if migration.alters_table and (run.is_ready or not migration.statements):
            tables = migration.direct.unshown if migration.direct else [run.dataset.table]
            is_code = any(each.pull_request and not each.steps for each in run.proposals)
            yield NextStep(
                who=who,
                what=f"{'Deploy the merged code, and let' if is_code else 'Let'} DataHub ingest "
                f"{some_of(tables, MOST_NAMED)}. The run goes on once DataHub shows the change.",
                action="deploy",
                link=self.page(run.dataset.urn),
            )
