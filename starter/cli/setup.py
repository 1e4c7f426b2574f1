"""`tidegate init` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from starter.cli.output import Exit, console, print_json, printable, say
from starter.cli.shared import AsJson, load_settings, with_catalog
from tidegate.core.errors import BadInput

_MARKS = {"ok": ("ok  ", "green"), "warning": ("note", "yellow")}


def init(
    datahub: Annotated[
        bool,
        typer.Option("--datahub", help="Also define tidegate's tags and properties in DataHub."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a configuration to start from, in shadow mode."""
    from tidegate.config.loading import config_path

    path = config_path()
    written = _write_example(path)
    if not (written or datahub):
        raise BadInput(f"{path} already exists.", "Edit it, or move it away first.")
    if written and not as_json:
        say(f"Wrote {path}, in shadow mode. Fill in your services, then run: tidegate doctor")
    report: dict[str, object] = {"config": path.absolute(), "mode": "shadow"}
    if datahub:
        from starter.client.definitions import define_all

        settings = load_settings()
        created = with_catalog(settings, lambda catalog: define_all(catalog.client, settings))
        defined = [urn for urn in created if created[urn]]
        present = [urn for urn in created if not created[urn]]
        report |= {"mode": settings.mode, "defined": defined, "already_defined": present}
        if not as_json:
            for urn in defined:
                say(f"Defined {urn}")
            say(f"DataHub at {settings.datahub.url} has all {len(created)} tags and properties.")
    if as_json:
        print_json(report)


def _write_example(path: Path) -> bool:
    """Write the example configuration. False if there is a file already."""
    from importlib.resources import files

    try:
        with path.open("xb") as file:
            file.write(files("starter").joinpath("tidegate.example.toml").read_bytes())
    except FileExistsError:
        return False
    except OSError as error:
        raise BadInput(
            f"{path} cannot be written ({error.strerror}).", "Choose another with TIDEGATE_CONFIG."
        ) from None
    return True


def doctor(
    write: Annotated[
        bool, typer.Option("--write", help="Also try each kind of read and write on DataHub.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check each service and token, and say how to fix what is wrong."""
    import asyncio

    from rich.text import Text

    from starter.cli.doctor_checks import diagnose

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
