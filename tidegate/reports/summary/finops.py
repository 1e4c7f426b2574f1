"""Sums up the retirement of a table."""

from collections.abc import Iterator

from tidegate.core.wording import in_utc
from tidegate.finops.model import FinOpsRun, retirement_of
from tidegate.finops.rules import is_retired
from tidegate.reports.summary.common import Summarizer, wait
from tidegate.reports.summary.model import NextStep
from tidegate.reports.summary.people import maintainer
from tidegate.runs.state import State


class FinOpsSummarizer(Summarizer[FinOpsRun]):
    """Sums up a run that retires a table which nobody uses."""

    def happened(self) -> str:
        run = self.run
        who = self.people.name(run.requested_by) if run.requested_by else "Somebody"
        return f"{who} asked to retire the table {run.dataset.table}, if nothing uses it."

    def facts(self) -> Iterator[str]:
        yield "No use of the table was found. It is not retired yet."
        yield from self.approval_facts()
        yield from self.code_facts()

    def steps(self) -> Iterator[NextStep]:
        run, retirement = self.run, retirement_of(self.run)
        yield from self.approval_step(
            "Approve the retirement, or reject it if the table is needed."
        )
        if not retirement.notice_passed:
            ends = f" on {in_utc(retirement.notice_ends)}" if retirement.notice_ends else ""
            yield wait(f"The notice period, in which anybody who needs it can object, ends{ends}.")
        yield from self.merge_steps()
        yield from self.finding_steps()
        for repo in run.builders:
            if repo.needs_push:
                yield wait("Then tidegate opens a pull request that stops building the table.")
            else:
                yield NextStep(
                    who=maintainer(repo.repository),
                    what=f"Disable the model that builds {run.dataset.table}.",
                    action="fix",
                    arguments={"repository": repo.repository},
                )

    def steps_after_end(self) -> Iterator[NextStep]:
        run, retirement = self.run, self.run.retirement
        owners = self.people.table_owners()
        if not (retirement and is_retired(run)):
            if run.state == State.BLOCKED:
                yield self.retry_step("If that no longer holds, try again.", optional=True)
            elif not run.state.is_done:
                yield from super().steps_after_end()
        elif retirement.later_uses:
            what = "The table has been used since it was retired. Do not drop it: ask its users."
            yield NextStep(who=owners, what=what, action="fix", link=self.page(run.dataset.urn))
        elif retirement.since is None and retirement.drop_after:
            warning = retirement.judgement.rebuild_warning
            yield NextStep(
                who=owners,
                what=f"After {in_utc(retirement.drop_after)}, drop the table to free its storage. "
                f"tidegate never drops data.{f' {warning}' if warning else ''}",
                action="deploy",
                command=retirement.statement or "",
                optional=True,
            )
