"""Sums up the answer to an incident."""

from collections import Counter
from collections.abc import Iterator

from tidegate.core.urns import short_name
from tidegate.core.wording import count, in_utc, listed, some_of
from tidegate.incident.model import ControlStep, IncidentRun, ReceiptStatus
from tidegate.incident.receipts import may_send
from tidegate.incident.rules import conclude
from tidegate.reports.summary.common import MOST_NAMED, Summarizer, command, sentence, wait
from tidegate.reports.summary.model import NextStep

_WORST_FIRST: dict[ReceiptStatus | None, str] = {
    "failed": "failed",
    "outcome_unknown": "with an unknown outcome",
    "accepted": "accepted but not confirmed",
    "skipped": "not sent",
    None: "still to send",
    "succeeded": "done",
}


class IncidentSummarizer(Summarizer[IncidentRun]):
    """Sums up a run that asks systems to undo what they did with bad data."""

    def happened(self) -> str:
        alarm = self.run.response.alarm
        window = "".join(f" {end} {in_utc(moment)}" for end, moment in alarm.window if moment)
        return (
            f"The table {self.run.dataset.table} held bad data{window} (incident "
            f"{alarm.incident_id}), so the systems that acted on it are asked to undo that."
        )

    def facts(self) -> Iterator[str]:
        run, state = self.run, self.run.response
        tally = Counter(None if e.due or not e.receipt else e.receipt.status for e in state.steps)
        tally.update(each.status for each in state.former if each.status != "failed")
        tally["skipped"] += state.unlisted_controls
        said = [f"{tally[key]:,} {words}" for key, words in _WORST_FIRST.items() if tally[key]]
        exposed = count(run.plan.consumers if run.plan else 0, "system")
        yield f"{exposed} may have read the bad data."
        yield (
            f"Requests to undo: {listed(said)}." if said else "None can be asked to undo anything."
        )
        if run.plan and not run.plan.lineage_complete:
            yield "The lineage is partial, so there may be more systems."
        if not run.ending:
            yield from self.approval_facts()

    def outcome(self) -> str:
        run, reason = self.run, super().outcome()
        if not (
            run.plan and run.state.is_done and reason.startswith(usual := conclude(run).reason)
        ):
            return reason
        stop = [f"{run.stop.reason} What was sent stays."] if run.stop else []
        return " ".join([*self.facts(), *stop]) + reason.removeprefix(usual)

    def steps(self) -> Iterator[NextStep]:
        run = self.run
        held = [self._undo(e) for e in run.response.steps if e.due and run.is_held(e.control)]
        yield from self.approval_step(
            f"Approve or reject the {'requests' if held[1:] else 'request'} to undo "
            f"{some_of(held, MOST_NAMED)}."
        )
        yield from self._unsettled_steps()
        if ready := len(run.ready_steps):
            yield wait(f"tidegate is sending {count(ready, 'request')} to undo.")

    def steps_after_end(self) -> Iterator[NextStep]:
        run, state = self.run, self.run.response
        if run.key.shadow:
            return
        yield from self._unsettled_steps()
        if not run.state.is_done or any(may_send(e.control, e.receipt) for e in state.steps):
            yield self._replay_step()
        others = [each.name for each in state.exposed if not each.has_playbook]
        if others and run.state.is_done:
            yield NextStep(
                who=self.people.table_owners(),
                what=f"Check by hand what came of the bad data in {some_of(others, MOST_NAMED)}. "
                "DataHub names no way to undo it there.",
                action="fix",
                optional=True,
            )

    def _unsettled_steps(self) -> Iterator[NextStep]:
        """A step for each request that has had its turn and is not known to have worked."""
        order = list(_WORST_FIRST)
        tried = [(e, e.receipt) for e in self.run.response.steps if e.receipt and not e.due]
        for step, receipt in sorted(tried, key=lambda pair: order.index(pair[1].status)):
            undo, target = self._undo(step), step.control.target_urn
            found = NextStep(
                who=self.owners_of(target),
                what=f"Find out whether {undo} was undone. {sentence(receipt.reason)}",
                action="fix",
                arguments={"control": step.key},
                link=self.page(target),
            )
            if step.awaited_until and not self.run.ending:
                flags = ("--status", "STATUS", "--id", "ID")
                yield found.replace(
                    what=f"Report by {in_utc(step.awaited_until)} whether {undo} was undone. "
                    "The system may do so by itself.",
                    action="receipt",
                    command=command("receipt", self.run.id, step.key, *flags),
                )
            elif receipt.unsettled:
                yield found
            elif receipt.status != "succeeded":
                what = f"{undo} was not undone. {sentence(receipt.reason)}"
                yield found.replace(what=f"{what} Mend that, or undo it by hand.")

    def _replay_step(self) -> NextStep:
        run, alarm = self.run, self.run.response.alarm
        about = {"id": alarm.incident_id} | {k: at.isoformat() for k, at in alarm.window if at}
        flags = (word for name, value in about.items() for word in (f"--{name}", value))
        return NextStep(
            who="A configured approver",
            what="Replay the incident, to send what is still due. Nothing is undone twice.",
            action="replay",
            arguments={"dataset": run.dataset.urn, **about},
            command=command("incident", run.dataset.urn, *flags),
            optional=run.stop is not None,
        )

    def _undo(self, step: ControlStep) -> str:
        action = step.control.business_action or "the work"
        target = step.control.target_urn
        # An edited title could fool whoever approves a request that is yet to be sent.
        return f"{action} in {short_name(target) if step.due else self.name(target)}"
