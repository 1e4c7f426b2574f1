"""`tidegate incident` and `tidegate receipt`."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, AsUser, DatasetArgument, RunArgument, Wait
from starter.cli.output import Exit, print_json, say
from tidegate.core.errors import BadInput

if TYPE_CHECKING:
    from tidegate.incident.model import IncidentReport

_TOKEN_VARIABLE = "RECEIPT_TOKEN"


def incident(
    dataset: DatasetArgument,
    incident_id: Annotated[
        str, typer.Option("--id", metavar="ID", help="The incident's id, wherever it is tracked.")
    ],
    severity: Annotated[
        str,
        typer.Option(metavar="S", help="critical, high, medium or low. Only critical is acted on."),
    ] = "critical",
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When the data went bad: ISO 8601, by default in UTC."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the data was good again.")
    ] = None,
    wait: Wait = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be sent. Needs only DataHub.")
    ] = False,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Undo what the systems downstream did with a dataset's bad data.

    The same command again is a replay: it repeats no control that succeeded.
    """
    from tidegate.incident.reporting import alarm_of, is_critical

    alarm = alarm_of(incident_id, _moment("--since", since), _moment("--until", until))
    if not is_critical(severity):
        summary = f"Ignored: only critical incidents are answered, and this one is {severity}."
        if as_json:
            print_json({"run_id": None, "ignored": True, "receipts": [], "summary": summary})
        else:
            say(summary)
    elif dry_run:
        from starter.cli.views.incident import preview_incident

        preview_incident(dataset, alarm, as_json=as_json)
    else:
        _start(dataset, alarm, user, wait=wait, as_json=as_json)


def _start(
    dataset: str, alarm: "IncidentReport", user: str | None, *, wait: bool, as_json: bool
) -> None:
    from starter.cli.session import principal, report_launch, with_directory
    from starter.client.incidents import answer_incident
    from starter.client.runs import RunClient

    async def start(directory: RunClient) -> None:
        launched = await answer_incident(
            directory,
            dataset,
            alarm.incident_id,
            since=alarm.window.since,
            until=alarm.window.until,
            raised_by=principal(directory.settings, user),
        )
        assert launched, "it is critical"
        await report_launch(directory, launched, wait=wait, as_json=as_json)

    with_directory(start)


def _moment(flag: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text.strip())
    except ValueError:
        raise BadInput(f"{flag} is no time.", "Write it like 2026-03-01T08:30Z.") from None


def receipt(
    run_id: RunArgument,
    control: Annotated[
        str, typer.Argument(metavar="CONTROL", help="Its target's URN, or its idempotency key.")
    ],
    status: Annotated[str, typer.Option(metavar="S", help="succeeded or failed.")],
    receipt_id: Annotated[str, typer.Option("--id", metavar="ID", help="The receipt's id.")],
    as_json: AsJson = False,
) -> None:
    """Report a control's final receipt, with its grant's receipt token in RECEIPT_TOKEN."""
    from starter.cli.session import with_directory
    from starter.client.incidents import deliver_receipt
    from tidegate.config.secrets import Secret

    if status not in ("succeeded", "failed"):
        raise BadInput(f"{status[:40]!r} is no final status.", "Give succeeded or failed.")
    token = Secret(_TOKEN_VARIABLE).require("this receipt")
    body = json.dumps({"receipt_version": 1, "status": status, "receipt_id": receipt_id}).encode()
    answer = with_directory(lambda found: deliver_receipt(found, run_id, control, body, token))
    refusal = answer.refusal if answer else None
    if as_json:
        result = "refused" if refusal else "accepted" if answer else "queued"
        print_json({"run_id": run_id, "result": result, "refusal": refusal})
    elif refusal:
        say(f"Refused. {refusal}", style="red")
    elif answer:
        say("The receipt is accepted.", style="green")
    else:
        say("No answer yet, so it is queued: the run will judge it when a worker gets to it.")
    raise typer.Exit(Exit.NEEDS_PERSON if refusal else Exit.FINE)
