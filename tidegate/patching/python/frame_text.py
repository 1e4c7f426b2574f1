"""Reads from a frame's code the names in its options, its quotes and its renames."""

import re
from collections.abc import Iterator

import libcst as cst

from tidegate.code.python.syntax import ParsedModule
from tidegate.code.python.values import DictValue, Text, Values, texts_in
from tidegate.core.changes import Rename


def renames_back(rename: Rename, code: str) -> bool:
    """Whether the code maps the column's new name to its old one."""
    new, old = re.escape(rename.new_name), re.escape(rename.column)
    pattern = (
        rf"""(?<!\w){new}[\\"'`]*(\s*:\s*["']|\)\.alias\(["']|\s+as\s+[\\"'`]*){old}(?!\w)"""
        rf"""|renamed\(\s*["']{new}["']\s*,\s*["']{old}["']"""
        rf"""|\*\*\{{[^}}]*{old}["']: ["']{new}["']|\b{old}=["']{new}["']"""
    )
    return bool(re.search(pattern, code, re.I))


def names_in(values: Values) -> Iterator[Text]:
    yield from texts_in(values)
    for value in values:
        for keys, _ in value.entries if isinstance(value, DictValue) else ():
            yield from texts_in(keys)


def quote_at(syntax: ParsedModule, node: cst.CSTNode) -> str:
    """The quote that the call uses, which is also the one that an f-string around it allows."""
    around = (each for each in syntax.ancestors(node) if isinstance(each, cst.FormattedString))
    if outer := next(around, None):
        return "'" if outer.end[0] == '"' else '"'
    found = re.search("[\"']", syntax.code(node))
    return found[0] if found else '"'
