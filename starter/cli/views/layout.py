"""Pages for the terminal: aligned rows that wrap, of text that is never read as markup."""

import re
from collections.abc import Iterable

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from starter.cli.output import console, printable

_WIDEST = 120

Row = tuple[Text, ...]


def print_page(parts: Iterable[RenderableType]) -> None:
    screen = console()
    with screen.capture() as page:
        for part in parts:
            screen.print(part, soft_wrap=isinstance(part, Text), width=min(screen.width, _WIDEST))
    screen.file.write(re.sub(r" +\n", "\n", page.get()))


def grid(rows: Iterable[Row]) -> RenderableType:
    """Only the last column wraps."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        for _ in row[len(table.columns) :]:
            table.add_column(no_wrap=len(table.columns) < len(row) - 1, overflow="fold")
        table.add_row(*row)
    return Padding(table, (0, 0, 0, 2), expand=False)


def plain(content: str, style: str = "") -> Text:
    return Text.assemble((printable(content), style))
