"""The facts and the next steps that all kinds of run share."""

from collections.abc import Iterator
from dataclasses import dataclass
from shlex import join
from typing import Generic

from tidegate.catalog.naming import asset_label
from tidegate.change.evidence.model import EvidenceReport
from tidegate.core.urns import page_url
from tidegate.core.wording import count, listed, some_of
from tidegate.reports.names import asset_name
from tidegate.reports.plain import plainly
from tidegate.reports.summary.model import NextStep
from tidegate.reports.summary.people import NOBODY, People, maintainer
from tidegate.runs.approval_baseline import why_asking_again
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import RunT, State

MOST_NAMED = 3


def command(*words: str) -> str:
    """Write a tidegate command line, quoted for a shell."""
    return join(["tidegate", *words])


def sentence(text: str) -> str:
    """End text with a full stop, unless it has one."""
    text = text.strip()
    return text if text.endswith((".", "…", "?", "!")) else f"{text}."


def wait(what: str) -> NextStep:
    """Make the step for something that happens by itself."""
    return NextStep(who=NOBODY, what=what, action="wait")


@dataclass(frozen=True)
class Summarizer(Generic[RunT]):
    """Sums up a run. Each kind's subclass adds what only that kind knows."""

    run: RunT
    plan: Plan | None = None
    evidence: EvidenceReport | None = None
    test_commands: tuple[str, ...] = ()

    @property
    def people(self) -> People:
        return People(self.run, self.plan)

    def happened(self) -> str:
        """Why there is a run."""
        return sentence(self.run.title)

    def facts(self) -> Iterator[str]:
        """What is true of an open run that has a plan."""
        if awaited := self.run.waiting_for:
            yield f"Waiting for {plainly(listed(awaited))}."

    def outcome(self) -> str:
        """What is true of a run that has ended."""
        return plainly(self.run.ending.reason) if self.run.ending else "The run has ended."

    def steps(self) -> Iterator[NextStep]:
        """What an open run that has a plan waits for, in order."""
        return iter(())

    def steps_after_end(self) -> Iterator[NextStep]:
        """What an ended run leaves to people."""
        run = self.run
        if run.state.is_done and not run.shadow:
            yield from self.finding_steps()
        elif run.state in (State.BLOCKED, State.FAILED):
            yield self.retry_step("Mend what stopped the run, and then try it again.")
        elif not (run.state.is_done or (run.ending and run.ending.repaired)):
            yield self.retry_step("If this is still wanted, try it again.", optional=True)

    def approval_facts(self) -> Iterator[str]:
        """Who has approved the plan."""
        run = self.run
        names = listed([self.people.name(each.message.principal) for each in run.approvals])
        if why := why_asking_again(run):
            yield f"The facts changed after the last approval, so it no longer counts. {why}"
        if run.approval and run.carried_from:
            yield f"The approval that {names} gave to the {run.carried_from} phase covers this one."
        elif run.approval and run.approval.action == "override":
            yield f"{self.people.name(run.approval.message.principal)} overrode the approvals."
        elif run.approval:
            yield f"Approved by {names or self.people.name(run.approval.message.principal)}."
        elif names:
            yield f"Approved by {names} so far, which is not yet enough."
        elif run.awaits_approval and not why:
            yield "The plan needs approval."

    def code_facts(self) -> Iterator[str]:
        """Where the pull requests and the findings stand."""
        repos, plan = self.run.proposals, self.run.plan
        by_state = {
            "open": [each.label for each in repos if each.is_open],
            "merged": [each.label for each in repos if each.is_merged],
            "closed without a merge": [each.label for each in repos if each.is_closed],
        }
        for state, labels in by_state.items():
            if labels:
                subject = "pull requests {} are" if labels[1:] else "pull request {} is"
                yield f"The {subject.format(some_of(labels, MOST_NAMED))} {state}."
        if changed := [each.label for each in repos if each.may_differ]:
            yield f"Somebody has changed {some_of(changed, MOST_NAMED)}."
        if plan and (left := plan.open_findings):
            yield f"{count(left, 'place')} must be fixed or checked by hand."

    def approval_step(self, what: str) -> Iterator[NextStep]:
        """Ask for the approval, if it is awaited."""
        run = self.run
        if run.plan and run.awaits_approval:
            yield NextStep(
                who=self.people.lacking_approvers(),
                what=what,
                action="approve",
                arguments={"plan": run.plan.digest},
                command=command("approve", run.id, "--plan", run.plan.digest[:12]),
            )

    def merge_steps(self, once: str = "") -> Iterator[NextStep]:
        """Ask for each open pull request to be merged. `once` says what should come first."""
        once = once or ("Once it is approved" if self.run.awaits_approval else "")
        for repo in self.run.proposals:
            if not (repo.is_open and repo.pull_request):
                continue
            if repo.superseded:
                yield wait(f"{repo.latest.base} no longer needs {repo.label}, which will close.")
                continue
            what = f"{once}, review and merge" if once else "Review and merge"
            yield NextStep(
                who=maintainer(repo.repository),
                what=f"{what} {repo.label}.{_caveats(repo)}",
                action="merge",
                arguments={"repository": repo.repository},
                link=repo.pull_request.url,
            )

    def finding_steps(self) -> Iterator[NextStep]:
        """Give each open finding a step. Without the plan, only the first ones are known."""
        run = self.run
        if run.plan is None:
            return
        findings = self.plan.findings if self.plan else run.plan.first_findings
        yield from map(self._finding_step, findings)
        if (rest := run.plan.open_findings - len(findings)) > 0:
            yield NextStep(
                who=self.people.table_owners(),
                what=f"See to {count(rest, 'more place' if findings else 'place')} in the plan.",
                action="fix",
                command=command("show", run.id),
            )

    def retry_step(self, what: str, *, optional: bool = False, who: str = "") -> NextStep:
        """Offer to plan afresh, or to start the next attempt."""
        return NextStep(
            who=who or self.people.requester(),
            what=what,
            action="retry",
            command=command("retry", self.run.id),
            optional=optional,
        )

    def cancel_step(self, what: str, who: str = "") -> NextStep:
        """Offer to give the run up."""
        return NextStep(
            who=who or self.people.requester(),
            what=what,
            action="cancel",
            command=command("cancel", self.run.id),
            optional=True,
        )

    def name(self, urn: str) -> str:
        """What something downstream is called."""
        return asset_name(self.plan, urn)

    def page(self, urn: str) -> str | None:
        """An asset's page in DataHub, if its address is configured."""
        ui = self.run.policy.datahub_ui
        return page_url(ui, urn) if ui else None

    def owners_of(self, urn: str) -> str:
        """Name the owners of something downstream."""
        consumers = self.plan.impact.consumers if self.plan else ()
        owners = (o for each in consumers if urn in (each.urn, *each.siblings) for o in each.owners)
        return self.people.any_of(owners) or f"Whoever looks after {self.name(urn)}"

    def _finding_step(self, finding: RunFinding) -> NextStep:
        run, about = self.run, {"finding": finding.id}
        if finding.repository:
            who, about["repository"] = maintainer(finding.repository), finding.repository
            where = f"{finding.path}, line {finding.line}" if finding.path else "the code"
            task = f"Fix {where}"
        elif finding.urn:
            who = self.owners_of(finding.urn)
            task = f"Check and update {asset_label(finding.urn, self.name(finding.urn))}"
        else:
            who, task = self.people.table_owners(), "Find out what else reads the table"
        step = NextStep(
            who=who,
            what=f"{task}. {sentence(finding.reason)}",
            action="fix",
            arguments=about,
            link=self.page(finding.urn) if finding.urn else None,
        )
        if run.ending or run.plan is None:
            return step
        # Only a fix in a repository can be seen from here.
        way = ", or waive it if it is fine" if finding.repository else ", and then waive this"
        flags = ("--plan", run.plan.digest[:12], "--reason", "WHY")
        return step.replace(
            what=f"{task}{way}. {sentence(finding.reason)}",
            action="waive",
            arguments=about | {"plan": run.plan.digest},
            command=command("waive", run.id, finding.id, *flags),
        )


def _caveats(repo: RepoChange) -> str:
    said = []
    if repo.retargeted_to:
        said.append(f"First point it back at {repo.latest.base}, from {repo.retargeted_to}.")
    if repo.may_differ:
        said.append(
            "Somebody else has committed to it, so read their changes, which are not checked."
        )
    return "".join(f" {each}" for each in said)
