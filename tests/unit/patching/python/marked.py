"""Sources in which `«old|new»` marks the expected edits."""

import re

from tests.unit.patching.folders import patched, write

_EDIT = re.compile("«(.*?)\\|(.*?)»")


def check(folder, files, **options):
    write(folder, {path: _EDIT.sub(r"\1", text) for path, text in files.items()})
    expected = {path: _EDIT.sub(r"\2", text) for path, text in files.items() if "«" in text}
    assert patched(folder, **options) == expected
