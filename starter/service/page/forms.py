"""What a person can do to a run besides approving it, as forms that the page draws and sends."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from starter.client.retry import can_retry
from tidegate.change.evidence.model import EvidenceReport
from tidegate.change.overrides import blocks_digest
from tidegate.core.changes import Ambiguity, Change, Drop, Rename, guesses_among
from tidegate.core.urns import short_name
from tidegate.core.value import Value
from tidegate.core.wording import clipped, count
from tidegate.drift.burst import BurstRun
from tidegate.drift.rules import DriftRun
from tidegate.incident.model import IncidentRun
from tidegate.reports.names import asset_name
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run, State

_LONGEST_OPTION = 140
_MOST_DOUBTS = 200  # what a request may state


class Option(Value):
    """An entry of a list, and what picking it adds to the request."""

    label: str
    adds: dict[str, Any]


class Input(Value):
    """One field of a form. A `claim` says what a test report leaves out."""

    name: str
    label: str
    kind: Literal["text", "prose", "secret", "claim", "files", "pick"] = "text"
    required: bool = True
    options: tuple[Option, ...] = ()
    """Those to pick from, or suggestions for a text."""


class Form(Value):
    """A request to the service, with the fields that a person fills in."""

    action: str
    label: str
    hint: str
    path: str
    body: dict[str, Any] = {}
    inputs: tuple[Input, ...] = ()
    confirm: str = ""
    """What to ask before sending it."""
    subject: str = ""
    """Tells apart the forms of one action."""


def forms_of(
    run: Run, plan: Plan | None, report: EvidenceReport | None, commands: Sequence[str]
) -> list[Form]:
    """The forms that fit the run's state, whoever reads them."""
    forms = list(_statements(run))
    is_open = not (run.state.is_end or run.stop or run.ending)
    if plan and (is_open or run.state == State.BLOCKED):
        forms += _override(run, plan)
    if plan and is_open:
        forms += _waiver(run, plan)
        if report:
            forms += (*_attestation(run, report), *_tests(run, plan, report, commands))
    if isinstance(run, IncidentRun):
        forms += _replay(run) if run.state.is_end else _receipt(run)
    return [*forms, *_retry(run), *_cancellation(run)]


def _path(run: Run, route: str) -> str:
    return f"/api/runs/{run.id}/{route}"


def _reason(label: str) -> Input:
    return Input(name="reason", label=label, kind="prose")


def _pick(name: str, label: str, options: Sequence[Option], *, required: bool = True) -> Input:
    return Input(name=name, label=label, kind="pick", options=tuple(options), required=required)


def _statements(run: Run) -> Iterator[Form]:
    """Say what became of a column or a table. That is a report of the drift, so anybody may."""
    if not isinstance(run, DriftRun) or (run.state.is_end and run.state != State.BLOCKED):
        return
    for table in run.tables if isinstance(run, BurstRun) else (run,):
        if not table.state.is_end or table.state == State.BLOCKED:
            yield from (*_columns_in_doubt(table), *_table_in_doubt(table))


def _columns_in_doubt(run: DriftRun) -> Iterator[Form]:
    guesses = guesses_among(run.changes)
    doubts = run.ambiguities or [
        Ambiguity(column=each.column, candidates=(each.new_name,)) for each in guesses
    ]
    if not doubts:
        return
    body: dict[str, Any] = {"dataset": run.dataset.urn}
    if run.state.is_end and run.place and run.place.is_stated and run.move:
        body["move"] = run.move.argument
    for each in run.changes if run.state.is_end else ():  # a new run must be told of them
        if each not in guesses:
            body.setdefault(each.kind, []).append(each.argument)
    yield Form(
        action="settle" if run.ambiguities else "correct",
        subject=run.id,
        label="Say what was renamed" if run.ambiguities else "Confirm or correct a guessed rename",
        hint=f"The schema of {run.dataset.table} does not prove it. The edits follow your answer.",
        path="/api/runs/drift",
        body=body,
        inputs=tuple(
            _pick(each.column, f"What became of {each.column}?", _fates(each))
            for each in doubts[:_MOST_DOUBTS]
        ),
    )


def _fates(doubt: Ambiguity) -> list[Option]:
    fates: dict[str, Change] = {
        f"It was renamed to {name}": Rename(column=doubt.column, new_name=name)
        for name in doubt.candidates
    }
    fates["It was dropped"] = Drop(column=doubt.column)
    return [Option(label=label, adds={e.kind: [e.argument]}) for label, e in fates.items()]


def _table_in_doubt(run: DriftRun) -> Iterator[Form]:
    place = run.place
    if place and (place.inferred_because or (place.is_gone and not place.move)):
        names = [*([place.move.new_table] if place.move else []), *place.candidates]
        options = tuple(Option(label=each, adds={}) for each in dict.fromkeys(names))
        yield Form(
            action="correct" if place.move else "settle",
            subject=f"{run.id} move",
            label="Confirm or correct the guessed move" if place.move else "Say where it moved",
            hint=f"The readers of {run.dataset.table} are then edited to read the table you name.",
            path="/api/runs/drift",
            body={"dataset": run.dataset.urn},
            inputs=(Input(name="move", label="The table's new name", options=options),),
        )


def _override(run: Run, plan: Plan) -> Iterator[Form]:
    if not (run.blocks or (run.awaits_approval and run.may_be_overridden)):
        return
    effect = "The change starts again" if run.state.is_end else "The change goes on"
    yield Form(
        action="override" if run.blocks else "stand_in",
        label="Override the block" if run.blocks else "Override the missing approvals",
        hint=f"{effect} in spite of {'the block' if run.blocks else 'them'}. "
        "Your name and your reason are recorded.",
        path=_path(run, "override"),
        body={"plan_digest": plan.digest, "blocks_digest": blocks_digest(run)},
        inputs=(_reason("Why should it go ahead?"),),
    )


def _waiver(run: Run, plan: Plan) -> Iterator[Form]:
    options = [
        Option(
            label=clipped(f"{asset_name(plan, each.place)}: {each.reason}", _LONGEST_OPTION),
            adds={"finding": each.id},
        )
        for each in plan.findings
    ]
    if len(options) > 1:
        options.insert(0, Option(label=f"All {len(options):,} findings", adds={"finding": "all"}))
    if options:
        yield Form(
            action="waive",
            label="Waive a finding",
            hint="The run can then finish without a fix for it. Your name and reason are recorded.",
            path=_path(run, "waive"),
            body={"plan_digest": plan.digest},
            inputs=(_pick("finding", "Finding", options), _reason("Why does it need no fix?")),
        )


def _attestation(run: Run, report: EvidenceReport) -> Iterator[Form]:
    options = {
        each.obligation.asset: Option(
            label=f"{each.obligation.name}, at commit {revision[:8]}",
            adds={"asset": each.obligation.asset, "revision": revision},
        )
        for each in report.standings
        if each.status in ("missing", "voided") and each.obligation.is_attestable
        if (revision := report.demand.revisions.get(each.obligation.id))
    }
    if options:
        yield Form(
            action="attest",
            label="Confirm that it still works",
            hint="No test can reach a dashboard or a chart, so its owner checks it and says so.",
            path=_path(run, "attest"),
            inputs=(
                _pick("asset", "What you checked", list(options.values())),
                _reason("How did you check it?"),
            ),
        )


def _tests(run: Run, plan: Plan, report: EvidenceReport, commands: Sequence[str]) -> Iterator[Form]:
    unmet = [each.obligation for each in report.standings if each.status != "met"]
    if not unmet:
        return
    if commands:
        options = [Option(label=name, adds={"command": name}) for name in commands]
        yield Form(
            action="command",
            label="Approve and run the tests",
            hint="This approves the plan, and lets tidegate run the command once on the "
            "pull request's code.",
            path=_path(run, "approve"),
            body={"plan_digest": plan.digest},
            inputs=(_pick("command", "Test command", options),),
        )
    schema = [report.demand.schema_hash]
    commits = [
        Option(
            label=f"{head[:8]} in {repository}" if repository else "The table as it is now",
            adds={"claims": {"revision": [head], "schema_hash": schema}},
        )
        for repository, head in report.heads.items()
    ]
    consumers = [
        Option(
            label=f"{each.name}, column {each.field}",
            adds={"claims": {"asset": [each.asset], "field": [each.field]}},
        )
        for each in unmet
    ]
    places = tuple(Option(label=each, adds={}) for each in report.demand.environments)
    if commits:
        yield Form(
            action="evidence",
            label="Upload test results",
            hint="JUnit XML, or dbt's run_results.json with its manifest.json. Fill in what the "
            "files do not say themselves; that is recorded as your word.",
            path=_path(run, "evidence"),
            inputs=(
                Input(name="files", label="Report files", kind="files"),
                _pick("tested", "What was tested", consumers, required=False),
                _pick("commit", "The tested commit", commits, required=False),
                _claim("environment", "Where the tests ran").replace(options=places),
                _claim("ci_run", "The test run's id or address"),
            ),
        )


def _claim(name: str, label: str) -> Input:
    return Input(name=name, label=label, kind="claim", required=False)


def _receipt(run: IncidentRun) -> Iterator[Form]:
    requests = [
        Option(
            label=f"{short_name(each.control.target_urn)}: undo {each.control.business_action}",
            adds={"control": each.key},
        )
        for each in run.response.steps
        if each.awaited_until and each.control.reports_late
    ]
    outcomes = [
        Option(label="It was undone", adds={"status": "succeeded"}),
        Option(label="It could not be undone", adds={"status": "failed"}),
    ]
    if requests:
        yield Form(
            action="receipt",
            label="Record a receipt",
            hint=f"The outcome of {count(len(requests), 'undo request')} is not known yet. "
            "Whoever has the receiving system's receipt token can record it.",
            path=_path(run, "receipt"),
            inputs=(
                _pick("control", "Request", requests),
                _pick("status", "Outcome", outcomes),
                Input(name="receipt_id", label="The receipt's id"),
                Input(name="token", label="Receipt token", kind="secret"),
            ),
        )


def _replay(run: IncidentRun) -> Iterator[Form]:
    alarm = run.response.alarm
    window = alarm.window.model_dump(mode="json", exclude_none=True)
    yield Form(
        action="replay",
        label="Replay the incident",
        hint="Sends the undo requests that are still due and safe to send. "
        "None that has succeeded is sent again.",
        path="/api/runs/incident",
        body={"dataset": run.dataset.urn, "incident_id": alarm.incident_id, **window},
        confirm="This may send undo requests to other systems at once.",
    )


def _retry(run: Run) -> Iterator[Form]:
    if can_retry(run):
        yield Form(
            action="retry",
            label="Try again" if run.state.is_end else "Plan afresh",
            hint="Starts a new attempt, from today's code and catalog."
            if run.state.is_end
            else "Reads the code, the catalog and the configuration again. "
            "If the plan changes, it needs a new approval.",
            path=_path(run, "retry"),
        )


def _cancellation(run: Run) -> Iterator[Form]:
    if not run.state.is_end:
        yield Form(
            action="cancel",
            label="Cancel the run",
            hint="Ends the run and closes its open pull requests. What is merged stays merged.",
            path=_path(run, "cancel"),
            confirm="This ends the run for everybody, and closes its open pull requests.",
        )
