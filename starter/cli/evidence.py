"""`tidegate evidence`: submitting test reports to a change, and listing what it still lacks."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import Exit
from starter.cli.shared import AsJson, AsUser, with_client
from tidegate.core.errors import BadInput, SetupError
from tidegate.core.wording import printable

if TYPE_CHECKING:
    from starter.client.runs import RunClient
    from tidegate.change.evidence.checkout import ReportFile
    from tidegate.change.evidence.model import Binding, Bindings

_MOST_FILES = 500
_LONGEST_CLAIM = 1000


def evidence(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN] [FILE]...",
            help="A run's id, and JUnit XML or dbt's run_results.json and manifest.json.",
        ),
    ] = None,
    asset: Annotated[
        list[str] | None, typer.Option(metavar="CONSUMER", help="What was tested. Repeatable.")
    ] = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The changing column. Repeatable.")
    ] = None,
    schema_hash: Annotated[str | None, typer.Option(metavar="HASH", help="From `show`.")] = None,
    revision: Annotated[str | None, typer.Option(metavar="SHA", help="The tested commit.")] = None,
    environment: Annotated[str | None, typer.Option(metavar="NAME", help="Where it ran.")] = None,
    ci_run: Annotated[str | None, typer.Option(metavar="ID", help="Its id or URL.")] = None,
    draft: Annotated[
        bool, typer.Option("--draft", help="With no FILE: add the model's draft of each test.")
    ] = False,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Submit test reports for a change's obligations. With no FILE, list the gaps.

    Without RUN, the run and the bindings come from the checkout and the CI job. A flag fills a
    binding that a report lacks, never overrides one, and is recorded as a claim.
    """
    from tidegate.runs.keys import is_run_id

    if not arguments:
        raise BadInput("There is no run and no report.", "Name reports to submit, or a run.")
    first, *rest = arguments
    run_id = first if is_run_id(first) and not Path(first).is_file() else None
    files = [Path(each) for each in (rest if run_id else arguments)]
    claims = _claims(
        {
            "asset": asset or [],
            "field": field or [],
            "schema_hash": [schema_hash],
            "revision": [revision],
            "environment": [environment],
            "ci_run": [ci_run],
        }
    )
    if files and draft:
        raise BadInput("--draft is for the list of gaps.", "Leave out the files, or --draft.")
    if claims and not files:
        raise BadInput("There are bindings, but no report.", "Name the report files too.")
    if files:
        read = _read_files(files if run_id else _with_manifests(files))
        fine = with_client(lambda client: _submit(client, run_id, read, claims, user, as_json))
    else:
        fine = with_client(lambda client: _list_gaps(client, first, draft, as_json))
    raise typer.Exit(Exit.FINE if fine else Exit.NEEDS_PERSON)


def _claims(flags: "dict[Binding, list[str] | list[str | None]]") -> "Bindings":
    claims: Bindings = {}
    for binding, given in flags.items():
        values = tuple(value.strip() for value in given if value is not None)
        if not all(0 < len(value) <= _LONGEST_CLAIM and value.isprintable() for value in values):
            raise BadInput(
                f"--{binding.replace('_', '-')} is empty, too long or not plain text.",
                f"Give it one line of at most {_LONGEST_CLAIM:,} characters.",
            )
        if values:
            claims[binding] = values
    return claims


def _read_files(paths: list[Path]) -> "list[ReportFile]":
    from starter.client.checkout import report_file
    from tidegate.change.evidence.reading import MAX_BYTES, read_reports
    from tidegate.core.encoding import read_input
    from tidegate.core.value import digest_of

    if len(paths) > _MOST_FILES:
        raise BadInput(f"That is more than {_MOST_FILES} files.", "Send them in several goes.")
    contents = {
        path: read_input(path, MAX_BYTES, "Name the report files themselves.") for path in paths
    }
    by_digest = {digest_of(data): path for path, data in contents.items()}
    reports = read_reports([(printable(path.name), data) for path, data in contents.items()])
    return [report_file(by_digest[each.artifact.sha256], each) for each in reports]


def _with_manifests(paths: list[Path]) -> list[Path]:
    """Add the manifest that dbt left beside its results: it says what each test is about."""
    from tidegate.change.evidence.reading import MAX_BYTES

    beside = (each.with_name("manifest.json") for each in paths if each.name == "run_results.json")
    return [*paths, *(e for e in beside if e.is_file() and e.stat().st_size <= MAX_BYTES)]


async def _submit(
    client: "RunClient",
    run_id: str | None,
    files: "list[ReportFile]",
    claims: "Bindings",
    user: str | None,
    as_json: bool,
) -> bool:
    from starter.cli.views.evidence import print_no_run, print_submissions
    from starter.client.checkout import read_checkout, runs_for, submit_from, submit_to_named
    from starter.client.senders import identify_sender
    from tidegate.change.model import no_evidence_demanded

    if run_id:
        sender = await identify_sender(client, user)
        result = await submit_to_named(client, run_id, files, claims, sender)
        print_submissions([(run_id, result)], whole_suite=False, as_json=as_json)
        return result is not None and result.all_counted
    checkout = read_checkout(Path.cwd(), os.environ)
    runs = await runs_for(client, checkout)
    if not runs:
        place = f"the branch {checkout.branch}" if checkout.branch else "this checkout"
        why = f"No open change run waits for evidence from {place} at {checkout.commit[:12]}."
        print_no_run(None, why, as_json=as_json)
        return True
    if not runs[0].demands_evidence:
        print_no_run(runs[0].id, no_evidence_demanded(runs[0]), as_json=as_json)
        return True
    sender = await identify_sender(client, user)
    results = [(e.id, await submit_from(client, e, checkout, files, claims, sender)) for e in runs]
    print_submissions(results, whole_suite=True, as_json=as_json)
    return all(result and not result.has_fault for _, result in results)


async def _list_gaps(client: "RunClient", run_id: str, draft: bool, as_json: bool) -> bool:
    from starter.cli.views.evidence import gaps_in, print_gaps
    from starter.client.runs import load_command_result, load_evidence_report
    from tidegate.change.model import ChangeRun
    from tidegate.clients import advice

    settings, run = client.settings, await client.get(run_id)
    if draft and settings.model is None:
        raise SetupError("No model is configured.", "Add [model] to the configuration.")
    evidence_report = load_evidence_report(client.store, run)
    lacking = [
        each.obligation.asset
        for each in gaps_in(evidence_report)
        if not each.obligation.is_attestable
    ]
    drafts = await advice.ask_for_tests(settings.model, run, lacking) if draft else {}
    print_gaps(
        run, evidence_report, drafts, load_command_result(client.store, run), as_json=as_json
    )
    return not isinstance(run, ChangeRun) or run.is_ready
