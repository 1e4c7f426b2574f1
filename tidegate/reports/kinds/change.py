"""What a change run says about itself."""

from functools import partial
from typing import Any

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.evidence.model import EvidenceReport
from tidegate.change.model import ChangeRun, migration_of
from tidegate.change.rules import is_released
from tidegate.core.changes import Phase
from tidegate.core.prose import Heading, Listing, Prose, folded, paragraph
from tidegate.core.steps import ManualStep, steps_lines
from tidegate.reports import sections
from tidegate.reports.assessment import assessment_prose, precedent_lines, precedent_prose
from tidegate.reports.carrying import (
    PHASE_WORK,
    carried_approvals,
    what_approval_covers,
    why_approval_lapsed,
)
from tidegate.reports.evidence import (
    evidence_checks,
    evidence_prose,
    evidence_rows,
    status_of_evidence,
)
from tidegate.reports.kinds.presenter import PullRequestText, Rows, RunPresenter
from tidegate.reports.names import person
from tidegate.reports.summary.consumers import settled_consumers
from tidegate.runs.plan import Plan

GIVE_EVIDENCE = ManualStep(
    text="Before the merge, test what reads the changed columns, and submit the reports."
)
_IN_PHASES = "The change is made in phases, so that nothing breaks on the way."
_PULL_REQUEST_TEXTS: dict[Phase, tuple[str, str, str]] = {
    "pin": (
        "Pin the columns read from",
        "Name the columns that `select *` reads today, so that adding one alters no output.",
        "the new columns are proposed next.",
    ),
    "expand": (
        "Expand",
        "Add the new columns beside the old ones. Nothing that reads the table has to change yet.",
        "once DataHub shows the new columns, they get the old ones' tags and terms, the old ones "
        "are marked deprecated, and their readers are migrated.",
    ),
    "migrate": (
        "Migrate readers of",
        "Make this code read the new columns under the old names, so that it gives the same "
        "columns, in the same order, with the same rows.",
        "tidegate analyses the code again. The old columns go only when no code reads them.",
    ),
    "contract": (
        "Contract",
        "Remove the old columns. No code is seen to read them, and the notice period is over.",
        "once DataHub shows the old columns gone, the run completes.",
    ),
}


class ChangePresenter(RunPresenter[ChangeRun]):
    """Words a change run."""

    _last_step = (
        "Once the change is deployed, let DataHub ingest the table. "
        "The phase ends when DataHub shows it."
    )

    def heading(self) -> str:
        return f"Proposed change to {self.run.title}"

    def subject(self) -> Prose:
        reason = [paragraph(f"Reason: {self.run.reason}")] if self.run.reason else []
        return (*sections.changes(self.run, "What is proposed"), *reason)

    def rows(self) -> Rows:
        rows: Rows = [("Proposed", self.run.proposed)]
        rows.append(("Reason", [self.run.reason] if self.run.reason else []))
        if migration := self.run.migration:
            overrides = [
                f"{person(self.run, each.message.principal)}: {each.message.comment}"
                for each in migration.overrides
            ]
            reads = migration.reads if migration.phase == "contract" else None
            rows += [
                ("Strategy", [str(migration.choice)] if migration.choice else []),
                ("Risk", [f"{migration.outlook.level}, {migration.outlook.score} of 100"]),
                ("Blocks", list(migration.blocks)),
                ("Overridden", overrides),
                ("Phases", [self._phases()]),
                ("Approval", self._about_approval()),
                *evidence_rows(self.run),
                ("Precedent", precedent_lines(migration.outlook.precedents)),
                ("Usage", [reads.detail] if reads else []),
                (self._ddl_label(), migration.statements.splitlines()),
                ("Steps", steps_lines(self.steps())),
            ]
        return rows

    def pull_request_text(self) -> PullRequestText:
        verb, aim, merging = _PULL_REQUEST_TEXTS[migration_of(self.run).phase]
        closing = "the migration stops here. What was merged before stays."
        return PullRequestText(f"{verb} {self.run.title}", aim, merging, closing)

    def details(self, plan: Plan) -> Prose:
        migration = migration_of(self.run)
        progress: Prose = (Heading("The phases of this change"), paragraph(_IN_PHASES))
        progress += sections.bullets(
            [(f"{phase}: {PHASE_WORK[name]}",) for name, phase in self._marked_phases().items()]
        )
        about: Prose = tuple(map(paragraph, self._about_approval()))
        # What an approver vouches for must be in sight until it is given.
        progress = (
            (*about, *folded(progress)) if not self.run.approval else folded(progress + about)
        )
        # While they are still read, the next steps say so.
        if migration.phase == "contract" and migration.reads and not self._is_still_read():
            progress += (paragraph(migration.reads.detail),)
        if migration.statements:
            lead = f"No configured repository builds the table. {self._ddl_label()}:"
            progress += (paragraph(lead), Listing(migration.statements))
        return (
            *progress,
            *self._evidence_prose(plan),
            *(
                assessment_prose(
                    plan.assessment,
                    name=self._naming(plan),
                    settled=settled_consumers(self.run, plan),
                )
                if plan.assessment
                else ()
            ),
            *precedent_prose(self.run, migration.outlook.precedents),
        )

    def steps(self, repository: str | None = None) -> list[ManualStep]:
        run, migration = self.run, self.run.migration
        if migration is None or migration.is_finished or run.ending:
            return []
        steps = [] if run.is_ready else [GIVE_EVIDENCE]
        if migration.deployed:
            return steps
        for repo in (each for each in run.proposals if repository in (None, each.repository)):
            place = f"In {repo.repository}: " if not repository and run.proposals[1:] else ""
            steps += [each.replace(text=place + each.text) for each in repo.steps]
        if migration.statements:
            steps.append(
                ManualStep(text=f'Alter the table with the DDL under "{self._ddl_label()}".')
            )
        if migration.alters_table:
            steps.append(ManualStep(text=self._last_step))
        return steps

    def grounds(self, plan: Plan) -> list[str]:
        return [*super().grounds(plan), *carried_approvals(self.run)]

    def evidence(self) -> tuple[ValidationCheck, ...]:
        """A run that never published asked nobody for any."""
        return evidence_checks(self.run) if self.run.published else ()

    def sql(self) -> str:
        return self.run.migration.statements if self.run.migration else ""

    def phases_by_pull_request(self) -> dict[str, str]:
        if (migration := self.run.migration) is None:
            return {}
        finished = ((each.phase, each.proposals) for each in migration.finished)
        return {
            each.label: phase
            for phase, repos in (*finished, (migration.phase, self.run.proposals))
            for each in repos
            if each.pull_request
        }

    def status(self) -> dict[str, Any]:
        migration = self.run.migration
        choice = migration and migration.choice
        intent = {
            "strategy": choice.strategy if choice else "staged" if migration else None,
            "why_strategy": choice.why if choice else None,
            "reason": self.run.reason,
        }
        if migration is None:
            return {"phase": None, "risk": None, **intent, **status_of_evidence(self.run)}
        return {
            **intent,
            "phase": migration.phase,
            "phases_finished": [each.phase for each in migration.finished],
            "risk": {"score": migration.outlook.score, "level": migration.outlook.level},
            "forecast": self.run.plan and self.run.plan.forecast,
            "approval_carried_from": self.run.carried_from,
            "approval_not_carried": why_approval_lapsed(self.run),
            "blocks": migration.blocks,
            "statements": migration.statements,
            "steps": self.steps(),
            "notice_ends": migration.notice_ends,
            "reads": migration.reads,
            "overrides": [each.message for each in migration.overrides],
            "precedents": migration.outlook.precedents,
            **status_of_evidence(self.run),
        }

    def _evidence_prose(self, plan: Plan) -> Prose:
        report = EvidenceReport.model_validate(plan.dossier) if plan.dossier else None
        return evidence_prose(report.standings, report.demand, self._naming(plan)) if report else ()

    def _is_still_read(self) -> bool:
        migration = migration_of(self.run)
        is_awaited = not (migration.released or self.run.ending or self.run.stop)
        return is_awaited and migration.reads is not None and migration.reads.verdict == "read"

    def _naming(self, plan: Plan) -> sections.Naming:
        return partial(person, self.run, plan=plan)

    def _about_approval(self) -> list[str]:
        lapsed = filter(None, [why_approval_lapsed(self.run)])
        return [*carried_approvals(self.run), *lapsed, *what_approval_covers(self.run)]

    def _phases(self) -> str:
        return ", ".join(self._marked_phases().values())

    def _marked_phases(self) -> dict[Phase, str]:
        migration = migration_of(self.run)
        marks = {each.phase: "done" for each in migration.finished}
        marks.setdefault(migration.phase, "stopped" if self.run.ending else "now")
        pinned = any(each.phase == "pin" and each.proposals for each in migration.finished)
        return {
            phase: f"{phase} ({marks[phase]})" if phase in marks else phase
            for phase in migration.phases
            if phase != "pin" or pinned or migration.phase == "pin"
        }

    def _ddl_label(self) -> str:
        if not is_released(self.run):
            return "Once approved"
        return "Run now" if self.run.is_ready else "Once ready"
