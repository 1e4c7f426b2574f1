"""The `tidegate` command: which commands there are, and how errors leave."""

import sys

import typer

from starter.cli import demo, dev, impact, patch
from starter.cli.output import Exit, note, print_json
from tidegate.errors import BadInput, TidegateError

app = typer.Typer(
    help="Repair what a schema change breaks, prove the repair, and record it in DataHub.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(patch.patch)
app.command()(impact.impact)
app.command()(demo.demo)
app.add_typer(dev.app, name="dev")


def main() -> None:
    try:
        app(prog_name="tidegate")
    except TidegateError as error:
        note(str(error), style="red")
        if "--json" in sys.argv:
            print_json({"error": str(error)})
        sys.exit(Exit.BAD_INPUT if isinstance(error, BadInput) else Exit.FAILURE)
