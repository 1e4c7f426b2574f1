"""What a phase asks of the code that builds the table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

from tidegate.code.files import SourceFile
from tidegate.core.encoding import decode
from tidegate.core.prose import Block
from tidegate.patching.model import FilePatch

Alteration = Literal["expand", "contract"]


class Builder(Protocol):
    """The code that builds the table: a dbt node, or SQL that creates it."""

    file: SourceFile
    """Where the table is defined."""
    home: Path
    """The folder of the project that it belongs to."""
    relation: str
    """How a query in that project names the table."""
    tests: Path | None
    """Where the project keeps its tests, if it has a place for them."""

    def is_only_definition(self, file: SourceFile) -> bool:
        """Whether the file holds nothing that could be a consumer."""

    def columns(self, patches: Sequence[FilePatch] = ()) -> Sequence[str] | None:
        """The names that it gives with the patches applied; None if the code does not tell."""

    def edits(self, phase: Alteration) -> list[FilePatch]:
        """The patches that make the phase's change. May raise NeedsPerson, about `file`."""

    def deployment(self, phase: Alteration) -> list[Block]:
        """How to deploy the edits."""

    def rollback(self, phase: Alteration) -> list[Block]:
        """What to do after they are reverted."""


def text_after(patches: Sequence[FilePatch], path: str, default: str) -> str:
    """A file's text with the patches applied; `default` if none edits it."""
    found = (each for each in patches if each.path == path and each.status == "patched")
    return next((decode(each.patched)[0] for each in found), default)
