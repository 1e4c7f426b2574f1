"""`tidegate evidence`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, AsUser, RunArgument
from starter.cli.output import Exit
from tidegate.core.errors import BadInput, SetupError

if TYPE_CHECKING:
    from starter.client.runs import RunClient
    from tidegate.change.evidence.model import Binding, Bindings
    from tidegate.change.evidence.state import Submission

_MOST_FILES = 500
_LONGEST_CLAIM = 1000


def evidence(
    run_id: RunArgument,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE", help="JUnit XML, or dbt's run_results.json and manifest.json."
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

    A flag fills a binding that a report lacks, never overrides one, and is recorded as a claim.
    """
    from starter.cli.session import with_directory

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
        submission = _read(files, claims)
        fine = with_directory(lambda directory: _send(directory, run_id, submission, user, as_json))
    else:
        fine = with_directory(lambda directory: _list_gaps(directory, run_id, draft, as_json))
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


def _read(files: list[Path], claims: "Bindings") -> "Submission":
    from tidegate.change.evidence.reading import read_reports
    from tidegate.change.evidence.state import Submission
    from tidegate.change.service import read_bounded
    from tidegate.core.wording import printable

    if len(files) > _MOST_FILES:
        raise BadInput(f"That is more than {_MOST_FILES} files.", "Send them in several goes.")
    contents = []
    for path in dict.fromkeys(files):
        try:
            contents.append((printable(path.name), read_bounded(path)))
        except OSError as error:
            raise BadInput(
                f"{path} cannot be read ({error.strerror}).", "Name the report files themselves."
            ) from None
    return Submission(reports=read_reports(contents), claims=claims)


async def _send(
    directory: "RunClient", run_id: str, submission: "Submission", user: str | None, as_json: bool
) -> bool:
    from starter.cli.session import principal
    from starter.cli.views.evidence import print_weighing
    from starter.client.signals import submit_evidence

    weighing = await submit_evidence(
        directory, run_id, submission, principal(directory.settings, user)
    )
    print_weighing(run_id, weighing, as_json=as_json)
    return weighing is not None and weighing.all_counted


async def _list_gaps(directory: "RunClient", run_id: str, draft: bool, as_json: bool) -> bool:
    from starter.cli.views.evidence import gaps_in, print_gaps
    from starter.client.details import load_command_weighing, load_dossier
    from tidegate.change.run import ChangeRun
    from tidegate.clients import advice

    settings, run = directory.settings, await directory.get(run_id)
    if draft and settings.model is None:
        raise SetupError("No model is configured.", "Add [model] to the configuration.")
    dossier = load_dossier(directory.store, run)
    lacking = [each.obligation.asset for each in gaps_in(dossier)]
    drafts = await advice.drafted_tests(settings.model, run, lacking) if draft else {}
    print_gaps(run, dossier, drafts, load_command_weighing(directory.store, run), as_json=as_json)
    return not isinstance(run, ChangeRun) or run.is_ready
