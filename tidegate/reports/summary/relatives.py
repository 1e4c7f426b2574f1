"""Names the runs that a run has to do with, and takes back the advice that they have outdated."""

from typing import Any

from tidegate.change.model import ChangeRun
from tidegate.change.rules import conflict_reason
from tidegate.reports.names import person
from tidegate.reports.summary import summary_of
from tidegate.reports.summary.model import NextStep, RunSummary
from tidegate.runs.relatives import Relation, Relatives
from tidegate.runs.state import Run

_STARTS_AGAIN = ("override", "retry", "choose")
_LABELS = {
    Relation.EARLIER_ATTEMPT: "Earlier attempt",
    Relation.LATER_ATTEMPT: "Later attempt",
    Relation.HOLDS_COLUMN: "Is changing the same column",
    Relation.HELD_COLUMN: "Was changing the same column",
    Relation.JOINED: "Took this run over",
    Relation.ASKED: "Asked what was renamed",
    Relation.ANSWERED: "Later run for this table",
    Relation.BURST: "The run for many tables that it came from",
    Relation.SET_ASIDE: "Has a table that this run left out",
    Relation.TABLE: "One of this run's tables",
}


def related_runs(relatives: Relatives) -> list[dict[str, Any]]:
    """The relatives as the page, `show` and programs read them."""
    return [
        {
            "run_id": each.run.id,
            "relation": each.relation,
            "label": _LABELS[each.relation],
            "title": each.run.title,
            "state": each.run.state,
        }
        for each in relatives.runs
    ]


def with_relatives(summary: RunSummary, run: Run, relatives: Relatives) -> RunSummary:
    """Say what has become of an ended run since, and advise only what can still work."""
    if not run.state.is_end or run.state.is_done:
        return summary
    said = [summary.now, *_overrides_of(run, "This attempt was sent an override")]
    if later := relatives.successor:
        said = ["This run asked what was renamed."] if run.ambiguities else said
        said += _overrides_of(later, "An override has since been sent")
        now = summary_of(later).now
        said.append(f"The work has gone on in {later.id}, which is {_state(later)}.")
        said += [] if now == summary.now else [f"There: {now}"]
        steps = [] if later.state.is_done else [_look_at(later, "Go on in the later run.")]
    elif holder := relatives.holder:
        contested = [each for each in run.changes if each.column.casefold() in holder.columns]
        if not (isinstance(run, ChangeRun) and run.rival == holder.id):
            said.append(f"A new attempt would be refused. {conflict_reason(holder.id, contested)}")
        steps = [_look_at(holder, "Finish or cancel the other run. Then this can be tried again.")]
    elif relatives.outdated:
        said.append(f"The table has changed since, so it cannot start again. {relatives.outdated}")
        what = "If a change is still wanted, propose it for the table as it is now."
        steps = [NextStep(who="Whoever wants it", what=what, action="fix", optional=True)]
    else:
        if (rival := relatives.last(Relation.HELD_COLUMN)) and rival.state.is_end:
            said = [f"It was blocked by the run {rival.id}, which has since ended {_state(rival)}."]
        return summary.replace(now=" ".join(said))
    kept = (each for each in summary.next if each.action not in _STARTS_AGAIN)
    return summary.replace(now=" ".join(said), next=(*steps, *kept))


def _overrides_of(run: Run, opening: str) -> list[str]:
    """Say what became of the last override that an ended run, or a later one, was sent."""
    sent = (*run.overrides, *(each for each in run.verdicts if each.action == "override"))
    if not sent:
        return []
    last = max(sent, key=lambda each: each.at)
    verdict = f"was refused. {last.refusal}" if last.refusal else "counted."
    return [f"{opening} by {person(run, last.message.principal) or 'nobody'}, which {verdict}"]


def _state(run: Run) -> str:
    return run.state.replace("_", " ")


def _look_at(run: Run, what: str) -> NextStep:
    first = next((each for each in summary_of(run).next if each.action != "wait"), None)
    return NextStep(
        who=first.who if first else "Anybody",
        what=what,
        action="fix",
        arguments={"run": run.id},
        command=f"tidegate show {run.id}",
    )
