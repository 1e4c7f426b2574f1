"""Judges approvals, rejections, waivers and evidence, sent as signals or given elsewhere."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from tidegate.catalog.impact.model import RequiredApproval
from tidegate.core.urns import short_name, user_urn
from tidegate.core.value import digest_of
from tidegate.runs.forge import ApprovingReview, Ticket, Transition
from tidegate.runs.messages import (
    MAX_COMMENT_LENGTH,
    Action,
    ApprovalRequest,
    Authorization,
    ExternalApproval,
    JudgedMessage,
    Message,
    Waiver,
)
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Ending, Run, RunT, State

SHORTEST_DIGEST = 8
OWN_REQUEST = "Whoever asked for a change cannot also agree to it. Ask another approver."
_LONGEST_FIELD = 600
_MISSING_NAMED = 10


class AccountAction(NamedTuple):
    """A review, a merge or a move of the ticket, as the forge or Jira reports it."""

    id: str
    via: str
    action: Action
    account: str
    at: datetime
    comment: str
    email: str | None = None

    def answers(self, request: ApprovalRequest) -> bool:
        """Whether it was done after this plan was put to people, and is not yet judged."""
        is_recent = request.since is None or self.at > request.since
        return is_recent and self.id not in request.heard

    def as_answer(self, request: ApprovalRequest, principal: str) -> ExternalApproval:
        """Turn it into the message that the principal would have sent."""
        message = Message(
            id=self.id,
            principal=principal,
            claimed=False,
            via=self.via,
            plan_digest=request.plan_digest,
            comment=self.comment,
        )
        return ExternalApproval(action=self.action, message=message)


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
    """Compute what a voucher names: this very message, to this run, as the run will read it."""
    return digest_of([run_id, action, read_message([message])])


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
    judged = JudgedMessage(action=action, message=message, at=now, refusal=refusal)
    run = run.with_judged(judged)
    if refusal:
        return run, judged
    match action:
        case "approve":
            run = run.with_approval(judged, authorization.still_needed)
        case "reject":
            why = f": {message.comment.rstrip('.')}" if message.comment else ""
            reason = f"Rejected by {short_name(message.principal)}{why}."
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
            "DataHub, of the dataset or what is downstream, nor in approval.approvers."
        )
    heard = {principal, *(each.message.principal for each in run.approvals)}
    lacking = [each for each, people in zip(owners, users, strict=True) if not people & heard]
    names = {" or ".join(sorted(map(short_name, each))[:3]) for each in lacking}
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


def is_void(run: Run, judged: JudgedMessage) -> bool:
    """Whether this is an approval that counted until the plan changed."""
    stands = judged in run.all_approvals or (run.approval and judged.at >= run.approval.at)
    return judged.accepted and judged.action == "approve" and not stands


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


def review_actions(
    forge: str, request: ApprovalRequest, repo: RepoChange, reviews: Iterable[ApprovingReview]
) -> list[AccountAction]:
    """List the approving reviews of the commit that holds this plan's edits."""
    name, via = repo.label, f"{forge} review"
    return [
        AccountAction(
            f"review:{name}:{each.id}", via, "approve", each.account, each.at, f"Reviewed {name}."
        )
        for each in reviews
        if each.commit == repo.last_commit == request.heads.get(repo.repository)
    ]


def merge_actions(forge: str, repo: RepoChange) -> list[AccountAction]:
    """Count a merge as an approval, even with others' commits: whoever merges accepts it all."""
    pull, name, via = repo.pull_request, repo.label, f"{forge} merge"
    if not (pull and pull.merged_by and pull.merged_at):
        return []
    return [
        AccountAction(
            f"merge:{name}", via, "approve", pull.merged_by, pull.merged_at, f"Merged {name}."
        )
    ]


def transition_actions(
    ticket: Ticket, transitions: Iterable[Transition], approve: str | None, reject: str | None
) -> list[AccountAction]:
    """List the ticket's moves to the statuses that are configured to approve or reject."""
    meanings: tuple[tuple[str | None, Action], ...] = ((approve, "approve"), (reject, "reject"))
    return [
        AccountAction(
            f"transition:{ticket.id}:{each.id}",
            "jira",
            action,
            each.account,
            each.at,
            f"Moved {ticket.key} to {each.status}.",
            each.email,
        )
        for each in transitions
        for status, action in meanings
        if status == each.status
    ]


def _refusal(
    run: Run, action: Action, message: Message, authorization: Authorization
) -> str | None:
    if run.stop or run.ending or run.plan is None:
        return "The run is already ending."
    if not message.principal:
        return 'The message names nobody. Send one JSON object, with a "principal".'
    if authorization.refusal:
        return authorization.refusal
    if action == "evidence":
        return run.evidence_refusal(action)
    if message.command and (refusal := run.evidence_refusal(action)):
        return refusal
    named = message.plan_digest
    names_plan = len(named) >= SHORTEST_DIGEST and run.plan.digest.startswith(named)
    if not names_plan and (action == "approve" or named):
        return f"That is not the current plan. Read the plan {run.plan.digest[:12]} and answer it."
    if action in ("waive", "override") and not message.comment.strip():
        return f"To {action}, give a reason."
    if action == "waive" and not authorization.finding_ids:
        return f"No open finding is called {message.finding!r}. `tidegate show` lists them."
    if action == "override" and not run.may_be_overridden:
        return "This run has nothing that can be overridden."
    if action != "reject" and run.is_own_request(message):
        return OWN_REQUEST
    return None
