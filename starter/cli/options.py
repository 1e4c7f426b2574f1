"""Arguments and flags that several commands share."""

from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
DatasetArgument = Annotated[
    str,
    typer.Argument(metavar="DATASET", help="A URN, a DataHub page URL or a table name."),
]
Renames = Annotated[
    list[str] | None,
    typer.Option("--rename", metavar="OLD:NEW", help="A renamed column. Repeatable."),
]
Drops = Annotated[
    list[str] | None,
    typer.Option("--drop", metavar="COLUMN", help="A dropped column. Repeatable."),
]
Retypes = Annotated[
    list[str] | None,
    typer.Option("--retype", metavar="COLUMN:TYPE", help="A column's new type. Repeatable."),
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return when the run ends or needs a person.")]
AsUser = Annotated[
    str | None,
    typer.Option(
        "--as",
        metavar="USER",
        help="Your DataHub user name or URN; it is recorded as a claim. [default: `user` in the "
        "configuration, else your login name]",
    ),
]
