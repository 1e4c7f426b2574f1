"""`tidegate init`, `doctor` and `worker`."""

from typing import Annotated

import typer

from starter.cli.options import AsJson
from starter.cli.output import Exit, console, print_json, printable, say
from tidegate.errors import BadInput

_MARKS = {"ok": ("ok  ", "green"), "warning": ("note", "yellow")}


def init(as_json: AsJson = False) -> None:
    """Write a configuration to start from, in shadow mode."""
    from importlib.resources import files

    from tidegate.config.loading import config_path

    path = config_path()
    try:
        with path.open("xb") as file:
            file.write(files("starter").joinpath("tidegate.example.toml").read_bytes())
    except FileExistsError:
        raise BadInput(f"{path} already exists.", "Edit it, or move it away first.") from None
    except OSError as error:
        raise BadInput(
            f"{path} cannot be written ({error.strerror}).", "Choose another with TIDEGATE_CONFIG."
        ) from None
    if as_json:
        print_json({"config": path.absolute(), "mode": "shadow"})
    else:
        say(f"Wrote {path}, in shadow mode. Fill in your services, then run: tidegate doctor")


def doctor(
    write: Annotated[
        bool, typer.Option("--write", help="Also prove compare-and-set on a scratch entity.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check each service and token, and say how to fix what is wrong."""
    import asyncio

    from rich.text import Text

    from starter.diagnosis import diagnose
    from tidegate.config import load_settings

    checks = asyncio.run(diagnose(load_settings(), write=write))
    statuses = {check.status for check in checks}
    if as_json:
        print_json({"ok": statuses <= _MARKS.keys(), "checks": checks})
    else:
        width = max(len(check.name) for check in checks)
        for check in checks:
            mark = _MARKS.get(check.status, ("FAIL", "bold red"))
            console().print(
                Text.assemble(mark, printable(f"  {check.name:<{width}}  {check.detail}"))
            )
    if "misconfigured" in statuses:
        raise typer.Exit(Exit.BAD_INPUT)
    raise typer.Exit(Exit.FAILURE if "unreachable" in statuses else Exit.FINE)


def worker() -> None:
    """Carry out runs until stopped."""
    import asyncio

    from tidegate.config import load_settings

    settings = load_settings()

    from worker.process import serve

    asyncio.run(serve(settings))
