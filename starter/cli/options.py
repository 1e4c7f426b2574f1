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
