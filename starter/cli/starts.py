"""`tidegate drift`, `change` and `incident`, which start runs."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from starter.cli.choices import Fills, Removals, choose
from starter.cli.output import note, print_result
from starter.cli.shared import (
    AsJson,
    AsUser,
    DatasetArgument,
    Drops,
    Moves,
    RefusedSupersessions,
    Renames,
    Retypes,
    Supersessions,
    Wait,
    principal,
    with_client,
)
from tidegate.core.errors import BadInput

if TYPE_CHECKING:
    from starter.client.runs import RunClient


def drift(
    dataset: DatasetArgument,
    rename: Renames = None,
    drop: Drops = None,
    retype: Retypes = None,
    supersede: Supersessions = None,
    fill: Fills = None,
    remove: Removals = None,
    move: Moves = None,
    wait: Wait = False,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Repair what a change to a table or its columns has broken.

    Without flags, the change is read from the dataset's schema versions in DataHub.
    """
    from starter.cli.views.run import report_launch
    from starter.client.choices import parse_choices
    from starter.client.detection import detect_drift
    from starter.client.launch import Launch, after_handing_over, launch
    from starter.client.senders import identify_sender
    from tidegate.core.changes import parse_changes, parse_move

    stated = parse_changes(rename or (), drop or (), retype or (), (), supersede or ())
    moved = parse_move(move or ())
    choices = parse_choices(fill or (), remove or (), stated)

    async def start(client: "RunClient") -> None:
        sender = await identify_sender(client, user) if choices else None
        found = await detect_drift(client, dataset, stated, principal(client.settings, user), moved)
        if found.caused_by:
            if choices:
                note("No choice was made: this drop has no drift run.", "yellow")
            await report_launch(client, Launch(found.caused_by, False), wait=wait, as_json=as_json)
            return
        if found.request is None:
            summary = f"DataHub shows no breaking change to {found.dataset.table}: nothing to do."
            facts = {"run_id": None, "dataset": found.dataset.urn, "summary": summary}
            print_result(facts, summary, as_json=as_json)
            return
        if found.caveat:
            note(found.caveat, "yellow")
        launched = await launch(client, found.request)
        if (wait or sender) and launched.is_new:
            launched = await after_handing_over(client, launched)
        if sender:
            await choose(
                client,
                launched.run_id,
                choices,
                sender,
                table=found.dataset.table,
                wait=wait,
                as_json=as_json,
            )
        # A run that cannot tell what was renamed ends at once, with the choices.
        await report_launch(
            client, launched, wait=wait or bool(found.request.ambiguities), as_json=as_json
        )

    with_client(start)


def change(
    dataset: DatasetArgument,
    rename: Renames = None,
    drop: Drops = None,
    retype: Retypes = None,
    move: Moves = None,
    supersede: RefusedSupersessions = None,
    redefine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN[:MEANING]", help="A column whose meaning changes. Repeatable."
        ),
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN:CANDIDATE",
            help="Measure the shift between a column and one that holds its new values.",
        ),
    ] = None,
    vocabulary: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN:A,B", help="Count a column's values outside this list."),
    ] = None,
    strategy: Annotated[
        Literal["auto", "direct", "staged"],
        typer.Option(help="One pull request, or phases. auto takes direct wherever that is safe."),
    ] = "auto",
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why you want the change. `why` opens with it.")
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the assessment, and start nothing.")
    ] = False,
    save_patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the package as a patch. A dry run.")
    ] = None,
    save_snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record what DataHub said.")
    ] = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replay a recording. A dry run.")
    ] = None,
    wait: Wait = False,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Assess a proposed change, and make it: in one pull request, or in phases."""
    from tidegate.catalog.validation.probes import parse_probes
    from tidegate.change.direct.rules import intent_of
    from tidegate.core.changes import parse_changes, parse_move, refuse_supersession

    refuse_supersession(supersede or ())
    stated = parse_changes(rename or (), drop or (), retype or (), redefine or ())
    moved = parse_move(move or ())
    if not (stated or moved):
        raise BadInput(
            "No change is given.", "Add --rename, --drop, --retype, --redefine or --move."
        )
    probes = parse_probes(compare or (), vocabulary or ())
    intent = intent_of(strategy, reason, stated, moved)
    if dry_run or snapshot or save_patch:
        from starter.cli.preview import preview

        files = {"snapshot": snapshot, "save_snapshot": save_snapshot, "save_patch": save_patch}
        preview(dataset, stated, probes, intent, as_json=as_json, **files)
        return

    from starter.cli.preview import record_snapshot
    from starter.cli.views.run import report_launch
    from starter.client.launch import propose
    from starter.client.senders import Sender, identify_sender

    async def start(client: "RunClient") -> None:
        if client.settings.shadow:  # nobody approves a shadow run
            requester = Sender(principal(client.settings, user))
        else:
            requester = await identify_sender(client, user)
        if save_snapshot:
            await record_snapshot(client.settings, dataset, stated, save_snapshot)
        launched = await propose(
            client, dataset, stated, probes, requester.urn, requester.proof, intent
        )
        if redefine and not launched.is_new:
            note("If this is another redefinition, say what it is: --redefine COLUMN:MEANING.")
        await report_launch(client, launched, wait=wait, as_json=as_json)

    with_client(start)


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
    from tidegate.incident.rules import incident_report, is_critical

    report = incident_report(incident_id, _moment("--since", since), _moment("--until", until))
    if not is_critical(severity):
        summary = f"Ignored: only critical incidents are answered, and this one is {severity}."
        facts: object = {"run_id": None, "ignored": True, "receipts": [], "summary": summary}
        print_result(facts, summary, as_json=as_json)
        return
    if dry_run:
        from starter.cli.views.incident import preview_incident

        preview_incident(dataset, report, as_json=as_json)
        return

    from starter.cli.views.run import report_launch
    from starter.client.launch import answer_incident

    async def start(client: "RunClient") -> None:
        launched = await answer_incident(client, dataset, report, principal(client.settings, user))
        await report_launch(client, launched, wait=wait, as_json=as_json)

    with_client(start)


def _moment(flag: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text.strip())
    except ValueError:
        raise BadInput(f"{flag} is no time.", "Write it like 2026-03-01T08:30Z.") from None
