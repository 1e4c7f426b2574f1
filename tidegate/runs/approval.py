"""Judging approvals, rejections and waivers, and admitting evidence."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import ValidationError

from tidegate.catalog.impact.model import RequiredApproval
from tidegate.change.evidence import gate
from tidegate.core.urns import short_name, user_urn
from tidegate.core.value import digest_of
from tidegate.runs.messages import (
    MAX_COMMENT_LENGTH,
    Action,
    Authorization,
    JudgedMessage,
    Message,
    Waiver,
)
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.state import Ending, Run, State

VERDICTS_KEPT = 20
SHORTEST_DIGEST = 8
OWN_REQUEST = "Whoever asked for a change cannot also agree to it. Ask another approver."
_LONGEST_FIELD = 600
_MISSING_NAMED = 10


def read_message(sent: Sequence[object]) -> Message:
    """A signal's arguments as a message, cut to a size that state and history can carry.

    What cannot be read names nobody, and is refused for that. Whoever can signal can write any
    field, so the principal is a claim until the worker finds a voucher for the message.
    """
    try:
        message = Message.model_validate(sent[0]) if len(sent) == 1 else Message()
    except ValidationError:
        message = Message()
    name = message.principal.strip()
    message = message.replace(principal=name and user_urn(name), claimed=True, via="")
    fields = ("id", "principal", "plan_digest", "finding", "command", "submission")
    cut = {field: getattr(message, field)[:_LONGEST_FIELD] for field in fields}
    return message.replace(**cut, comment=message.comment[:MAX_COMMENT_LENGTH])


def voucher_digest(run_id: str, action: Action, message: Message) -> str:
    """What the store vouches for: this very message, to this run, as the run will read it."""
    return digest_of([run_id, action, read_message([message])])


def verdict_on(run: Run, message: Message) -> JudgedMessage | None:
    verdicts = (*run.verdicts, *(run.migration.docket.verdicts if run.migration else ()))
    return next((each for each in verdicts if each.message.id == message.id), None)


def already_judged(run: Run, message: Message) -> bool:
    return bool(message.id) and verdict_on(run, message) is not None


def judge(
    run: Run, action: Action, message: Message, standing: Authorization, now: datetime
) -> tuple[Run, JudgedMessage]:
    if standing.via:
        message = message.replace(claimed=False, via=standing.via)
    refusal = _refusal(run, action, message, standing)
    verdict = JudgedMessage(action=action, message=message, at=now, refusal=refusal)
    if action == "evidence" and run.migration:
        kept = (*run.migration.docket.verdicts, verdict)[-VERDICTS_KEPT:]
        run = gate.with_docket(run, verdicts=kept)
    else:
        run = run.replace(verdicts=(*run.verdicts, verdict)[-VERDICTS_KEPT:])
    if refusal:
        return run, verdict
    match action:
        case "approve":
            run = _approved(run, verdict, standing.still_needed)
            if message.command:
                run = gate.with_unlocked(run, verdict)
        case "evidence":
            run = gate.with_docket(run, pending=(*gate.pending(run), verdict))
        case "override":
            run = _overridden(run, verdict)
        case "reject":
            why = f": {message.comment.rstrip('.')}" if message.comment else ""
            reason = f"Rejected by {short_name(message.principal)}{why}."
            run = run.replace(stop=Ending(state=State.REJECTED, reason=reason))
        case "waive":
            waiver = Waiver(
                finding_ids=standing.finding_ids, by=message.principal, reason=message.comment
            )
            run = run.replace(waivers=(*run.waivers, waiver))
    return run, verdict


def _approved(run: Run, verdict: JudgedMessage, still_needed: tuple[str, ...]) -> Run:
    if run.approval:
        return run
    others = (e for e in run.approvals if e.message.principal != verdict.message.principal)
    return run.replace(
        approvals=(*others, verdict),
        still_needed=still_needed,
        approval=None if still_needed else verdict,
    )


def _overridden(run: Run, verdict: JudgedMessage) -> Run:
    """It lifts a block if there is one, and otherwise stands in for the missing approvals."""
    assert run.migration, "only a change takes an override"
    migration = run.migration.replace(overrides=(*run.migration.overrides, verdict))
    if migration.blocks:
        return run.replace(migration=migration.replace(lifted=True))
    return _approved(run.replace(migration=migration), verdict, ())


def _refusal(run: Run, action: Action, message: Message, standing: Authorization) -> str | None:
    if run.stop or run.ending or run.plan is None:
        return "The run is already ending."
    if not message.principal:
        return 'The message names nobody. Send one JSON object, with a "principal".'
    if standing.refusal:
        return standing.refusal
    if (action == "evidence" or message.command) and not gate.is_demanded(run):
        return gate.none_demanded(run)
    if action == "evidence":
        crowded = len(gate.pending(run)) >= gate.MOST_PENDING
        return "Too many submissions are waiting. Send it again later." if crowded else None
    names_plan = len(message.plan_digest) >= SHORTEST_DIGEST and run.plan.digest.startswith(
        message.plan_digest
    )
    if not names_plan and (action == "approve" or message.plan_digest):
        return f"That is not the current plan. Read the plan {run.plan.digest[:12]} and answer it."
    if action in ("waive", "override") and not message.comment.strip():
        return f"To {action}, give a reason."
    if action == "waive" and not standing.finding_ids:
        return f"No open finding is called {message.finding!r}. `tidegate show` lists them."
    if action == "override" and not (run.migration and (run.migration.blocks or not run.approval)):
        return "This run has nothing that can be overridden."
    if action != "reject" and is_own_request(run, message):
        return OWN_REQUEST
    return None


def is_own_request(run: Run, message: Message) -> bool:
    requester = run.requested_by or ""
    return run.key.kind == "change" and message.principal.casefold() == requester.casefold()


def seats_of(run: Run, plan: Plan) -> tuple[RequiredApproval, ...]:
    """Without an assessment, one approval is enough, from any owner here or downstream."""
    if plan.assessment:
        return plan.assessment.seats
    downstream = (urn for each in plan.impact.consumers for urn in (each.urn, *each.siblings))
    return (RequiredApproval(owners=(), assets=(*run.dataset.urns, *downstream)),)


def name_the_missing(owners_by_seat: Iterable[Iterable[str]]) -> tuple[str, ...]:
    names = {
        " or ".join(sorted(map(short_name, owners))[:3]) or "a configured approver"
        for owners in owners_by_seat
    }
    return tuple(sorted(names))[:_MISSING_NAMED]


def approver_urns(names: Iterable[str]) -> tuple[str, ...]:
    """Configured approvers as URNs. A bare name may be a user's or a group's."""
    kinds = ("corpuser", "corpGroup")
    return tuple(
        urn
        for name in names
        for urn in ([name] if name.startswith("urn:") else [f"urn:li:{k}:{name}" for k in kinds])
    )


def select_findings(findings: Iterable[RunFinding], selector: str) -> tuple[str, ...]:
    """The ids of the findings that an id, a place, a path, a URN or `all` stands for."""
    return tuple(
        finding.id
        for finding in findings
        if selector in ("all", finding.id, finding.place)
        or (finding.path and selector in (finding.path, f"{finding.path}:{finding.line}"))
    )


def is_void(run: Run, verdict: JudgedMessage) -> bool:
    """An approval that counted, until the plan changed."""
    stands = verdict in run.all_approvals or (run.approval and verdict.at >= run.approval.at)
    return verdict.accepted and verdict.action == "approve" and not stands
