"""Makes one set of patches on top of another, without writing either."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.core.encoding import decode
from tidegate.patching.file_patches import edited
from tidegate.patching.model import FilePatch


def after(index: ProjectIndex, files: Iterable[FilePatch]) -> ProjectIndex:
    """The index of the folder as it is once these patches are applied."""
    root = index.files.root
    folder = root.parent if root.is_file() else root
    patched = (each for each in files if each.status == "patched")
    overlay = {(folder / each.path).resolve(): each.content_after for each in patched}
    return index.overlaid({**index.files.overlay, **overlay}) if overlay else index


def in_sequence(first: Sequence[FilePatch], second: Sequence[FilePatch]) -> tuple[FilePatch, ...]:
    """One patch for each path, where `second` was made on the outcome of `first`."""
    files = {each.path: each for each in first}
    for each in second:
        files[each.path] = _both(files[each.path], each) if each.path in files else each
    return tuple(files[path] for path in sorted(files))


def _both(first: FilePatch, second: FilePatch) -> FilePatch:
    if findings := sorted((*first.findings, *second.findings), key=lambda each: each.line):
        return FilePatch(path=first.path, status="manual", findings=tuple(findings))
    if second.action == "delete":
        return second.replace(original=first.original)
    if first.action == "create":
        return first.replace(patched=second.patched)
    file = SourceFile(Path(first.path), *decode(first.original))
    both = edited(first.path, file, decode(second.patched)[0], f"{first.method} {second.method}")
    is_proved = first.assurance == second.assurance == "proved"
    return both.replace(assurance="proved" if is_proved else "checked", broad=first.broad)
