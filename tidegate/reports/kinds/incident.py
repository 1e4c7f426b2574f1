"""What an incident run says about itself."""

from typing import Any

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.naming import asset_kind, asset_label
from tidegate.core.prose import Code, Heading, Line, Prose, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import in_utc
from tidegate.incident.model import ControlStep, IncidentRun, Receipt
from tidegate.reports import sections, undo
from tidegate.reports.kinds.presenter import Rows, RunPresenter
from tidegate.runs.plan import Plan

_EXPOSED_SHOWN = 15


class IncidentPresenter(RunPresenter[IncidentRun]):
    """Words an incident run."""

    def heading(self) -> str:
        incident_id = self.run.response.alarm.incident_id
        return f"Incident {incident_id} on {self.run.dataset.table}: undo its effects"

    def subject(self) -> Prose:
        state, dataset = self.run.response, self.run.dataset
        table = sections.asset(self.run, dataset.urn, dataset.table)
        incident = Code(state.alarm.incident_id)
        lines = [self._receipt_line(receipt) for receipt in undo.worst_first(state)]
        due = [(self._intent(step),) for step in state.steps if step.due]
        return (
            Heading("What happened"),
            paragraph("The critical incident ", incident, " on ", table, f"{self._window()}."),
            paragraph(undo.PURPOSE),
            *sections.section("To send", due),
            *sections.section("Receipts", lines, most=len(lines)),
        )

    def rows(self) -> Rows:
        state = self.run.response
        others = [
            asset_label(each.urn, each.name) for each in state.exposed if not each.has_playbook
        ]
        more = ["and more: --json lists them"] if len(others) > _EXPOSED_SHOWN else []
        return [
            ("Incident", [state.alarm.incident_id + self._window()]),
            ("Purpose", [undo.PURPOSE]),
            ("To send", [self._intent(step) for step in state.steps if step.due]),
            ("Receipts", [self._receipt_text(each) for each in undo.worst_first(state)]),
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
                name=undo.request_words(self.run.response, each),
                outcome=outcomes.get(each.status, "inconclusive"),
                detail=undo.outcome_words(each),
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
        return f"{undo.request_words(self.run.response, control)}: POST {control.endpoint}{held}"

    def _receipt_text(self, receipt: Receipt) -> str:
        return f"{undo.request_words(self.run.response, receipt)}: {undo.outcome_words(receipt)}"

    def _receipt_line(self, receipt: Receipt) -> Line:
        urn = receipt.target_urn
        target = sections.asset(
            self.run, urn, undo.target_name(self.run.response, urn) or short_name(urn)
        )
        proof: Line = (" Receipt ", Code(receipt.receipt_id), ".") if receipt.receipt_id else ()
        said = f" ({asset_kind(urn)}): {undo.OUTCOMES[receipt.status]}. {receipt.reason}"
        return ("Undo ", Code(receipt.business_action), " in ", target, said, *proof)
