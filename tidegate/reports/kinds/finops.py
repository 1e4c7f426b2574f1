"""What a finops run says about itself."""

from shlex import quote
from typing import Any

from rich.filesize import decimal

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.prose import Code, Heading, Listing, Prose, paragraph
from tidegate.core.steps import ManualStep, steps_lines
from tidegate.core.wording import in_utc, listed
from tidegate.finops.model import FinOpsRun, retirement_of
from tidegate.finops.rules import is_retired
from tidegate.reports import sections
from tidegate.reports.kinds.presenter import PullRequestText, Rows, RunPresenter
from tidegate.reports.names import people
from tidegate.runs.plan import Plan


class FinOpsPresenter(RunPresenter[FinOpsRun]):
    """Words a finops run."""

    def heading(self) -> str:
        return f"Retire {self.run.dataset.table}"

    def subject(self) -> Prose:
        run = self.run
        table = sections.asset(run, run.dataset.urn, run.dataset.table)
        return (
            Heading("What is proposed"),
            paragraph("Retire ", table, ", provided that nothing uses it."),
            *sections.bullets([(each,) for each in self._reasons()]),
        )

    def rows(self) -> Rows:
        rows: Rows = [("Retire", [self.run.dataset.table])]
        if retirement := self.run.retirement:
            usage = retirement.judgement
            statement = retirement.statement if is_retired(self.run) else None
            rows += [
                ("Why retire", self._reasons() if usage.may_retire else []),
                ("Saving", self._saving()),
                ("Steps", steps_lines(self.steps())),
                ("Used since", list(retirement.later_uses)),
                ("Warning", self._warning()),
                ("To drop it", [statement] if statement else []),
            ]
        return rows

    def pull_request_text(self) -> PullRequestText:
        return PullRequestText(
            title=f"Stop building {self.run.dataset.table}",
            aim="Disable the model, and with it its tests, in every dbt target. Its code stays, "
            "and so does the table.",
            merging="tidegate confirms that the merged code disables the model, checks once more "
            "that the table is unused, and deprecates it in DataHub.",
            closing="the table is not retired.",
        )

    def details(self, plan: Plan) -> Prose:
        notice = () if self.run.ending else self._notice()
        return (*notice, Heading("The data"), *map(paragraph, self._saving()), *self._drop())

    def steps(self, repository: str | None = None) -> list[ManualStep]:
        if self.run.ending or not any(e.latest.offer or e.pull_request for e in self.run.proposals):
            return []
        deploy = "Deploy the merged code, so that the table is no longer built."
        drop = "To free its storage, drop the table yourself later, once it is retired."
        return [ManualStep(text=deploy), ManualStep(text=drop)]

    def sql(self) -> str:
        return (self.run.retirement and self.run.retirement.statement) or ""

    def status(self) -> dict[str, Any]:
        retirement, retired = self.run.retirement, is_retired(self.run)
        since = retirement and retirement.since
        return {
            "gate": retirement and retirement.judgement.model_dump(exclude={"dataset"}),
            "notice_ends": retirement and retirement.notice_ends,
            "retired": None if since == "unknown" else retired,
            "restored": since == "restored",
            "used_since": retirement.later_uses if retirement else (),
            "drop_after": retirement.drop_after if retirement and retired else None,
            "statement": retirement.statement if retirement and retired else None,
        }

    def grounds(self, plan: Plan) -> list[str]:
        usage = retirement_of(self.run).judgement
        return [*usage.reasons, *self._saving()] if usage.may_retire else []

    def evidence(self) -> tuple[ValidationCheck, ...]:
        if self.run.retirement is None:
            return ()
        usage = self.run.retirement.judgement
        check = ValidationCheck(name="unused", outcome="passed", detail=" ".join(usage.reasons))
        if usage.may_retire:
            return (check,)
        is_unknown = usage.verdict == "unknown"
        return (check.replace(outcome="inconclusive" if is_unknown else "failed"),)

    def required_approvers(self, plan: Plan) -> list[str]:
        return ["an owner, or a configured approver"]

    def _reasons(self) -> list[str]:
        """The gate's reasons but for the warning, which stands beside the `drop` statement."""
        if self.run.retirement is None:
            return []
        usage = self.run.retirement.judgement
        return [each for each in usage.reasons if each != usage.rebuild_warning]

    def _warning(self) -> list[str]:
        run, warning = self.run, retirement_of(self.run).judgement.rebuild_warning
        is_called_off = run.ending and not run.shadow and not is_retired(run)
        return [warning] if warning and not is_called_off else []

    def _saving(self) -> list[str]:
        """Where there is no figure, the gate's reasons say why."""
        retirement = retirement_of(self.run)
        usage = retirement.judgement
        if retirement.since == "restored":
            return []
        if usage.monthly_cost is None or not usage.may_retire:
            return []
        currency, compute = retirement.currency, usage.compute_cost or 0
        savings = []
        if usage.size_bytes and (storage := usage.monthly_cost - compute):
            size = decimal(usage.size_bytes)
            savings.append(f"Dropping its {size} saves {storage:,.2f} {currency} a month.")
        if compute:
            savings.append(f"Not building it saves about {compute:,.2f} {currency} a month.")
        return savings

    def _notice(self) -> Prose:
        run, ends = self.run, retirement_of(self.run).notice_ends
        owners = listed(people(run, run.dataset.owners))
        date = in_utc(ends) if ends else "the notice period"
        return (
            Heading("Notice to the owners"),
            paragraph(
                f"To {owners}: " if owners else "DataHub names no owner. To whoever needs it: ",
                "" if run.approval else "once approved, ",
                f"this table is retired after {date}, unless it is used by then. To object: ",
                Code(f"tidegate reject {run.id} --reason WHY"),
            ),
            *self._producer(),
        )

    def _producer(self) -> Prose:
        repos, producer = self.run.proposals, retirement_of(self.run).producer
        if names := [each.repository for each in repos if each.latest.broken]:
            when = "It is retired only once its model is disabled."
            return (paragraph(f"dbt builds it, in {listed(names)}. {when}"),)
        if any(each.pull_request for each in repos):
            return ()
        lead = "No enabled dbt model in a configured repository builds it. Stop whatever does"
        if producer:
            return (paragraph(f"{lead}: DataHub names ", Code(producer.unique_id), "."),)
        return (paragraph(f"{lead}."),)

    def _drop(self) -> Prose:
        run, retirement = self.run, retirement_of(self.run)
        if run.ending and not is_retired(run):
            return (paragraph("The table was not retired. Do not drop it."),)
        when = "Only after this run has completed, and the deprecation's date has passed,"
        undo: Prose = ()
        if is_retired(run) and retirement.drop_after:
            when = f"After {in_utc(retirement.drop_after)},"
            command = Code(f"tidegate finops restore {quote(run.dataset.urn)}")
            undo = (paragraph("To keep the table after all: ", command),)
        lead = f"tidegate never drops data. {when} a person may"
        warning = [paragraph(f"Warning: {each}") for each in self._warning()]
        if retirement.statement is None:
            return (*warning, paragraph(f"{lead} delete it in {run.dataset.platform}."), *undo)
        return (*warning, paragraph(f"{lead} run:"), Listing(retirement.statement), *undo)
