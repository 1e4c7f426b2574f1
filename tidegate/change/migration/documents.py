"""The files of a package that are for people, and the manifest that seals it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tidegate.change.migration.checkout import Checkout, SchemaPhase, TableBuilder
from tidegate.change.migration.moves import Move, compatibility_test, slug
from tidegate.code.files import read_source
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Block, Bullets, Code, Heading, Line, Listing, paragraph
from tidegate.core.value import digest_of
from tidegate.patching.file_patches import created, edited
from tidegate.patching.model import FilePatch, PatchReport

NOTES = "notes.md"
ROLLBACK = "rollback.md"
PULL_REQUEST = "pull-request.md"
MANIFEST = "manifest.json"
_MANIFEST_VERSION = 1
_GENERATED = "Generated from the request and this repository."
_PURPOSE = {
    "expand": "The table gets the new columns beside the old. No consumer's output changes.",
    "contract": "The old columns are removed. Merge this only once nothing reads them.",
}


@dataclass(frozen=True)
class PackageDocuments:
    """Writes what accompanies a phase's edits: its test, notes, rollback steps and manifest."""

    checkout: Checkout
    builder: TableBuilder
    phase: SchemaPhase

    @property
    def _folder(self) -> Path:
        return self.builder.home / "docs" / "migrations" / slug(self.checkout.request)

    def path(self, name: str) -> str:
        return self.checkout.path(self._folder / self.phase / name)

    @property
    def test_location(self) -> Path:
        """Where the compatibility test goes: with the project's tests, if it has any."""
        name = f"{slug(self.checkout.request)}_compatibility.sql"
        return (self.builder.tests or self._folder) / name

    def test(self) -> FilePatch:
        """The compatibility test, which compares the old columns with the new."""
        sql = compatibility_test(self.builder.relation, self.checkout.kept, self.checkout.rules)
        return self._file(self.test_location, sql)

    def prose(self, report: PatchReport) -> Iterator[FilePatch]:
        """The notes, the rollback steps and the pull request's text."""
        texts = {NOTES: self._notes(report), ROLLBACK: self._rollback()}
        for name, blocks in {**texts, PULL_REQUEST: self._pull_request(report)}.items():
            yield self._file(self.checkout.root / self.path(name), f"{to_markdown((*blocks,))}\n")

    def manifest(self, files: Sequence[FilePatch]) -> FilePatch:
        """The list of the package's files, with their hashes."""
        content = {
            "version": _MANIFEST_VERSION,
            "table": self.checkout.request.table,
            "phase": self.phase,
            "changes": [str(change) for change in self.checkout.request.changes],
            "sha256": hashes(files),
        }
        text = json.dumps(content, indent=2, ensure_ascii=False)
        return self._file(self.checkout.root / self.path(MANIFEST), f"{text}\n")

    def _file(self, location: Path, text: str) -> FilePatch:
        """Create a file, or edit the one that an earlier attempt left."""
        path = self.checkout.path(location)
        if location in self.checkout.index.files.locations:
            return edited(path, read_source(location), text, _GENERATED)
        return created(path, text, _GENERATED)

    def _opening(self, title: str) -> list[Block]:
        return [
            Heading(f"{title}: {self.checkout.request.table}"),
            paragraph(_PURPOSE[self.phase]),
            Bullets(tuple(map(_described, self.checkout.moves_in(self.phase)))),
        ]

    def _notes(self, report: PatchReport) -> list[Block]:
        blocks = [*self._opening(f"Notes on {self.phase}"), Heading("Rebuild order")]
        blocks += self.builder.deployment(self.phase)
        if report.builds:
            blocks += [
                paragraph("These read the table directly, and come after it:"),
                Bullets(tuple((Code(name),) for name in report.builds)),
            ]
        blocks += [
            Heading("Backfills downstream"),
            paragraph(
                "None is needed. Incremental models and snapshots that read the table keep their "
                "own column names, so their keys and their history stay valid."
            ),
        ]
        if self.phase == "expand":
            blocks += [
                Heading("Afterwards"),
                paragraph(
                    Code(self.checkout.path(self.test_location)),
                    " must return no row. Once the catalog shows the new columns, the consumers "
                    "move to them. The old ones go when the notice period has passed unread.",
                ),
            ]
        return blocks

    def _rollback(self) -> list[Block]:
        blocks: list[Block] = [Heading(f"Rolling back {self.phase}: {self.checkout.request.table}")]
        if self.phase == "expand":
            blocks.append(paragraph("First revert every consumer that reads a new column."))
        if self.builder.file.location in self.checkout.index.migrations:
            blocks.append(paragraph("Keep applied migrations, and put the steps in a new one."))
        else:
            blocks += [paragraph("Revert this change:"), Listing("git revert COMMIT")]
        return blocks + self.builder.rollback(self.phase)

    def _pull_request(self, report: PatchReport) -> list[Block]:
        lines = [(Code(each.path), f": {each.method}") for each in report.patched]
        lines += [
            (Code(f"{each.path}:{finding.line}"), f" needs a person. {finding.reason}")
            for each in report.manual
            for finding in each.findings
        ]
        return [
            *self._opening(self.phase.capitalize()),
            Heading("Files"),
            Bullets(tuple(lines)),
            paragraph("See ", Code(self.path(NOTES)), " and ", Code(self.path(ROLLBACK)), "."),
        ]


def hashes(files: Sequence[FilePatch]) -> dict[str, str | None]:
    """The hash of each file as the package leaves it; None for one that it deletes."""
    return {
        each.path: None if each.action == "delete" else digest_of(each.patched)
        for each in sorted(files, key=lambda file: file.path)
        if each.status == "patched"
    }


def _described(move: Move) -> Line:
    if not move.new:
        return Code(move.old), " is dropped"
    kind: Line = (", of type ", Code(move.new_type)) if move.new_type else ()
    return Code(move.old), " gives way to ", Code(move.new), *kind
