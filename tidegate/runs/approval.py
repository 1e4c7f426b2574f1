"""Judges approvals, rejections, waivers and evidence, sent as signals or given elsewhere."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import ValidationError

from tidegate.catalog.impact.model import RequiredApproval
from tidegate.core.urns import short_name, user_urn
from tidegate.core.value import digest_of
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import (
    MAX_COMMENT_LENGTH,
    Action,
    ApprovalRequest,
    Authorization,
    JudgedMessage,
    Message,
    Waiver,
)
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.state import Ending, Run, RunT, State

SHORTEST_DIGEST = 8
OWN_REQUEST = "Whoever asked for a change cannot also agree to it. Ask another approver."
CLAIM_REFUSED = (
    "Claimed identities are refused (approval.accept_claims). Answer again with a personal token "
    "from the workers' store in TIDEGATE_TOKEN, or on the review page."
)
UNPROVED_REQUESTER = (
    "Nothing proves who asked for this change (approval.accept_claims). Start it again with a "
    "personal token from the workers' store in TIDEGATE_TOKEN, or on the review page."
)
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
    fields = ("id", "principal", "plan_digest", "finding", "command", "submission", "revision")
    cut = {field: getattr(message, field)[:_LONGEST_FIELD] for field in fields}
    cut["fill"] = message.fill.strip()[:_LONGEST_FIELD] or message.fill[:1]
    return message.replace(**cut, comment=message.comment[:MAX_COMMENT_LENGTH])


def voucher_digest(run_id: str, action: Action, message: Message) -> str:
    """Compute what a voucher names: this very message, to this run, as the run will read it."""
    return digest_of([run_id, action, read_message([message])])


def request_voucher_digest(key: RunKey, requester: str) -> str:
    """Compute what a requester's voucher names: this user, and this change in any attempt."""
    return digest_of(["request", key.run_id(), requester])


def why_other_plan(run: Run, message: Message) -> str | None:
    """Say so if the message does not name the plan that the run has."""
    named = message.plan_digest
    if run.plan is None or (len(named) >= SHORTEST_DIGEST and run.plan.digest.startswith(named)):
        return None
    return f"That is not the current plan. Read the plan {run.plan.digest[:12]} and answer it."


def why_unbound(run: Run, action: Action, message: Message) -> str | None:
    """Say why a waiver or an override is not tied to what its sender read, if it is not.

    The worker asks this and not the workflow, whose older histories hold such answers.
    """
    if action in ("waive", "override") and run.plan and not message.plan_digest:
        return f"To {action}, name the plan. Read the plan {run.plan.digest[:12]} and answer it."
    return None


def find_judged(run: Run, message: Message) -> JudgedMessage | None:
    """Find how the run judged the message with this id, if it has."""
    return next((each for each in run.all_judged if each.message.id == message.id), None)


def judge_message(
    run: RunT, action: Action, message: Message, authorization: Authorization, now: datetime
) -> tuple[RunT, JudgedMessage]:
    """Accept or refuse a message, and return the run with its effect and the judged message."""
    if authorization.via:
        message = message.replace(claimed=False, via=authorization.via)
    refusal = _refusal(run, action, message, authorization)
    judged = JudgedMessage(
        action=action,
        message=message,
        at=now,
        refusal=refusal,
        revocable=authorization.revocable,
        name=authorization.name,
    )
    run = run.with_judged(judged)
    if refusal:
        return run, judged
    match action:
        case "approve":
            run = run.with_approval(judged, authorization.still_needed)
        case "reject":
            why = f": {message.comment.rstrip('.')}" if message.comment else ""
            reason = f"Rejected by {judged.name or short_name(message.principal)}{why}."
            run = run.replace(stop=Ending(state=State.REJECTED, reason=reason))
        case "waive":
            waiver = Waiver(
                finding_ids=authorization.finding_ids, by=message.principal, reason=message.comment
            )
            run = run.replace(waivers=(*run.waivers, waiver))
    return run, judged


def required_approvals(run: Run, plan: Plan) -> tuple[RequiredApproval, ...]:
    """List the approvals needed. With no assessment, any one owner here or downstream will do."""
    if plan.assessment:
        return plan.assessment.seats
    downstream = (urn for each in plan.impact.consumers for urn in (each.urn, *each.siblings))
    return (RequiredApproval(owners=(), assets=(*run.dataset.urns, *downstream)),)


def authorize_owner(
    run: Run, principal: str, owners: Sequence[Iterable[str]], users: Sequence[frozenset[str]]
) -> Authorization:
    """Whether the principal can give one of the required approvals, and whose would still lack.

    `owners` has the owners for each required approval, and `users` the people whom they stand for.
    """
    if not any(principal in each for each in users):
        return Authorization(
            refusal=f"{short_name(principal)} is neither an owner, in "
            "DataHub, of the dataset or what is downstream, nor in approval.approvers. "
            "Ask somebody who is."
        )
    heard = {principal, *(each.message.principal for each in run.approvals)}
    lacking = [each for each, people in zip(owners, users, strict=True) if not people & heard]
    known = run.plan.people if run.plan else {}
    names = {" or ".join(sorted(known.get(u) or short_name(u) for u in e)[:3]) for e in lacking}
    missing = sorted(name or "a configured approver" for name in names)
    return Authorization(still_needed=tuple(missing[:_MISSING_NAMED]))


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


def approval_request_of(run: Run, now: datetime) -> ApprovalRequest | None:
    """Update the approval request, once the pull requests and ticket show the current plan."""
    if run.plan is None:
        return None
    request = run.question or ApprovalRequest(plan_digest=run.plan.digest)
    if request.plan_digest != run.plan.digest:
        request = request.replace(plan_digest=run.plan.digest, since=now)
    heads = {
        each.repository: each.head
        for each in run.proposals
        if each.head and (each.is_open or each.is_merged) and not each.needs_push
    }
    return request.replace(heads=heads)


def _refusal(
    run: Run, action: Action, message: Message, authorization: Authorization
) -> str | None:
    if run.stop or run.ending or run.plan is None:
        return "The run is already ending."
    if not message.principal:
        return 'The message names nobody. Send one JSON object, with a "principal".'
    if authorization.refusal:
        return authorization.refusal
    if action in ("evidence", "attest"):
        return run.evidence_refusal(action)
    if message.command and (refusal := run.evidence_refusal(action)):
        return refusal
    if (action == "approve" or message.plan_digest) and (other := why_other_plan(run, message)):
        return other
    if action in ("waive", "override") and not message.comment.strip():
        return f"To {action}, give a reason."
    if action == "waive" and not authorization.finding_ids:
        return f"No open finding is called {message.finding!r}. `tidegate show` lists them."
    if action == "override" and not run.may_be_overridden:
        return "This run has nothing that can be overridden."
    if action != "reject" and run.is_own_request(message):
        return OWN_REQUEST
    return None
