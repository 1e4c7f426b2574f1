"""Which reviews, merges and ticket transitions answer the plan that is before people."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from tidegate.runs.forge import ApprovingReview, Ticket, Transition
from tidegate.runs.messages import Action, ApprovalRequest, ExternalApproval, Message
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Run


class Deed(NamedTuple):
    """What a service says that one of its accounts did."""

    id: str
    via: str
    action: Action
    account: str
    at: datetime
    comment: str
    email: str | None = None

    def answers(self, question: ApprovalRequest) -> bool:
        is_recent = question.since is None or self.at > question.since
        return is_recent and self.id not in question.heard

    def as_answer(self, question: ApprovalRequest, principal: str) -> ExternalApproval:
        message = Message(
            id=self.id,
            principal=principal,
            claimed=False,
            via=self.via,
            plan_digest=question.plan_digest,
            comment=self.comment,
        )
        return ExternalApproval(action=self.action, message=message)


def question_of(run: Run, now: datetime) -> ApprovalRequest | None:
    """For a run whose pull requests and ticket describe its current plan."""
    if run.plan is None:
        return None
    question = run.question or ApprovalRequest(plan_digest=run.plan.digest)
    if question.plan_digest != run.plan.digest:
        question = question.replace(plan_digest=run.plan.digest, since=now)
    heads = {
        each.repository: each.head
        for each in run.proposals
        if each.head and (each.is_open or each.is_merged) and not each.needs_push
    }
    return question.replace(heads=heads)


def by_review(
    forge: str, question: ApprovalRequest, proposal: RepoChange, reviews: Iterable[ApprovingReview]
) -> list[Deed]:
    name, via = proposal.label, f"{forge} review"
    return [
        Deed(f"review:{name}:{each.id}", via, "approve", each.account, each.at, f"Reviewed {name}.")
        for each in reviews
        if each.commit == proposal.last_commit == question.heads.get(proposal.repository)
    ]


def by_merge(forge: str, proposal: RepoChange) -> list[Deed]:
    """Also with commits of other people's on the branch: whoever merges accepts it all."""
    pull, name, via = proposal.pull_request, proposal.label, f"{forge} merge"
    if not (pull and pull.merged_by and pull.merged_at):
        return []
    return [
        Deed(f"merge:{name}", via, "approve", pull.merged_by, pull.merged_at, f"Merged {name}.")
    ]


def by_transition(
    ticket: Ticket, transitions: Iterable[Transition], approve: str | None, reject: str | None
) -> list[Deed]:
    meanings: tuple[tuple[str | None, Action], ...] = ((approve, "approve"), (reject, "reject"))
    return [
        Deed(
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
