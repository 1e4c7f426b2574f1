"""Reads a settings file into entries. Only the syntax is known, and templates are tolerated."""

import re
from itertools import count, pairwise
from operator import itemgetter
from pathlib import PurePath
from threading import Lock

from cachetools import LRUCache, cached

from tidegate.code.dbt import yaml_nodes
from tidegate.code.file_kinds import without_template_suffix
from tidegate.code.outline.brackets import read_brackets
from tidegate.code.outline.entries import MAX_DEPTH, Entry, Text
from tidegate.code.problems import Unparsable
from tidegate.code.words import word_set

_YAML = word_set(".yaml .yml")
_BRACKETS = word_set(".json .jsonc .json5 .jsonl .ndjson .avsc .tf .tfvars .hcl")
_SECTIONS = word_set(".toml .ini .cfg .conf .properties")
_XML = word_set(".xml .twb .tds .rdl .dtsx .ktr")
_KNOWN = _YAML | _BRACKETS | _SECTIONS | _XML
_MAX_ENTRIES = 300_000
_CACHED_CHARACTERS = 2_000_000
_NEW_DOCUMENT = re.compile(r"^---(?=\s)", re.M)
_TEMPLATE_TAG = re.compile(
    r"(?P<line>^[ \t]*\{\{.*\}\}[ \t]*\r?$|\{[%#].*?[%#]\})|\{\{.*?\}\}", re.M
)
_BEFORE_A_SCALAR = re.compile(r"""(?:[&!]\S*\s+)*(?:[|>].*\n|(?P<quote>["']))?""")
_XML_PART = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[(?P<data>.*?)\]\]>|<[?!][^>]*>|(?P<close></[^>]*>)
    |<(?P<tag>[\w:.-]+)(?P<attributes>(?:"[^"]*"|'[^']*'|[^<>"'])*+)>|(?P<text>[^<\s][^<]*)""",
    re.S | re.X,
)
_ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*(["'])(.*?)\2""", re.S)


def has_outline(path: PurePath) -> bool:
    """Whether the file's name shows a syntax that `read_outline` knows."""
    return _suffix(path) in _KNOWN


def read_outline(path: PurePath, text: str) -> list[Entry]:
    """The root of each document in a file. Callers share the entries. Raises Unparsable."""
    return list(_read(_suffix(path), text)[0])


@cached(LRUCache(_CACHED_CHARACTERS, itemgetter(1)), lock=Lock())
def _read(suffix: str, text: str) -> tuple[list[Entry], int]:
    """The roots, and their weight in the cache. A check asks about one file for many tables."""
    return _roots(suffix, text), len(text) + 1


def _roots(suffix: str, text: str) -> list[Entry]:
    if suffix in _YAML:
        return _read_yaml(text)
    if suffix in _XML:
        return [_read_xml(text)]
    root = read_brackets(text, has_sections=suffix in _SECTIONS)
    is_wrapped = len(root.children) == 1 and not root.children[0].key.written
    if is_wrapped:
        root = root.children[0]
        root.parent = None
    return [root]


def _suffix(path: PurePath) -> str:
    return without_template_suffix(path).suffix.lower()


def _read_yaml(text: str) -> list[Entry]:
    masked = _TEMPLATE_TAG.sub(lambda tag: (" " if tag["line"] else "_") * len(tag[0]), text)
    starts = [0, *(found.start() for found in _NEW_DOCUMENT.finditer(masked)), len(text)]
    roots = []
    for start, end in pairwise(starts):
        try:
            node = yaml_nodes.compose(masked[start:end])
        except yaml_nodes.InvalidYaml as error:
            raise Unparsable(start + error.offset, str(error)) from error
        if node:
            roots.append(_from_yaml(node, text, start))
    return roots


def _from_yaml(top: yaml_nodes.Node, text: str, shift: int) -> Entry:
    """An alias is read as a copy of its anchor, so it belongs to each entry that uses it."""
    root, made = Entry(), count()
    pending = [(top, root, 0)]
    while pending:
        node, entry, depth = pending.pop()
        if depth > MAX_DEPTH or next(made) > _MAX_ENTRIES:
            raise Unparsable(shift, "Its aliases make it too large.")
        if isinstance(node, yaml_nodes.ScalarNode):
            entry.value = _scalar(node, text, shift)
        elif isinstance(node, yaml_nodes.SequenceNode):
            pending += [(item, entry.add(), depth + 1) for item in node.value]
        for key, value in yaml_nodes.pairs(node):
            pending.append((value, entry.add(_scalar(key, text, shift)), depth + 1))
    return root


def _scalar(node: yaml_nodes.Node, text: str, shift: int) -> Text:
    start, end = (shift + offset for offset in yaml_nodes.span_of(node))
    lead = _BEFORE_A_SCALAR.match(text, start, end)
    quote = (lead and lead["quote"]) or ""
    start = lead.end() if lead else start
    return Text(text[start : end - len(quote)].rstrip(), start, quote)


def _read_xml(text: str) -> Entry:
    opened = [Entry()]
    for part in _XML_PART.finditer(text):
        if part["tag"]:
            element = opened[-1].add(Text(part["tag"], part.start("tag")))
            for each in _ATTRIBUTE.finditer(text, *part.span("attributes")):
                element.add(Text(each[1], each.start())).value = Text(each[3], each.start(3))
            if not part["attributes"].endswith("/"):
                opened.append(element)
        elif part["close"] and len(opened) > 1:
            opened.pop()
        elif part.lastgroup in ("data", "text"):
            entry = opened[-1].add() if opened[-1].value.written else opened[-1]
            entry.value = Text(part[part.lastgroup].rstrip(), part.start(part.lastgroup))
        if len(opened) > MAX_DEPTH:
            raise Unparsable(part.start(), "It is nested too deeply.")
    return opened[0]
