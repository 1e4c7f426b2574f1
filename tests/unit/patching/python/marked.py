"""Sources in which `«old|new»` marks the expected edits."""

import re

from tests.unit.patching.folders import patch, patched, write

_EDIT = re.compile("«(.*?)\\|(.*?)»")


def check(folder, files, **options):
    write(folder, {path: _EDIT.sub(r"\1", text) for path, text in files.items()})
    expected = {path: _EDIT.sub(r"\2", text) for path, text in files.items() if "«" in text}
    assert patched(folder, **options) == expected


def check_marks(folder, files, **options):
    """Just the lines that end in `# !` are handed over, and those that end in `# ?` are noted."""
    report = patch(write(folder, files), **options)
    found = {(file.path, each.line, "!") for file in report.manual for each in file.findings}
    found |= {(note.path, note.line, "?") for note in report.notes}
    lines = ((path, *each) for path in files for each in enumerate(files[path].split("\n"), 1))
    marked = {(path, n, line[-1]) for path, n, line in lines if line[-3:] in ("# !", "# ?")}
    assert found == marked, found ^ marked
    assert not report.patched
