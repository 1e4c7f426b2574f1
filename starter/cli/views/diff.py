"""Edits as a unified diff: coloured on a terminal, and fit for `git apply` in a pipe."""

import sys
from collections.abc import Iterable

from starter.cli.output import say
from tidegate.patching.diff import git_patch, unified_diff
from tidegate.patching.model import FilePatch

_LINE_STYLES = (("---", "bold"), ("+++", "bold"), ("@@", "cyan"), ("-", "red"), ("+", "green"))


def print_diff(files: Iterable[FilePatch], prefix: str = "") -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(git_patch(file, prefix) for file in files)
        sys.stdout.buffer.flush()
        return
    for file in files:
        for line in unified_diff(file).removesuffix("\n").split("\n"):
            style = next((style for start, style in _LINE_STYLES if line.startswith(start)), None)
            say(line.removesuffix("\r"), style)
