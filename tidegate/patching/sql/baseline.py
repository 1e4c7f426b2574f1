"""Decides which version of the schema a statement was written for.

Merged code is analysed again, so a statement may already use some or all of the new names.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Reference, start_of
from tidegate.code.sql.script import Statement
from tidegate.code.sql.sources import table_path
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.sql.analysis import PatchAnalysis, analyse, changes_of
from tidegate.patching.sql.changed_table import Applied, ChangedTables, ColumnChange
from tidegate.patching.sql.proof import variable_conflicts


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
    if adopted := _adopted(statement, analysis):
        analysis = analyse(
            statement, catalog, catalog.everything if catalog.reuses_names else adopted
        )
    else:
        analysis.doubts += _new_names_of_unknown_age(analysis)
    analysis.doubts += _case_conflicts(analysis)
    analysis.doubts += _ambiguous_tables(analysis)
    analysis.doubts += variable_conflicts(statement, analysis)
    analysis.doubts += _sql_in_strings(statement, catalog)
    analysis.doubts += _row_types(statement, catalog)
    return analysis


def _adopted(statement: Statement, before: PatchAnalysis) -> Applied:
    """The renames whose new name is used where only the renamed column can be meant."""
    catalog = before.catalog
    signs = {
        id(reference.identifier)
        for reference in before.references
        if (change := catalog.new_names.get(reference.identifier.name.lower()))
        and _had_no_meaning(reference, change)
    }
    if not signs:
        return frozenset()
    after = analyse(statement, catalog, catalog.everything)
    return frozenset(
        c for r in after.references if id(r.identifier) in signs for c in changes_of(r)
    )


def _had_no_meaning(reference: Reference, change: ColumnChange) -> bool:
    if reference.match.columns:
        return _is_guess_beside(reference, change) and _is_renamed_back(reference, change)
    # Some engines let ON use an alias from the select list.
    outputs = reference.scope.outputs if reference.scope and reference.role == "join" else ()
    name, value = change.new_name.lower(), reference.match.term(change.new_name.lower())
    return not any(output.name.lower() == name and output.value != value for output in outputs)


def _new_names_of_unknown_age(analysis: PatchAnalysis) -> Iterator[Problem]:
    catalog = analysis.catalog
    in_use = {change for reference in analysis.references for change in changes_of(reference)}
    for reference in analysis.references:
        name = reference.identifier.name
        change = catalog.new_names.get(name.lower())
        if change is None:
            continue
        if changes_of(reference) and _is_renamed_back(reference, change):
            yield Problem.unknown(
                FindingKind.CLASH,
                start_of(reference.identifier),
                f"{name} names one column before the change and another after it, and this looks "
                f"already adapted. If it is, add the comment {marker(catalog)} to the statement.",
            )
        elif change not in in_use and _is_guess_beside(reference, change):
            yield Problem.unknown(
                FindingKind.CLASH,
                start_of(reference.identifier),
                f"{name} is either the renamed column of {catalog.table} or another table's "
                "column that it now clashes with. Qualify it, or give the schemas.",
            )


def _is_renamed_back(reference: Reference, change: ColumnChange) -> bool:
    column = reference.identifier.parent
    holder = column.parent if column else None
    return (
        change.renamed
        and isinstance(holder, exp.Alias)
        and holder.alias.lower() == change.old_name.lower()
    )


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
        if column and column.label and name.lower() == column.label.old_name.lower():
            spellings[column.label].add(analysis.rules.key_of(reference.identifier))
            if len(spellings[column.label]) > 1:
                yield Problem.breaks(
                    FindingKind.CLASH,
                    start_of(reference.identifier),
                    f"Two columns here differ from {column.label.old_name} only in case. "
                    "Give a schema that lists both.",
                )
                return


def _ambiguous_tables(analysis: PatchAnalysis) -> Iterator[Problem]:
    if not analysis.stars and not any(changes_of(reference) for reference in analysis.references):
        return
    longest = max((table_path(table) for table in analysis.reads), key=len, default=TableName())
    for table in analysis.reads:
        if not TableName(table_path(table)[:-1]).matches(longest[:-1]):
            yield Problem.unknown(
                FindingKind.TABLE,
                start_of(table),
                f"Both {longest} and {table_path(table)} could be "
                f"{analysis.catalog.table}. Name the table with its schema.",
            )


def _row_types(statement: Statement, catalog: ChangedTables) -> Iterator[Problem]:
    """Report the table as a type, as in PostgreSQL's `null::orders`."""
    for kind in statement.tree.find_all(exp.DataType) if statement.tree else ():
        name = kind.args.get("kind")
        if name and catalog.is_target(
            TableName.parse(name if isinstance(name, str) else name.sql())
        ):
            reason = f"This uses {catalog.table} as a row type, whose fields have changed."
            yield Problem.breaks(
                FindingKind.STAR, start_of(kind) or statement.tokens[0].start, reason
            )


def _sql_in_strings(statement: Statement, catalog: ChangedTables) -> Iterator[Problem]:
    """Report function bodies and dynamic SQL that may use the table."""
    for token in statement.tokens:
        if "STRING" in token.token_type.name and (found := catalog.mention.search(token.text)):
            lead_in = token.text[max(0, found.start() - 200) : found.start()]
            reads = re.search(
                r"\b(from|join|update|into|using|table)\s+\S*$|,\s*\S*$", lead_in, re.I
            )
            is_sql = re.search(r"\b(select|insert|update|delete|merge)\b", token.text, re.I)
            text = statement.text.lower()
            if reads and is_sql and ("*" in text or any(n in text for n in catalog.old_names)):
                reason = f"SQL inside this string uses {catalog.table}, and is not analysed."
                yield Problem.unknown(FindingKind.RUNTIME, token.start, reason)
