"""A patched file as a unified diff."""

import re
from difflib import unified_diff as diff_lines

from tidegate.model.patches import FilePatch
from tidegate.patching.encoding import decode


def unified_diff(file: FilePatch) -> str:
    """For people to read, whatever the file's encoding. Empty for a `manual` file."""
    return _diff(file.path, decode(file.original)[0], decode(file.patched)[0])


def git_patch(file: FilePatch, folder: str = "") -> bytes:
    """The file's own bytes, for `git apply`. `folder` leads from the repository's top to it."""
    path = (folder + file.path).encode("utf-8", "surrogateescape")
    # Latin-1 carries any bytes through difflib unchanged.
    texts = (part.decode("latin-1") for part in (path, file.original, file.patched))
    return _diff(*texts).encode("latin-1")


def _diff(path: str, before: str, after: str) -> str:
    lines = diff_lines(_lines(before), _lines(after), _header(f"a/{path}"), _header(f"b/{path}"))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    """Only a line feed ends a line for git, unlike for `str.splitlines`."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _header(path: str) -> str:
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\{ord(found[0]):03o}", path)
    if escaped != path:
        return f'"{escaped}"'
    return f"{path}\t" if " " in path else path
