"""Judges a template that takes its tables from `graph.nodes`, which our renderings leave empty."""

import re
from collections.abc import Iterator

from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.searches import walks_the_nodes
from tidegate.code.problems import Problem
from tidegate.code.words import word_set
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.dbt.spelt_uses import SpeltUses
from tidegate.patching.patcher import FileResult

_REASON = "This takes tables from dbt's graph, and may find the changed one."
_TEST = re.compile(r"{%[-+]?\s*(?:if|elif|for)\b.*?%}|\b(?:select|reject)attr\([^)]*\)", re.S)
_PICKS = re.compile(r"""[.'"](?:name|alias|tags|fqn|meta|schema|group|\w*path)\b""")
_TESTS_A_PIECE = re.compile(r"""swith\b|\bre\.|['"]\s+in\s+[\w.]+(?:name|alias|path)\b""")
_LEAVES_OUT = re.compile(r"!=|\bnot\s+in\b|\bnot\s+\w+\.|\brejectattr\b")
_CONFIG_CALL = re.compile(r"\bconfig\s*\(.*?\)\s*-?}}", re.S)
_JINJA = re.compile(r"{[{%].*?[%}]}", re.S)
_STRING = re.compile(r"""['"]([\w/.-]{2,})['"]""")
_GRAPH_WORDS = word_set("""
    nodes model models seed snapshot resource_type package_name name alias tags fqn meta schema
    group path original_file_path config equalto eq in
""")


def graph_walks(template: RenderedTemplate, spelt: SpeltUses) -> FileResult:
    """A problem if a walk may pick the changed table and use its column; else at most a note."""
    nodes, manifest = template.renderer.lookup.builders, template.renderer.manifest
    walks = list(_walks(template)) if nodes else []
    offset = template.excerpt.start + max(template.code.find("graph"), 0)
    found = (Problem.unknown(FindingKind.RUNTIME, offset, _REASON),)
    for walk in walks:
        may_use = spelt.names_column or spelt.takes_all_columns(walk + template.code)
        if may_use and any(_may_pick(walk, template.code, node, manifest) for node in nodes):
            return FileResult(problems=found)
    return FileResult(notes=found if walks and spelt.names_column else ())


def _walks(template: RenderedTemplate) -> Iterator[str]:
    """The code that walks the nodes, where it or the template goes on to read a table."""
    for code in (template.code, *(each.excerpt.text for each in template.macros)):
        if "graph" in code and walks_the_nodes(code, template.code):
            yield code


def _may_pick(walk: str, template: str, node: DbtNode, manifest: Manifest) -> bool:
    """A walk that picks by name, path or tag picks only what its strings or its caller's fit."""
    tests = " ".join(each for each in _TEST.findall(walk) if _PICKS.search(each))
    if not tests or _LEAVES_OUT.search(tests) or "continue" in walk:
        return True
    given = " ".join(_JINJA.findall(_CONFIG_CALL.sub("}}", template)))
    wanted = {each.lower().strip("_/.") for each in _STRING.findall(tests + given)}
    wanted -= {*_GRAPH_WORDS, node.package.name.lower(), ""}
    labels = _labels(node, manifest)
    # A string is a whole word of a label, unless the walk tests for a piece of one.
    shape = "{}" if _TESTS_A_PIECE.search(tests) else r"(?<![^\W_]){}(?![^\W_])"
    phrases = (shape.format(re.escape(each)) for each in wanted)
    return not wanted or any(re.search(each, labels) for each in phrases)


def _labels(node: DbtNode, manifest: Manifest) -> str:
    """All that a walk may know a node by: its name, its path and its config."""
    configs = [manifest.config(node, key) for key in ("alias", "schema", "tags", "meta", "group")]
    path = "/".join(["models", *node.config_path[1:]])
    return " ".join([path, *map(str, configs), *_CONFIG_CALL.findall(node.code)]).lower()
