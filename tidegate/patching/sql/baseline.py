"""Works out what a statement's names meant when it was written, and where that is in doubt.

Merged code is analysed again, so a statement may already use some or all of the new names.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Reference, start_of
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.script import Statement, read_script
from tidegate.code.sql.sources import table_path
from tidegate.code.sql.unparsed import holds_sql_on_target
from tidegate.core.changes import Rename
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.sql.changed_table import (
    Applied,
    ChangedTables,
    ColumnChange,
    InferredColumns,
    changes_of,
)
from tidegate.patching.sql.filled import is_given_beside
from tidegate.patching.sql.proof import variable_conflicts
from tidegate.patching.sql.resolving import PatchAnalysis, analyse
from tidegate.patching.sql.superseded import stands_beside

_WHERE_CASE_MAY_MATTER = {"": "Give the dialect.", "clickhouse": "Edit it by hand."}


def marker(catalog: ChangedTables) -> str:
    """The comment that marks a statement as adapted to a change that reuses a name.

    After a swap the old and the new code are both valid, so only this tells them apart.
    """
    renames = sorted(f"{c.old_name} is now {c.new_name}" for c in catalog.changes if c.renamed)
    note = re.sub(r"[^\w ,]", "_", ", ".join(renames).lower())
    return f"/* tidegate: {note} */"


def baseline(statement: Statement, catalog: ChangedTables) -> PatchAnalysis:
    """Resolve a statement against the version of the schema that it was written for."""
    if catalog.reuses_names and marker(catalog) in statement.text:
        return analyse(statement, catalog, catalog.everything)
    analysis = analyse(statement, catalog, frozenset())
    is_write = len(analysis.named) > len(analysis.reads)
    if is_write and (superseding := frozenset(_superseding(catalog))):
        # A write is about the columns as they are stored, so it is never repaired.
        adopted = _adopted(statement, analysis) | superseding
        analysis = analyse(statement, catalog, adopted)
        analysis.doubts += _unfilled_in_a_write(analysis)
    elif adopted := _adopted(statement, analysis) | _filled_already(analysis):
        applied = catalog.everything if catalog.reuses_names else adopted
        analysis = analyse(statement, catalog, applied)
    else:
        analysis.doubts += _new_names_of_unknown_age(analysis)
    analysis.doubts += _case_conflicts(analysis)
    analysis.doubts += _unresolved_case(analysis)
    analysis.doubts += _ambiguous_tables(analysis)
    analysis.doubts += variable_conflicts(statement, analysis)
    analysis.doubts += _sql_in_strings(statement, catalog)
    analysis.doubts += _row_types(statement, catalog)
    return analysis


def wildcard_doubts(analysis: PatchAnalysis) -> Iterator[Problem]:
    """Report each wildcard over the table. No edit suits tables that differ in their columns."""
    for table in analysis.named:
        if analysis.catalog.is_wildcard(path := table_path(table)):
            reason = (
                f"{path.table} reads other tables or shards beside {analysis.catalog.table}, and "
                "those that lack a column give NULL for it. Change them all, or read them apart."
            )
            yield Problem.unknown(FindingKind.TABLE, start_of(table), reason)


def needs_inference(analysis: PatchAnalysis) -> bool:
    """Whether a new name stands bare where only tables of unknown columns could have had it."""
    return any(
        reference.scope is not None
        and analysis.catalog.arriving_as(reference.identifier)
        and any(not column.spelling for column in reference.match.columns)
        for reference in analysis.references
    )


def infer_columns(
    texts: Iterable[str], dialects: Sequence[Rules], catalog: ChangedTables
) -> InferredColumns:
    """Find the tables that queries show to have a column with one of the new names.

    `select total from budgets` shows whose column `total` is in a query that joins five tables.
    This rests on what the proof assumes anyway: that the code was valid.
    """
    names = "|".join(map(re.escape, catalog.new_names))
    mention = re.compile(rf"(?<!\w)(?:{names})(?!\w)", re.I)
    seen: set[tuple[TableName, str]] = set()
    altered: set[str] = set()
    for text in filter(mention.search, texts):
        for statement in read_script(text, dialects, mention):
            if statement.tokens and statement.tokens[0].text.lower() == "alter":
                # Among migrations, an old query says nothing about today's columns.
                altered.update(name.lower() for name in mention.findall(statement.text))
            elif statement.tree and not statement.variables & catalog.new_names.keys():
                seen.update(_owners(analyse(statement, catalog, catalog.everything)))
    return frozenset((table, name) for table, name in seen if name not in altered)


def _adopted(statement: Statement, before: PatchAnalysis) -> Applied:
    """The renames whose new name is used where only the renamed column can be meant."""
    catalog = before.catalog
    signs = {
        id(reference.identifier)
        for reference in before.references
        if (change := catalog.arriving_as(reference.identifier))
        and _had_no_meaning(reference, change)
    }
    if not signs:
        return frozenset()
    after = analyse(statement, catalog, catalog.everything)
    uses = (each for each in after.references if id(each.identifier) in signs)
    return frozenset(change for use in uses for change in changes_of(use))


def _filled_already(before: PatchAnalysis) -> Applied:
    """The filled columns that the statement gives beside a star, which so cannot have them."""
    return frozenset(
        column.label
        for star, columns in before.stars.values()
        for column in columns
        if column.label and column.label.fill and is_given_beside(star, column.label.old_name)
    )


def _superseding(catalog: ChangedTables) -> Iterator[ColumnChange]:
    for change in catalog.changes:
        if change.successor and not change.retired:
            yield from (change, change.successor)


def _unfilled_in_a_write(analysis: PatchAnalysis) -> Iterator[Problem]:
    """Report where a write that does not know the successor goes by the old column's values."""
    used = {change for reference in analysis.references for change in changes_of(reference)}
    for reference in analysis.references:
        for change in changes_of(reference) if reference.is_value else ():
            if change.successor and change.successor not in used:
                reason = (
                    f"Column {change}: this writes to the table, and finds {change.old_name} "
                    f"empty in new rows. Have it take {change.successor.new_name} into account."
                )
                yield Problem.breaks(FindingKind.COLUMN, start_of(reference.identifier), reason)


def _had_no_meaning(reference: Reference, change: ColumnChange) -> bool:
    if reference.match.columns:
        use = reference.identifier
        choice = use.find_ancestor(exp.Coalesce, exp.Case, exp.If, exp.Select)
        is_choice = change.succeeds and not isinstance(choice, exp.Select | None)
        is_paired = is_choice and stands_beside(use, change.changes[0].column)
        is_repair = is_paired or _is_renamed_back(reference, change)
        return _is_guess_beside(reference, change) and is_repair
    # Some engines let ON use an alias from the select list.
    outputs = reference.scope.outputs if reference.scope and reference.role == "join" else ()
    name, value = change.new_name.lower(), reference.match.term(change.new_name.lower())
    return not any(output.name.lower() == name and output.value != value for output in outputs)


def _new_names_of_unknown_age(analysis: PatchAnalysis) -> Iterator[Problem]:
    catalog = analysis.catalog
    in_use = {change for reference in analysis.references for change in changes_of(reference)}
    for reference in analysis.references:
        name = reference.identifier.name
        change = catalog.arriving_as(reference.identifier)
        if change and changes_of(reference) and _is_renamed_back(reference, change):
            reason = (
                f"{name} names one column before the change and another after it, and this looks "
                f"already adapted. If it is, add the comment {marker(catalog)} to the statement."
            )
        elif change and change not in in_use and _is_guess_beside(reference, change):
            ours = "new" if change.succeeds else "renamed"
            reason = (
                f"{name} is either the {ours} column of {catalog.table} or another table's "
                "column that it now clashes with. Qualify it, or give the schemas."
            )
        else:
            continue
        yield Problem.unknown(FindingKind.CLASH, start_of(reference.identifier), reason)


def _is_renamed_back(reference: Reference, change: ColumnChange) -> bool:
    column = reference.identifier.parent
    holder = column.parent if column else None
    alias = holder.alias if isinstance(holder, exp.Alias) else ""
    return change.renamed and alias.lower() == change.old_name.lower()


def _is_guess_beside(reference: Reference, change: ColumnChange) -> bool:
    """Whether only a table of unknown columns could have had the name, with ours in sight."""
    if reference.scope is None or any(column.spelling for column in reference.match.columns):
        return False
    for scope in reference.scope.outwards():
        if any(column.label is change for column in scope.columns):
            return True
        if any(column.source in scope.sources for column in reference.match.columns):
            break
    return False


def _case_conflicts(analysis: PatchAnalysis) -> Iterator[Problem]:
    """Report uses of both `a` and `"A"`, where only a schema can say which one changed."""
    spellings: dict[ColumnChange, set[str]] = defaultdict(set)
    for reference in analysis.references:
        column, name = reference.column, reference.identifier.name
        if not (column and column.label) or column.label.recased:
            continue
        if name.lower() == column.label.old_name.lower():
            spellings[column.label].add(analysis.rules.key_of(reference.identifier))
            if len(spellings[column.label]) > 1:
                clash = f"Two columns here differ from {column.label.old_name} only in case."
                reason = f"{clash} Give a schema that lists both."
                yield Problem.breaks(FindingKind.CLASH, start_of(reference.identifier), reason)
                return


def _unresolved_case(analysis: PatchAnalysis) -> Iterator[Problem]:
    """Report the uses of a name that changed only in case, where rules that ignore case may err."""
    remedy = _WHERE_CASE_MAY_MATTER.get(analysis.rules.family)
    if remedy is None:
        return
    uses = [(r.identifier, each) for r in analysis.references for each in changes_of(r)]
    uses += [(each.star, each.label) for each in analysis.outputs if each.star and each.label]
    for node, column in uses:
        for change in column.changes:
            if (
                isinstance(change, Rename)
                and change.only_changes_case
                and node.name != change.new_name
            ):
                reason = f"Column {change}: this breaks where case tells names apart. {remedy}"
                yield Problem.unknown(FindingKind.COLUMN, start_of(node), reason)


def _ambiguous_tables(analysis: PatchAnalysis) -> Iterator[Problem]:
    if not analysis.stars and not any(changes_of(reference) for reference in analysis.references):
        return
    longest = max((table_path(table) for table in analysis.reads), key=len, default=TableName())
    for table in analysis.reads:
        if not TableName(table_path(table)[:-1]).matches(longest[:-1]):
            doubt = f"Both {longest} and {table_path(table)} could be {analysis.catalog.table}."
            reason = f"{doubt} Name the table with its schema."
            yield Problem.unknown(FindingKind.TABLE, start_of(table), reason)


def _row_types(statement: Statement, catalog: ChangedTables) -> Iterator[Problem]:
    """Report the table as a type, as in PostgreSQL's `null::orders`."""
    for kind in statement.tree.find_all(exp.DataType) if statement.tree else ():
        name = kind.args.get("kind")
        written = name.sql() if isinstance(name, exp.Expr) else name
        if written and catalog.is_target(TableName.parse(written)):
            start = start_of(kind) or statement.tokens[0].start
            reason = f"This uses {catalog.table} as a row type, whose fields have changed."
            yield Problem.breaks(FindingKind.STAR, start, reason)


def _sql_in_strings(statement: Statement, catalog: ChangedTables) -> Iterator[Problem]:
    """Report function bodies and dynamic SQL that may use the table."""
    for token in statement.tokens:
        if holds_sql_on_target(token, catalog):
            text = statement.text.lower()
            if "*" in text or any(name in text for name in catalog.old_names):
                reason = f"SQL inside this string uses {catalog.table}, and is not analysed."
                yield Problem.unknown(FindingKind.RUNTIME, token.start, reason)


def _owners(analysis: PatchAnalysis) -> Iterator[tuple[TableName, str]]:
    for reference in analysis.references:
        column, name = reference.column, reference.identifier.name.lower()
        source = column.source if column and not column.spelling and not column.merged_by else None
        if source and source.relation.path and name in analysis.catalog.new_names:
            yield source.relation.path, name
