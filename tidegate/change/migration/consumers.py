"""What each phase does to the code that reads the table.

To pin a file is to make its stars and column-listing macros give today's columns, by name.
That code includes dbt's semantic models, which `dbt build` never checks against the columns.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from sqlglot import exp

from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.moves import Move, slug
from tidegate.change.migration.select_list import indent_at, masked
from tidegate.code.dbt import yaml_nodes
from tidegate.code.dbt.package import YAML_SUFFIXES
from tidegate.code.dbt.render import Template
from tidegate.code.dbt.traced import plain, source_map_of
from tidegate.code.dbt.yaml_nodes import (
    InvalidYaml,
    MappingNode,
    Node,
    as_scalar,
    child,
    compose,
    items,
    pairs,
    text_of,
)
from tidegate.code.ddl.history import replacing
from tidegate.code.edits import Splice, apply_splices, disjoint, line_end, line_of
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Analysis, span_of, start_of
from tidegate.code.sql.expressions import present
from tidegate.code.sql.queries import resolve
from tidegate.code.sql.schemas import Tables, schema_lookup
from tidegate.code.sql.script import read_script
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.listings import listings, written_out
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.file_patches import created, differences, manual
from tidegate.patching.folder import ReportBuilder
from tidegate.patching.model import FilePatch, PatchReport, table_name
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql.spelling import Speller

_PINNED = (
    "The catalog's columns were written out. With every name resolved to its source, "
    "the result no longer depends on columns that are added to the table."
)
_BOTH_EXIST = (
    "The old column still exists, so the new one cannot be renamed back here. "
    "List the columns that this needs, with the new one under the old name."
)
_RENAMES_BACK = re.compile(r"\*|(?<![^\W_])rename(?!\w)|columns?_?renamed", re.I)
_DEFINES_MACROS = re.compile(r"{%-?\s*(macro|test)\b")
_FIELD_METHOD = "Each field keeps its name, and gets the new column as its `expr`."
Rule = Callable[[Checkout, SourceFile], FileResult]
"""What one phase does to one consumer. Its name goes into that of a new migration."""
_LINE_LENGTH = 100
Strategy = Callable[[Analysis, Speller], Iterator[Splice]]


def pin(checkout: Checkout, file: SourceFile) -> FileResult:
    """Make the file's result independent of the columns that expand adds."""
    first = checkout.on_expansion.patch(file)
    # A list of the columns reads better than the patchers' broad edits.
    for text in _pinned_texts(checkout, file) if first.problems or first.broad else ():
        second = checkout.on_expansion.patch(replace(file, text=text))
        if not second.problems and not second.broad:
            return _pinned(file, apply_splices(text, second.splices), first)
    return first


def migrate(checkout: Checkout, file: SourceFile) -> FileResult:
    """Read the new columns under the old names, in a way that holds with or without the old."""
    result = checkout.on_migration.patch(file)
    further = checkout.on_migration.downstream().problems_of(file.location, result.passed_on)
    result = replace(result, problems=(*result.problems, *further))
    if uses := list(_semantic_uses(checkout, file)):
        # The patcher edits those of a source or a seed itself, and waits for a model to change.
        done = {line_of(file.text, each.start) for each in result.splices}
        edits = [edit for _, edit in uses if edit and line_of(file.text, edit.start) not in done]
        return replace(
            result,
            splices=(*result.splices, *edits),
            problems=(*result.problems, *(problem for problem, edit in uses if not edit)),
            assurance="checked",
            method=f"{result.method} {_FIELD_METHOD}".strip(),
        )
    if result.is_clear:
        return result
    if not _DEFINES_MACROS.search(file.text) and checkout.on_contraction.patch(file).is_clear:
        return replace(result, splices=(), problems=())
    if not _renames_back(result):
        return result
    for text in _pinned_texts(checkout, file):
        second = checkout.on_migration.patch(replace(file, text=text))
        if second.splices and not second.problems and not _renames_back(second):
            return _pinned(file, apply_splices(text, second.splices), result)
    problem = Problem.breaks(FindingKind.STAR, result.splices[0].start, _BOTH_EXIST)
    return replace(result, splices=(), problems=(problem,))


def find_uses(checkout: Checkout, file: SourceFile) -> FileResult:
    """Report whatever still resolves to an old column."""
    result = checkout.on_contraction.patch(file)
    reason = "This depends on an old column."
    edits = (Problem.breaks(FindingKind.COLUMN, each.start, reason) for each in result.splices)
    fields = (problem for problem, _ in _semantic_uses(checkout, file))
    return replace(result, splices=(), problems=(*result.problems, *edits, *fields))


def note_reader(checkout: Checkout, file: SourceFile) -> FileResult:
    """Only tell whether the file reads the table."""
    return replace(checkout.on_expansion.patch(file), splices=(), problems=())


def scan(checkout: Checkout, rule: Rule, is_own: Callable[[SourceFile], bool]) -> PatchReport:
    """Apply a rule to every consumer. `is_own` tells the table's definition and our test of it."""
    report = ReportBuilder(checkout.index.files, table_name(checkout.expansion))

    def patch(file: SourceFile) -> FileResult:
        is_consumer = file.location not in checkout.index.migrations and not is_own(file)
        return rule(checkout, file) if is_consumer else FileResult()

    for location in checkout.on_expansion.patchers:
        report.search(location, patch)
    report.found.files += _views(checkout, rule, report)
    return report.build()


def _views(checkout: Checkout, rule: Rule, report: ReportBuilder) -> Iterator[FilePatch]:
    """Apply the rule to the views of applied migrations, and define them again in a new one."""
    definitions: dict[Path, list[str]] = defaultdict(list)
    problems: dict[SourceFile, list[Problem]] = defaultdict(list)
    for view in checkout.index.migrations.views:
        result = rule(checkout, replace(view.file, text=view.text))
        report.count(checkout.path(view.file.location), result)
        for each in result.problems:
            reason = f"{each.reason} Define the view again in a new migration."
            problems[view.file].append(replace(each.at(view.start + each.offset), reason=reason))
        if result.splices and not result.problems:
            text = replacing(apply_splices(view.text, result.splices), checkout.rules)
            definitions[view.file.location.parent].append(f"{text};\n")
    for file, found in problems.items():
        yield manual(checkout.path(file.location), file, *found)
    title = f"{rule.__name__}_{slug(checkout.request)}"
    for folder, texts in definitions.items():
        location, sql = checkout.index.migrations.issue(folder, title, "\n".join(texts))
        yield created(checkout.path(location), sql, "Each view was patched as a query is.")


def _renames_back(result: FileResult) -> bool:
    return not result.problems and any(_RENAMES_BACK.search(s.text) for s in result.splices)


def _pinned(file: SourceFile, text: str, first: FileResult) -> FileResult:
    splices = tuple(differences(file.text, text))
    return replace(
        first, splices=splices, problems=(), assurance="checked", method=_PINNED, broad=False
    )


def _semantic_uses(checkout: Checkout, file: SourceFile) -> Iterator[tuple[Problem, Splice | None]]:
    """Each field that reads an old column, with its edit if it is just that column renamed."""
    for field in _semantic_fields(checkout, file):
        source = child(field, "expr") or child(field, "name")
        for move in checkout.moves:
            if source and Words([move.old]).occur_in(text_of(source)):
                remedy = f"Give it an `expr` that reads {move.new}." if move.new else "Remove it."
                reason = f"This field reads {move.old}. {remedy}"
                problem = Problem.breaks(FindingKind.COLUMN, yaml_nodes.span_of(source)[0], reason)
                yield problem, _field_edit(file.text, field, source, move)


def _semantic_fields(checkout: Checkout, file: SourceFile) -> Iterator[Node]:
    if file.location.suffix not in YAML_SUFFIXES or "semantic_models" not in file.text:
        return
    lookups = checkout.index.lookups(checkout.request.table)
    holding = [each for each in lookups if file.location in each.manifest.project.kinds]
    with suppress(InvalidYaml):  # the file's own patcher reports that
        for model in items(child(compose(file.text), "semantic_models")):
            if any(each.is_named_in(text_of(model, "model")) for each in holding):
                for kind in ("entities", "dimensions", "measures"):
                    yield from items(child(model, kind))


def _field_edit(text: str, field: Node, source: Node, move: Move) -> Splice | None:
    if not move.new.isidentifier() or move.new_type or text_of(source).lower() != move.old.lower():
        return None
    if child(field, "expr"):
        return Splice(*yaml_nodes.span_of(source), as_scalar(move.new))
    end = text.find(line_end(text), yaml_nodes.span_of(source)[1])
    if end < 0 or not isinstance(field, MappingNode) or field.flow_style:
        return None
    margin = " " * next(pairs(field))[0].start_mark.column
    return Splice(end, end, f"{line_end(text)}{margin}expr: {as_scalar(move.new)}")


def _pinned_texts(checkout: Checkout, file: SourceFile) -> Iterator[str]:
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
