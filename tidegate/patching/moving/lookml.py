"""Moves a table in LookML: in `sql_table_name`, in derived tables and in subqueries."""

import re
from collections.abc import Iterator
from functools import partial

from tidegate.code.embedded.masking import is_statement
from tidegate.code.files import SourceFile
from tidegate.code.lookml.syntax import UNKNOWN, LookmlNode, parse, render
from tidegate.code.source_map import SourceMap
from tidegate.core.table_name import TableName
from tidegate.patching.moving.assembled import Assembled, carried, rendered, shifted
from tidegate.patching.moving.sql import SqlMover
from tidegate.patching.patcher import FileResult

_NAMES_ITS_SOURCE = ("sql_table_name", "derived_table", "extends", "extension")


def moved(mover: SqlMover, file: SourceFile) -> FileResult:
    """Patch each piece of SQL in a file. Raises Unparsable."""
    nodes = list(parse(file.location, file.text).descendants())
    constants = {e.value: c.value for e in nodes if e.key == "constant" for c in e.children[:1]}
    parts = [
        shifted(carried(mover, e.value, partial(_forms, mover, e, constants)), e.value_start)
        for e in nodes
        if e.is_sql and mover.relocation.mentions.words.occur_in(e.value)
    ]
    parts += [_implied(mover, each) for each in nodes if each.key == "view" and each.body]
    parts += [_constant(mover, file.text, e) for e in nodes if e.key == "constant" and e.body]
    return FileResult.combined(parts)


def _constant(mover: SqlMover, text: str, constant: LookmlNode) -> FileResult:
    """A constant that is the whole name gets the new one. A bare name may mean something else."""
    relocation = mover.relocation
    value = next((each for each in constant.children if each.key == "value"), None)
    if not value or (doubt := relocation.doubt_about(TableName.parse(value.value))) is None:
        return FileResult()
    start = text.find(value.value, value.start + len(value.key))
    if doubt or start < 0 or "." not in value.value:
        problem = relocation.in_doubt(value.start, doubt or "A constant has this name.")
        return FileResult(problems=(problem,))
    edits = relocation.respelt(value.value, 0, len(value.value), mover.dialects[0])
    method = "A constant that is the table's name has the new one."
    return shifted(FileResult(tuple(edits), (), "checked", method, reads_table=True), start)


def _forms(
    mover: SqlMover, node: LookmlNode, constants: dict[str, str], text: str
) -> Iterator[Assembled]:
    """The SQL on each way through its Liquid, as a whole query."""
    for form in render(text, lambda reference: constants.get(reference.strip("@{}"), UNKNOWN)):
        lead = "" if is_statement(form.text) else "select "
        lead += "1 from " if lead and node.key == "sql_table_name" else ""
        if lead != "select " or re.search(r"(?i)\b(from|join)\b", form.text):
            by = len(lead)
            slices = [e._replace(start=e.start + by, end=e.end + by) for e in form.slices]
            yield rendered(mover, SourceMap(lead + form.text, slices, form.seams), has_refs=True)


def _implied(mover: SqlMover, view: LookmlNode) -> FileResult:
    """A view that names no table reads the one of its own name."""
    relocation = mover.relocation
    if not view.body or any(each.key in _NAMES_ITS_SOURCE for each in view.children):
        return FileResult()
    if relocation.doubt_about([view.value]) is None:
        return FileResult()
    problem = relocation.in_doubt(view.start, "With no sql_table_name, a view reads its namesake.")
    return FileResult(problems=(problem,), reads_table=True)
