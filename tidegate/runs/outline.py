"""What a memo says of a run that is too large for it."""

from typing import Self

from tidegate.catalog.model import Dataset
from tidegate.config.policies import EvidencePolicy
from tidegate.core.wording import clipped
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.sizes import LARGEST_MEMO, fits
from tidegate.runs.state import MEMO_KEY, Ending, Run

WHOLE_KEY = "tidegate_whole"
"""The memo's field that points to the whole run in the store, beside an outline."""
LEFT_OUT = (
    "This is only an outline of a large run. Its changes, pull requests, receipts, findings, "
    "waivers and earlier decisions are left out. They are shown where the store or a worker can "
    "be reached."
)
_MOST_LISTED = 4
_NAME, _LINE, _PARAGRAPH = 100, 150, 600


class RunOutline(Run):
    """A run without whatever grows with its size. It is for showing, never for acting on."""

    outline_title: str
    awaited: tuple[str, ...] = ()
    awaited_approval: bool = False

    @classmethod
    def of(cls, run: Run) -> Self:
        """Cut a run down to a bounded size."""
        dataset, awaited, verdicts = run.dataset, run.waiting_for, run.verdicts[-_MOST_LISTED:]
        more = [f"{len(awaited) - _MOST_LISTED:,} more"] if len(awaited) > _MOST_LISTED else []
        return cls(
            key=run.key,
            attempt=run.attempt,
            dataset=Dataset(urn=dataset.urn, table=dataset.table, platform=dataset.platform),
            started_at=run.started_at,
            updated_at=run.updated_at,
            renewed_at=run.renewed_at,
            policy=run.policy.replace(repositories=(), evidence=EvidencePolicy()),
            requested_by=run.requested_by and clipped(run.requested_by, _LINE),
            state=run.state,
            plan=run.plan and run.plan.replace(first_findings=(), forecast=None, people={}),
            ticket=run.ticket,
            published=run.published,
            approval=run.approval and _brief_verdict(run.approval),
            approvals=tuple(_brief_verdict(e) for e in verdicts if e in run.all_approvals),
            verdicts=tuple(map(_brief_verdict, verdicts)),
            trouble=run.trouble and clipped(run.trouble, _PARAGRAPH),
            faults=run.faults[:1],
            untidied=run.untidied[:2],
            retries=run.retries,
            stop=run.stop and _brief_ending(run.stop),
            ending=run.ending and _brief_ending(run.ending),
            recorded=run.recorded,
            chain=run.chain,
            outline_title=clipped(run.title, _LINE),
            awaited=(*(clipped(each, _LINE) for each in awaited[:_MOST_LISTED]), *more),
            awaited_approval=run.awaits_approval,
        )

    @property
    def title(self) -> str:
        return self.outline_title

    @property
    def awaits_approval(self) -> bool:
        return bool(self.waiting_for) and self.awaited_approval

    def _awaited(self) -> list[str]:
        return list(self.awaited)


def memo_of(run: Run) -> dict[str, Run]:
    """The memo with which a workflow starts: the run, or its outline if it does not fit."""
    return {MEMO_KEY: run if fits(run, LARGEST_MEMO) else RunOutline.of(run)}


def _brief_ending(ending: Ending) -> Ending:
    return ending.replace(reason=clipped(ending.reason, _PARAGRAPH))


def _brief_verdict(verdict: JudgedMessage) -> JudgedMessage:
    said = verdict.message
    message = Message(
        id=clipped(said.id, _NAME),
        principal=clipped(said.principal, _NAME),
        claimed=said.claimed,
        via=said.via,
        plan_digest=clipped(said.plan_digest, _NAME),
        comment=clipped(said.comment, _NAME),
    )
    refusal = verdict.refusal and clipped(verdict.refusal, _LINE)
    return verdict.replace(message=message, refusal=refusal)
