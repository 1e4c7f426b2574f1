"""Proposes texts in which stars and column-listing macros give today's columns, by name."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from sqlglot import exp

from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.select_list import indent_at, masked
from tidegate.code.dbt.render import Template
from tidegate.code.dbt.traced import plain, source_map_of
from tidegate.code.edits import Splice, apply_splices, disjoint, line_end
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import SourceFile
from tidegate.code.sql.analysis import Analysis, span_of, start_of
from tidegate.code.sql.expressions import present
from tidegate.code.sql.queries import resolve
from tidegate.code.sql.schemas import Tables, schema_lookup
from tidegate.code.sql.script import read_script
from tidegate.patching.dbt.proposals import listings, written_out
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.sql.spelling import Speller

_LINE_LENGTH = 100
Strategy = Callable[[Analysis, Speller], Iterator[Splice]]


def pinned_texts(checkout: Checkout, file: SourceFile) -> Iterator[str]:
    """Propose pinned texts of a file, the smallest edit first. None of them is proved yet."""
    templates = checkout.templates(file.location, file.text)
    if not templates and not is_sql(file.location):
        return
    for strategy in (_at_stars, _at_the_table):
        if templates:
            splices = [each for found in templates for each in _mapped(checkout, *found, strategy)]
        else:
            splices = list(_in_sql(checkout, masked(file.text), strategy))
        if ordered := disjoint(splices):
            yield apply_splices(file.text, [_laid_out(file.text, each) for each in ordered])


def _in_sql(checkout: Checkout, sql: str, strategy: Strategy) -> Iterator[Splice]:
    request = checkout.expansion
    tables = Tables(checkout.rules, schema_lookup(request.schemas), request.table)
    for statement in read_script(sql, checkout.dialects, tables.mention):
        if statement.tree:
            yield from strategy(resolve(statement, tables), Speller(statement))


def _mapped(
    checkout: Checkout, renderer: ChangeRenderer, model: Template, strategy: Strategy
) -> Iterator[Splice]:
    for today in renderer.variants(model):
        wider = renderer.render_after(model, today.trail.forced)
        for text in today.statements:
            lists = listings(model.excerpt, text, wider.statements)
            for piece in lists:
                if sql := written_out(text, piece, (), today.effects.calls):
                    lines = filter(None, map(str.strip, sql.splitlines()))
                    yield Splice(piece.origin.start, piece.origin.end, "\n".join(lines))
            splices = list(_in_sql(checkout, plain(text), strategy))
            yield from source_map_of(model.excerpt, text).to_source(splices) or ()


def _at_stars(analysis: Analysis, speller: Speller) -> Iterator[Splice]:
    for node, columns in analysis.stars.values():
        star = node if isinstance(node, exp.Star) else node.this
        span = span_of(star)
        groups = [(key, list(group)) for key, group in groupby(columns, lambda each: each.source)]
        is_alone = len(groups) == 1 and node is star
        qualifiers = ["" if is_alone else speller.qualifier(source) for source, _ in groups]
        is_plain = not present(star) and not any(column.merged_by for column in columns)
        if not (span and is_plain and (is_alone or all(qualifiers))):
            continue
        items = []
        for qualifier, (_, group) in zip(qualifiers, groups, strict=True):
            is_ours = any(column.label for column in group)
            names = [analysis.rules.write(each.spelling) for each in group] if is_ours else ["*"]
            items += [qualifier + name for name in names]
        yield Splice(start_of(node), span[1], ",\n".join(items))


def _at_the_table(analysis: Analysis, speller: Speller) -> Iterator[Splice]:
    columns = ", ".join(map(analysis.rules.write, analysis.catalog.schema or ()))
    for table in analysis.reads:
        yield from speller.wrapped(table, columns)


def _laid_out(text: str, splice: Splice) -> Splice:
    """A list stays on its line if it fits there, and otherwise gets a line for each item."""
    before = text[: splice.start].rpartition("\n")[2]
    flat = splice.text.replace("\n", " ")
    fits = len(before) + len(flat) <= _LINE_LENGTH and "--" not in flat
    if before.strip() and fits:
        return Splice(splice.start, splice.end, flat)
    indent = indent_at(text, splice.start) + ("    " if before.strip() else "")
    lines = splice.text.replace("\n", line_end(text) + indent)
    start, end = splice.start, splice.end
    if "\n" in splice.text and re.search(r"(?i)\bselect $", before):
        start, lines = start - 1, line_end(text) + indent + lines
        if text.startswith(", ", end):
            end, lines = end + 2, f"{lines},{line_end(text)}{indent}"
        elif text[end : end + 5].lower() == " from":
            end, lines = end + 1, lines + line_end(text) + indent_at(text, start)
    return Splice(start, end, lines)
