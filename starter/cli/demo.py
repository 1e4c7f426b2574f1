"""`tidegate demo`: the whole job on a small shop, told as it happens."""

import shlex
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from starter.cli.output import console, print_json, printable, say
from starter.cli.shared import AsJson

if TYPE_CHECKING:
    from devstack.stack import Stack

_INTERRUPTED = 130


def demo(
    context: typer.Context,
    story: Annotated[
        str,
        typer.Argument(metavar="[STORY]", help="What to show: drift, change, finops or incident."),
    ] = "drift",
    keep: Annotated[
        bool, typer.Option("--keep", help="Stop at the approval and leave everything running.")
    ] = False,
    deploy: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Build and ingest what was merged in a kept demo."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Watch tidegate look after a small shop, on a local stack that it sets up itself."""
    from devstack.tools import require_dbt, stay_local

    require_dbt()
    stay_local()
    from devstack.demo import runner

    narrator = _Narrator(on_stderr=as_json)
    command_line = partial(_run_command, context)
    if deploy:
        runner.deploy(deploy, narrator, command_line)
        if as_json:
            print_json({"deployed": True})
        return
    began = time.monotonic()
    run, stack = runner.play(story, narrator, command_line, keep=keep)
    if as_json and keep:
        print_json(run | stack.summary() | {"sign_in_url": stack.sign_in_link(run["run_id"])})
    elif as_json:
        print_json(run)
    elif keep:
        _say_how_to_go_on(run, stack, needs_deployments=runner.STORIES[story].needs_deployments)
    else:
        say(f"\nDone in {time.monotonic() - began:.0f} s, and cleaned up.", style="bold green")
        say("To look around, and to approve and merge by hand, run the demo with --keep.")


def _run_command(context: typer.Context, arguments: Sequence[str]) -> int:
    status = context.find_root().command.main(arguments, "tidegate", standalone_mode=False)
    if status == _INTERRUPTED:
        raise KeyboardInterrupt
    return int(status or 0)


class _Narrator:
    def __init__(self, *, on_stderr: bool) -> None:
        self._console = console(stderr=on_stderr)
        # Fixed, because the demo captures both streams while one of its commands runs.
        self._console.file = sys.stderr if on_stderr else sys.stdout
        self._steps = 0

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

        self._steps += 1
        self._console.print(f"\n{self._steps}. {title}", style="bold")
        columns = ("  ", SpinnerColumn(), TimeElapsedColumn())
        progress = Progress(*columns, console=self._console, transient=True)
        if not self._console.is_interactive:
            yield
            return
        with progress:
            progress.add_task(title, total=None)
            yield

    def tell(self, text: str, style: str | None = None) -> None:
        self._console.print(f"   {printable(text)}", style=style)


def _say_how_to_go_on(run: dict[str, Any], stack: "Stack", *, needs_deployments: bool) -> None:
    program, folder = _this_program(), shlex.quote(str(stack.folder))
    say("\nThe run is waiting for you, and the stack is still up.", style="bold")
    for name, place in stack.places(run["run_id"]).items():
        say(f"   {name:<18}{place}")
    say(f"   For a new link to the page: {program} dev up --dir {folder}", style="dim")
    say("\nApprove it on the review page, or here:", style="bold")
    for name, value in stack.env.items():
        say(f"   export {name}={shlex.quote(value)}", style="cyan")
    say(f"   {program} approve {run['run_id']}", style="cyan")
    for pull_request in run["pull_requests"]:
        say(f"\nMerge {pull_request['url']}", style="bold")
    if needs_deployments:
        say("\nDeploy it:", style="bold")
        say(f"   {program} demo --deploy {folder}", style="cyan")
    say("\nSee it finish, and stop the stack:", style="bold")
    say(f"   {program} show {run['run_id']}", style="cyan")
    say(f"   {program} dev down --dir {folder}", style="cyan")


def _this_program() -> str:
    """How the user's shell reaches this command; after `make demo` it is not on PATH."""
    script, on_path = Path(sys.executable).with_name("tidegate"), shutil.which("tidegate")
    if on_path and (not script.exists() or script.samefile(on_path)):
        return "tidegate"
    return shlex.join([str(script)] if script.exists() else [sys.executable, "-m", "starter"])
