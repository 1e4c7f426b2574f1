"""Says what each answer to a run is worth now."""

from typing import Literal, NamedTuple

from tidegate.change.model import ChangeRun
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import Run


class Worth(NamedTuple):
    """Whether an answer counts, and a sentence where the word alone would leave a question."""

    outcome: Literal["counted", "repeated", "earlier phase", "void", "refused"]
    why: str = ""


def worth_of(run: Run, judged: JudgedMessage) -> Worth:
    """Say what has become of an answer. Only an approval of the plan in hand has `counted`."""
    if judged.refusal:
        return Worth("refused", judged.refusal)
    if judged.action != "approve":
        return Worth("counted")
    if judged in run.approvals:
        given_to = run.carried_from
        return Worth("counted", f"It carries over from the {given_to} phase." if given_to else "")
    is_for_this_plan = run.plan is not None and _names(judged, run.plan.digest)
    if is_for_this_plan and _principals(run.approvals) & _principals((judged,)):
        return Worth("repeated", "They approved this plan more than once, and it counts once.")
    if run.approval and not run.carried_from and judged.at >= run.approval.at:
        return Worth("counted", "The plan was already approved.")
    for each in run.migration.finished if isinstance(run, ChangeRun) and run.migration else ():
        if judged in each.approvals or _names(judged, each.plan_digest):
            return Worth("earlier phase", f"It was for the {each.phase} phase, which is over.")
    if is_for_this_plan and run.approval:
        return Worth("counted", "The plan was already approved.")
    return Worth("void", "It no longer counts." if is_for_this_plan else "The plan has changed.")


def _names(judged: JudgedMessage, digest: str) -> bool:
    return bool(named := judged.message.plan_digest) and digest.startswith(named)


def _principals(answers: tuple[JudgedMessage, ...]) -> set[str]:
    return {each.message.principal for each in answers}
