"""What an incident run says about itself."""

from typing import Any

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.prose import Code, Heading, Line, Prose, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import in_utc
from tidegate.incident.model import Control, ControlStep, IncidentRun, Receipt
from tidegate.reports import sections
from tidegate.reports.kinds.presenter import Rows, RunPresenter
from tidegate.runs.plan import Plan

_EXPOSED_SHOWN = 15


class IncidentPresenter(RunPresenter[IncidentRun]):
    """Words an incident run."""

    def heading(self) -> str:
        return f"Incident {self.run.response.alarm.incident_id} on {self.run.dataset.table}"

    def subject(self) -> Prose:
        state, dataset = self.run.response, self.run.dataset
        table = sections.asset(self.run, dataset.urn, dataset.table)
        incident = Code(state.alarm.incident_id)
        lines = [self._receipt_line(receipt) for receipt in state.receipts]
        return (
            Heading("What happened"),
            paragraph("The critical incident ", incident, " on ", table, f"{self._window()}."),
            *sections.section("Receipts", lines, most=len(lines)),
        )

    def rows(self) -> Rows:
        state = self.run.response
        others = [each.name for each in state.exposed if not each.has_playbook]
        more = ["and more: --json lists them"] if len(others) > _EXPOSED_SHOWN else []
        return [
            ("Incident", [state.alarm.incident_id + self._window()]),
            ("To send", [self._intent(step) for step in state.steps if step.due]),
            ("Receipts", [f"{_name(each)}: {_outcome(each)}" for each in state.receipts]),
            ("No playbook", [*others[:_EXPOSED_SHOWN], *more]),
        ]

    def status(self) -> dict[str, Any]:
        state = self.run.response
        return {
            "incident_id": state.alarm.incident_id,
            "window": state.alarm.window,
            "receipts": state.receipts,
            "unsent": [step.control for step in state.steps if step.due],
            "unlisted_controls": state.unlisted_controls,
            "exposed": state.exposed,
        }

    def evidence(self) -> tuple[ValidationCheck, ...]:
        outcomes = {"succeeded": "passed", "failed": "failed"}
        return tuple(
            ValidationCheck(
                name=_name(each),
                outcome=outcomes.get(each.status, "inconclusive"),
                detail=_outcome(each),
            )
            for each in self.run.response.receipts
        )

    def required_approvers(self, plan: Plan) -> list[str]:
        controls = (step.control for step in self.run.response.steps if step.control.granted)
        needed = any(self.run.needs_approval(control) for control in controls)
        return ["an owner here or downstream, or a configured approver"] if needed else []

    def _window(self) -> str:
        ends = [
            f"{end} {in_utc(moment)}" for end, moment in self.run.response.alarm.window if moment
        ]
        return f", with bad data {' '.join(ends)}" if ends else ""

    def _intent(self, step: ControlStep) -> str:
        control = step.control
        held = ", once approved" if self.run.is_held(control) else ""
        return f"{_name(control)}: POST {control.endpoint}{held}"

    def _receipt_line(self, receipt: Receipt) -> Line:
        target = sections.asset(self.run, receipt.target_urn, short_name(receipt.target_urn))
        proof: Line = (" Receipt ", Code(receipt.receipt_id), ".") if receipt.receipt_id else ()
        said = f": {receipt.status}. {receipt.reason}"
        return (target, " ", Code(receipt.business_action), said, *proof)


def _name(of: Control | Receipt) -> str:
    return f"{short_name(of.target_urn)} {of.business_action}".strip()


def _outcome(receipt: Receipt) -> str:
    proof = f" Receipt {receipt.receipt_id}." if receipt.receipt_id else ""
    return f"{receipt.status}. {receipt.reason}{proof}"
