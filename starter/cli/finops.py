"""`tidegate finops`: find the tables that nobody uses."""

import typer

app = typer.Typer(help="Find unused tables, and retire them safely.", no_args_is_help=True)
