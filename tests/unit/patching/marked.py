"""Checks files in which `«old|new»` marks an edit, `‼` a line to hand over, and `†` one to note."""

import re

from tests.unit.patching.folders import patch, write
from tidegate.patching.folder import write_patches

EDIT = re.compile(r"«([^|]*)\|([^»]*)»")


def lines_with(sign, files):
    numbered = ((path, enumerate(text.split("\n"), 1)) for path, text in files.items())
    return {(path, number) for path, lines in numbered for number, line in lines if sign in line}


def check(folder, files, **options):
    """Patch the files, and compare all that happens with their marks. Returns the report."""
    plain = {path: re.sub("[‼†]", "", text) for path, text in files.items()}
    before = {path: EDIT.sub(r"\1", text) for path, text in plain.items()}
    after = {path: EDIT.sub(r"\2", text) for path, text in plain.items()}
    report = patch(write(folder, before), **options)
    found = [(file.path, each) for file in report.manual for each in file.findings]
    assert {(path, each.line) for path, each in found} == lines_with("‼", files), found
    assert {(each.path, each.line) for each in report.notes} == lines_with("†", files), report.notes
    edited = {path: text for path, text in after.items() if text != before[path]}
    patched = {file.path: file.patched.decode() for file in report.patched}
    assert patched == edited, patched
    if edited:
        write_patches(folder, report.patched)
        assert patch(folder, **options).patched == ()
    return report
