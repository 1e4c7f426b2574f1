"""The files of a package that are for people, and the manifest that seals it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tidegate.change.migration.checkout import Checkout, SchemaPhase, TableBuilder
from tidegate.change.migration.moves import Move, compatibility_test, slug
from tidegate.code.files import Unreadable, read_source
from tidegate.core.encoding import decode
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Block, Bullets, Code, Heading, Line, Listing, paragraph
from tidegate.core.steps import ManualStep, steps_prose
from tidegate.core.value import digest_of
from tidegate.patching.file_patches import created, deleted, edited
from tidegate.patching.model import GENERATED, OUTDATED_DOCUMENT, FilePatch, PatchReport

NOTES = "notes.md"
ROLLBACK = "rollback.md"
PULL_REQUEST = "pull-request.md"
MANIFEST = "manifest.json"
_DOCUMENTS = (NOTES, ROLLBACK, PULL_REQUEST, MANIFEST)
_MANIFEST_VERSION = 1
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
        return self._file(self.test_location, self._test_sql)

    def is_committed(self, file: FilePatch) -> bool:
        """Whether a file of the package goes into the repository. Documents do only on request."""
        is_document = (self.checkout.root / file.path).is_relative_to(self._folder)
        return self.checkout.request.commit_notes or not is_document or file.action == "delete"

    def removals(self) -> Iterator[FilePatch]:
        """Delete the documents that expand committed, unless the repository is to keep them."""
        for name in () if self.checkout.request.commit_notes else _DOCUMENTS:
            location = self._folder / "expand" / name
            if location in self.checkout.index.files.locations:
                with suppress(Unreadable):
                    file = read_source(location)
                    yield deleted(self.checkout.path(location), file, OUTDATED_DOCUMENT)

    def steps(self) -> tuple[ManualStep, ...]:
        """What a person does to deploy the phase. The test is one, unless the project runs it."""
        steps = self.builder.steps(self.phase)
        if self.phase == "expand" and not self.builder.tests:
            text = "Check that the old and the new columns agree. This must return no row."
            steps.append(ManualStep(text=text, command=self._test_sql))
        return tuple(steps)

    @property
    def _test_sql(self) -> str:
        return compatibility_test(self.builder.relation, self.checkout.kept, self.checkout.rules)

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
            return edited(path, read_source(location), text, GENERATED)
        return created(path, text, GENERATED)

    def _opening(self, title: str) -> list[Block]:
        return [
            Heading(f"{title}: {self.checkout.request.table}"),
            paragraph(_PURPOSE[self.phase]),
            Bullets(tuple(map(_described, self.checkout.moves_in(self.phase)))),
        ]

    def _notes(self, report: PatchReport) -> list[Block]:
        blocks = [*self._opening(f"Notes on {self.phase}"), Heading("Steps, in order")]
        blocks += steps_prose(self.steps())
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
                    "The compatibility test must return no row. Once the catalog shows the new "
                    "columns, the consumers move to them. The old ones go when the notice period "
                    "has passed unread.",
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
        committed = filter(self.is_committed, report.patched)
        lines = [(Code(each.path), f": {each.method}") for each in committed]
        lines += [
            (Code(f"{each.path}:{finding.line}"), f" needs a person. {finding.reason}")
            for each in report.manual
            for finding in each.findings
        ]
        return [
            *self._opening(self.phase.capitalize()),
            Heading("Files"),
            Bullets(tuple(lines)),
            paragraph("See ", Code(NOTES), " and ", Code(ROLLBACK), "."),
        ]


def texts_of(files: Iterable[FilePatch]) -> dict[str, str]:
    """The texts of the notes, the rollback steps and the manifest, by their file's name."""
    texts = {PurePosixPath(each.path).name: decode(each.patched)[0] for each in files}
    return {name: texts[name] for name in (NOTES, ROLLBACK, MANIFEST) if name in texts}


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
