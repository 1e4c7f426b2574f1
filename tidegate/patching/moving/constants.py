"""Finds Python's constants by their value, without parsing a module."""

import re

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView
from tidegate.code.words import Words


def constants_holding(files: FileView, pattern: str) -> Words:
    """The names that any module or class sets to a string which matches the pattern."""
    value = re.compile(rf"""["']{pattern}["']""", re.I)
    assigned = re.compile(rf"^[ \t]*(\w+)(?::[^=\n]+)? *= *f?{value.pattern}[^,]", re.I | re.M)
    texts = (files.text(each) for each in files.locations if kind_of(each) is FileKind.PYTHON)
    return Words(name for text in filter(value.search, texts) for name in assigned.findall(text))
