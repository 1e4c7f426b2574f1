"""`tidegate incident --dry-run`: what a run would send, from DataHub and the grants alone."""

import asyncio
import json

from starter.cli.output import print_json, say
from tidegate.catalog.model import Dataset, may_write
from tidegate.catalog.naming import asset_label
from tidegate.clients.datahub import open_reader
from tidegate.config import Settings, load_settings
from tidegate.core.wording import count
from tidegate.incident.datahub import read_earlier, read_exposure
from tidegate.incident.model import ControlStep, Exposure, IncidentReport, IncidentState
from tidegate.incident.playbooks import plan_controls
from tidegate.incident.receipts import preview, request_body
from tidegate.incident.rules import incident_key, plan_steps
from tidegate.reports.undo import request_words


def preview_incident(dataset_name: str, report: IncidentReport, *, as_json: bool) -> None:
    """Print the controls that a run would send, and why it would skip the others."""
    settings = load_settings()
    dataset, exposure, response = asyncio.run(_plan(settings, dataset_name, report))
    obstacle = _obstacle(settings, dataset)
    if as_json:
        print_json(
            {
                "run_id": None,
                "dataset": dataset.urn,
                "incident_id": report.incident_id,
                "obstacle": obstacle,
                "lineage_complete": exposure.complete,
                "gaps": exposure.gaps,
                "controls": [_status(response.alarm, step) for step in response.steps],
                "unlisted_controls": response.unlisted_controls,
                "exposed": response.exposed,
            }
        )
        return
    say(f"{dataset.table}: {count(len(exposure.assets), 'asset')} exposed.", style="bold")
    for step in response.steps:
        _print(response, step)
    if others := [
        asset_label(each.urn, each.name) for each in response.exposed if not each.has_playbook
    ]:
        say(f"\nNo playbook: {', '.join(others)}")
    for warning in filter(None, (*exposure.gaps, obstacle)):
        say(f"\n{warning}", style="yellow")
    say("\nThis was a dry run: nothing was sent.", style="dim")


async def _plan(
    settings: Settings, name: str, report: IncidentReport
) -> tuple[Dataset, Exposure, IncidentState]:
    async with open_reader(settings.datahub) as catalog:
        dataset = await catalog.resolve(name)
        exposure = await read_exposure(catalog.client, settings, dataset)
        report, recorded = await read_earlier(catalog.client, incident_key(dataset, report), report)
    controls = plan_controls(exposure.assets, settings.grants)
    return dataset, exposure, plan_steps(report, exposure, controls, recorded)


def _obstacle(settings: Settings, dataset: Dataset) -> str | None:
    if settings.shadow:
        return 'The mode is "shadow", so a run would send nothing.'
    if not may_write(dataset, settings.datahub.write_allowlist):
        return "The dataset is not on datahub.write_allowlist, so a run would send nothing."
    return None


def _status(report: IncidentReport, step: ControlStep) -> dict[str, object]:
    status = preview(report.incident_id, step.control, report.window)
    return status if step.due else status | {"would_send": False, "reason": _why_not(step)}


def _why_not(step: ControlStep) -> str:
    assert step.receipt, "only a receipt keeps a step from being due"
    return step.control.objection or f"It was sent before, and is {step.receipt.status}."


def _print(response: IncidentState, step: ControlStep) -> None:
    report, control = response.alarm, step.control
    say(f"\n{request_words(response, control)}", style="bold")
    if not step.due:
        say(f"  Not sent. {_why_not(step)}", style="yellow")
        return
    say(f"  POST {control.endpoint}{', once approved' if control.requires_approval else ''}")
    say(f"  Idempotency-Key: {step.key}")
    say(f"  {json.dumps(request_body(report.incident_id, control, report.window))}")
