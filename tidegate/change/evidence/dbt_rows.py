"""Tells from compiled SQL whether dbt ran with `--empty` or `--sample`.

dbt 2 records neither flag in run_results.json. Both wrap each `ref` and `source` in a subquery of
a fixed form, which people and macros now and then write too.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

EMPTY = "With --empty, dbt read no rows."
SAMPLED = "With --sample, dbt read only some of the rows."
UNKNOWN = (
    "dbt 2 shows --empty and --sample only in compiled SQL, and this file has none. "
    "Give the same run's manifest.json along with it."
)
_NO_ROWS = "Its SQL reads no rows from any table, as with --empty."

_NOT_CODE = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)|('[^']*')", re.DOTALL)
_PART = r'(?:"[^"\n]{1,255}"|`[^`\n]{1,255}`|[\w$-]+)'
_NAME = rf"{_PART}(?:\.{_PART}){{0,3}}"
_RELATION = re.compile(rf"\b(?:from|join)\s+({_PART}(?:\.{_PART})+)", re.IGNORECASE)
_EMPTIED = re.compile(rf"\(select \* from ({_NAME})(?: where false)? limit 0\)")
_SAMPLED = re.compile(
    rf"\(select \* from {_NAME} where [^\n']{{1,300}} (?:>=|<) (?:\w+\()?"
    r"'(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:\+00:00|Z))'"
)


@dataclass(frozen=True)
class NodeSql:
    """What is known of the SQL that one node ran."""

    compiled: str
    template: str = ""
    relation: str = ""
    """What it builds, which an incremental model also reads."""
    is_microbatch: bool = False
    """Such a model's inputs are cut by time in a full run too."""


def why_not_all_rows(nodes: Mapping[str, NodeSql]) -> dict[str, str]:
    """Return, for each node of one run that did not read all the rows, a sentence that says so."""
    reads = {key: _reads(node) for key, node in nodes.items()}
    emptied = sum(1 for none, _ in reads.values() if none)
    in_full = sum(1 for none, whole in reads.values() if whole and not none)
    # Neither is proof alone: --empty leaves a table that is named outright as it is.
    if emptied > in_full:
        return dict.fromkeys(nodes, EMPTY)
    # Only tables with an `event_time` are cut, but all that is built on them has less to read.
    if any(map(_is_sampled, nodes.values())):
        return dict.fromkeys(nodes, SAMPLED)
    return {key: _NO_ROWS for key, (none, whole) in reads.items() if none and not whole}


def relations_in(sql: str) -> list[str]:
    """List the tables that compiled SQL reads. dbt writes each as a dotted name, unlike a CTE."""
    return list(dict.fromkeys(map(unquoted, _RELATION.findall(_NOT_CODE.sub(" ", sql)))))


def unquoted(relation: str) -> str:
    """Return a relation's name without quotes, in one case."""
    return re.sub('["`]', "", relation).casefold()


def _reads(node: NodeSql) -> tuple[set[str], set[str]]:
    """The tables that dbt emptied for the node, and those that it read whole."""
    code = _NOT_CODE.sub(" ", node.compiled)
    whole = set(relations_in(_EMPTIED.sub("()", code))) - {unquoted(node.relation)}
    wrapped = _EMPTIED.findall(code)
    is_written_out = len(wrapped) <= node.template.count("limit 0)")
    return set() if is_written_out else set(map(unquoted, wrapped)) - whole, whole


def _is_sampled(node: NodeSql) -> bool:
    code = _NOT_CODE.sub(lambda found: found[1] or " ", node.compiled)
    return not node.is_microbatch and any(e not in node.template for e in _SAMPLED.findall(code))
