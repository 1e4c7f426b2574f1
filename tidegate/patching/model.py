"""What the patcher is asked, and what it answers."""

from typing import Literal

from pydantic import ConfigDict, Field

from tidegate.code.words import Words
from tidegate.core.changes import Add, Change, Move, Rename, Schemas, Supersede
from tidegate.core.findings import Certainty, FindingKind
from tidegate.core.table_name import TableName
from tidegate.core.value import Value
from tidegate.patching.lessons import LearnedEdit

MAX_CODE_LENGTH = 300
"""How much of a line a finding quotes."""
GENERATED = "Generated from the request and this repository."
OUTDATED_DOCUMENT, OUTDATED_TEST = "Its phase is over.", "It compares the old columns."
"""The methods of a migration's own test and documents, when they are written and when deleted."""
TAKES_ALL_COLUMNS = (
    "This takes all of the table's columns, so an added one would alter its result. "
    "List the columns that it needs."
)


class PatchRequest(Value):
    """The changes to one table that code is to be patched for."""

    table: str
    changes: tuple[Change, ...]
    dialect: str | None = None
    schemas: Schemas = {}
    """The tables as they were before the change."""
    additions: tuple[Add, ...] = ()
    """Columns that the table gets. They can break a star, or capture another table's name."""
    other_names: tuple[str, ...] = ()
    """What else SQL calls the table, such as its name in a query engine."""
    move: Move | None = None
    """The table's new name, which it takes after its columns have changed."""
    still_to_follow: dict[str, tuple[Rename, ...]] = {}
    """Other dbt models that have their new names already, while the code reads the old ones."""
    fills: dict[str, str] = {}
    """For dropped columns, in lower case, the SQL value that a person gave for their uses."""

    @property
    def renames(self) -> list[Rename]:
        return [change for change in self.changes if isinstance(change, Rename)]

    @property
    def supersessions(self) -> list[Supersede]:
        return [change for change in self.changes if isinstance(change, Supersede)]

    @property
    def arrivals(self) -> list[Add]:
        """The columns that code has not known so far: the added ones, and successors."""
        return [*self.additions, *(Add(column=each.new_name) for each in self.supersessions)]

    @property
    def new_names(self) -> list[str]:
        """The names that renamed and added columns have afterwards."""
        return [each.new_name for each in self.renames] + [each.column for each in self.arrivals]


class Finding(Value):
    """A place that needs a person."""

    line: int
    reason: str
    code: str = ""
    """The line's text, stripped. It identifies the finding when lines above it move."""
    suggestions: tuple[LearnedEdit, ...] = ()
    """What people did in such a place before. The proof does not accept it here."""
    kind: FindingKind = FindingKind.UNSUPPORTED
    certainty: Certainty = Certainty.UNKNOWN
    """Findings that 0.1.0 stored have neither, and read as these defaults."""
    decides_rows: bool = Field(default=False, exclude_if=lambda decides: not decides)
    """It is a use in a filter, a join or a grouping."""


class Note(Value):
    """A place that cannot be decided, and that nothing ties to the table. It needs no person."""

    path: str
    line: int
    reason: str


class Edit(Value):
    """Whole lines before and after one edit, starting at `line` of the original."""

    line: int
    before: str
    after: str


class FilePatch(Value):
    """A file that the change affects. A `manual` file has findings and is left as it is."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: str
    status: Literal["patched", "manual"]
    findings: tuple[Finding, ...] = ()
    edits: tuple[Edit, ...] = ()
    assurance: Literal["proved", "checked"] | None = None
    method: str = ""
    """How the edit was proved or checked, as a sentence for the reviewer."""
    broad: bool = False
    """Whether the relation had to be wrapped because no smaller edit could be proved."""
    learned: tuple[LearnedEdit, ...] = ()
    """The edits that came from lessons."""
    suggestions: tuple[LearnedEdit, ...] = ()
    """What people preferred to such a patch before. The proof does not accept it here."""
    original: bytes = b""
    patched: bytes = b""
    action: Literal["edit", "create", "delete"] = "edit"

    @property
    def is_generated(self) -> bool:
        """Whether it only accompanies the real edits."""
        return self.method in (GENERATED, OUTDATED_DOCUMENT, OUTDATED_TEST)

    @property
    def content_before(self) -> bytes | None:
        """The file's bytes before the patch; None if it is created."""
        return None if self.action == "create" else self.original

    @property
    def content_after(self) -> bytes | None:
        """The file's bytes after the patch; None if it is deleted."""
        return None if self.action == "delete" else self.patched


class PatchReport(Value):
    """What a change does to a folder's code."""

    files: tuple[FilePatch, ...] = ()
    files_searched: int = 0
    readers: tuple[str, ...] = ()
    """Paths of all files that read the table, whether or not the change affects them."""
    builds: tuple[str, ...] = ()
    """The relations that those files create or fill, as the code names them."""
    affected_builds: tuple[str, ...] = ()
    """Those of them whose file needs an edit or a person."""
    notes: tuple[Note, ...] = ()
    """At most one for each file that is not in `files`."""
    remarks: tuple[str, ...] = ()
    """Sentences on the table itself, such as that its model has yet to be edited."""

    @property
    def patched(self) -> tuple[FilePatch, ...]:
        return tuple(file for file in self.files if file.status == "patched")

    @property
    def manual(self) -> tuple[FilePatch, ...]:
        return tuple(file for file in self.files if file.status == "manual")


def table_name(request: PatchRequest) -> str:
    """The changed table's own name, in lower case."""
    return TableName.parse(request.table).table.lower()


def remedy_for_loss(change: Change) -> str:
    """What to do about a use of a dropped column. Nothing can be advised for a redefined one."""
    return "Remove the use, or take the value from elsewhere." if change.kind == "drop" else ""


def changed_columns(request: PatchRequest) -> Words:
    """The changed columns' names; of a nested field, its own."""
    return Words(change.column.rpartition(".")[2] for change in request.changes)
