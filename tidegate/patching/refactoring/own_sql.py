"""Renames columns in SQL that is given its table: a hook's `this`, or a generic test's `model`."""

import re
from collections.abc import Iterator

from tidegate.code.dbt.manifest import without_comments
from tidegate.code.edits import Splice
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.dbt.unnamed_tables import without_strings
from tidegate.patching.dbt.yaml_edits import renamed
from tidegate.patching.model import changed_columns

_TAG = re.compile(r"{{.*?}}|{%.*?%}", re.S)
_OWN_TABLE = re.compile(r"{{-?\s*(this|model|get_where_subquery\(model\))\s*-?}}")
_OTHER_TABLE = re.compile(r"\b(ref|source)\s*\(")
_STRING = re.compile(r"""(?<=["'])[^"']+(?=["'])""")
_QUERY = re.compile(r"\b(select|insert|update|delete|merge)\b", re.I)


def own_table_edits(sql: str, renderer: ChangeRenderer) -> list[Splice] | None:
    """The edits with which a template does to its table what it did; None if they are unknown."""
    sql, request = without_comments(sql), renderer.request
    columns = changed_columns(request)
    tags = [each for each in _TAG.finditer(sql) if not _OTHER_TABLE.search(each[0])]
    arguments = (e for tag in tags for e in _STRING.finditer(sql, *tag.span()))
    splices = [
        Splice(*each.span(), new_name)
        for argument in arguments
        for each in re.compile(r"[^,\s]+").finditer(sql, *argument.span())
        if (new_name := renamed(each[0], request.changes))
    ]
    code = without_strings(_TAG.sub(lambda tag: " " * len(tag[0]), sql))
    if not columns.occur_in(code) or not any("this" in e[0] or "model" in e[0] for e in tags):
        return splices
    if not _QUERY.search(code):  # such as an index or a comment, which has one table
        names = ((each, renamed(each[0], request.changes)) for each in columns.find(code))
        return splices + [Splice(*each.span(), new_name) for each, new_name in names if new_name]
    in_query = list(_in_query(sql, renderer))
    return None if None in in_query else splices + list(filter(None, in_query))


def _in_query(sql: str, renderer: ChangeRenderer) -> Iterator[Splice | None]:
    """Patch the query with a name for each tag. None stands for an edit that has no place."""
    # A test only counts its rows, so the names that it gives are free to change.
    is_test = sql.lstrip().startswith("{%") and re.match(r"\W*(test|macro)\s", sql)
    query, end, shifts = "select 1 from (" if is_test else "", 0, []
    for tag in (*_TAG.finditer(sql), None):
        text = sql[end : tag.start() if tag else None]
        shifts.append((len(query), len(query) + len(text), end - len(query)))
        query += text
        if tag:
            end, name = tag.end(), f"tag_{tag.start()}" if tag[0].startswith("{{") else " "
            name = " " if re.match(r"{{-?\s*config\b", tag[0]) else name
            query += str(renderer.resolver.target()) if _OWN_TABLE.fullmatch(tag[0]) else name
    result = renderer.engine.patch(f"{query}\n) as failures" if is_test else query)
    if result.problems:
        yield None
    for each in result.splices:
        fitting = (by for first, last, by in shifts if first <= each.start <= each.end <= last)
        yield next(map(each.shifted, fitting), None)
