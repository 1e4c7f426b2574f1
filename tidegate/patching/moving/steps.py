"""Makes one set of patches on top of another, without writing either."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.core.encoding import decode
from tidegate.patching.file_patches import created, edited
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


def line_before(before: str, after: str, line: int) -> int:
    """The line of a text that has become a line of its edit."""
    matcher = SequenceMatcher(None, before.split("\n"), after.split("\n"), autojunk=False)
    for _, first, last, new_first, new_last in matcher.get_opcodes():
        if new_first < line <= new_last:
            return max(min(first + line - new_first, last), 1)
    return line


def _both(first: FilePatch, second: FilePatch) -> FilePatch:
    if findings := sorted((*first.findings, *second.findings), key=lambda each: each.line):
        return FilePatch(path=first.path, status="manual", findings=tuple(findings))
    if second.action == "delete":
        return second.replace(original=first.original)
    if first.action == "create":
        return created(first.path, decode(second.patched)[0], first.method)
    file = SourceFile(Path(first.path), *decode(first.original))
    method = first.method if second.method in first.method else f"{first.method} {second.method}"
    both = edited(first.path, file, decode(second.patched)[0], method)
    is_proved = first.assurance == second.assurance == "proved"
    broad = first.broad or second.broad
    return both.replace(assurance="proved" if is_proved else "checked", broad=broad)
