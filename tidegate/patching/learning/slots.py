"""The slots of an edit's shape, and the names that a change gives them."""

import re
from dataclasses import dataclass

from tidegate.code.sql.dialects import Rules, read_type, rules_to_try
from tidegate.code.sql.schemas import columns_of
from tidegate.core.changes import Loss, Rename, Retype, Supersede
from tidegate.patching.learning.syntax import Token
from tidegate.patching.lessons import ChangeKind
from tidegate.patching.model import PatchRequest, table_name

SLOT = re.compile(r"<\w[\w ]*>")
COLUMN = "<column>"
"""A use of the column under its old name, with whatever qualifier it has."""
NEW_COLUMN = "<new column>"
OLD_NAME, NEW_NAME = "<old name>", "<new name>"
"""Never qualified, as after AS."""
OLD_STRING, NEW_STRING = "<old name in quotes>", "<new name in quotes>"
OLD_TYPE = "<old type>"
TABLE, TABLE_NAME = "<table>", "<table name>"
STAR = "<star>"
ALL_COLUMNS = "<all columns>"
BLANKS = ("<name>", "<value>")
"""What a person wrote that cannot be worked out from the place or the change."""


@dataclass(frozen=True)
class ChangedColumn:
    """One column that the request changes, with its old and new name."""

    request: PatchRequest
    rules: Rules
    table: str
    old: str
    new: str
    kind: ChangeKind
    old_type: str | None

    def anchor(self, token: Token) -> str | None:
        """The slot of a token that the change bears on."""
        if token.kind == "value":
            return OLD_STRING if token.in_jinja and token.name == self.old.lower() else None
        if token.kind == "name" and token.name == self.old.lower():
            return COLUMN
        if token.kind in ("name", "relation") and token.name == self.table:
            return TABLE
        return STAR if token.is_star else None

    def is_old_type(self, text: str) -> bool:
        old = read_type(self.old_type, self.rules)
        return old is not None and read_type(text, self.rules) == old

    def all_columns(self, qualifier: str, keyword_as: str = "as") -> list[str]:
        """The table's remaining columns under their old names. Empty without its schema."""
        changes, write = self.request.changes, self.rules.write
        renamed = {c.column.lower(): c.new_name for c in self.request.renames}
        dropped = {c.column.lower() for c in changes if isinstance(c, Loss)}
        return [
            f"{qualifier}{write(renamed[name.lower()])} {keyword_as} {write(name)}"
            if name.lower() in renamed
            else qualifier + write(name)
            for name in columns_of(self.request.table, self.request.schemas) or ()
            if name.lower() not in dropped
        ]


def columns_changed_by(request: PatchRequest) -> list[ChangedColumn]:
    """Each changed column once, with its rename and its new type taken together."""
    schema = columns_of(request.table, request.schemas) or {}
    types = {name.lower(): kind for name, kind in schema.items()}
    rules, table = rules_to_try(request.dialect)[0], table_name(request)
    changed_columns = []
    # No lesson is about a superseded column, whose one repair is the coalesce.
    taught = [each for each in request.changes if not isinstance(each, Supersede)]
    for column in dict.fromkeys(change.column for change in taught):
        changes = [change for change in taught if change.column == column]
        new = next((c.new_name for c in changes if isinstance(c, Rename)), column)
        retype = next((c for c in changes if isinstance(c, Retype)), None)
        old_type = (retype.old_type if retype else None) or types.get(column.lower())
        first = retype or changes[0]
        # People mend the uses of a redefined column as they do those of a dropped one.
        kind: ChangeKind = "drop" if isinstance(first, Loss) else first.kind
        changed_columns.append(ChangedColumn(request, rules, table, column, new, kind, old_type))
    return changed_columns
