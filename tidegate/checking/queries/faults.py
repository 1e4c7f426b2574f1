"""Finds what an engine refuses in a resolved query, whatever the branch did to its tables.

The resolver takes some names for columns that are none, so each fault here needs proof.
"""

import re
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass
from difflib import get_close_matches

from sqlglot import Dialect, exp

from tidegate.checking.queries.clauses import ungrouped_columns
from tidegate.checking.queries.rows import Terms
from tidegate.checking.queries.shapes import Shape
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.sql.analysis import Analysis, Reference, Role
from tidegate.code.sql.dialects import DATE_PARTS, PSEUDO_COLUMNS, Rules
from tidegate.code.sql.relations import Column, Computed, Derivation, Source
from tidegate.code.words import word_set
from tidegate.core.findings import FindingKind

# Functions without brackets, and the columns that engines supply or name themselves.
_SUPPLIED = re.compile(
    r"current_\w+|local(time|timestamp)|sys(date|timestamp)|(session_|system_)?user|level|rownum"
    r"|connect_by_\w+|default|oid|[cx]m(in|ax)|_?col(umn)?\d+|f\d+_|_c\d+|_row_\w+|.*[^\w ].*"
)
_UNITS = (
    DATE_PARTS
    | {each.lower() for pair in Dialect.DATE_PART_MAPPING.items() for each in pair}
    | word_set("monday tuesday wednesday thursday friday saturday sunday")
)
_TAKES_A_UNIT = re.compile("anonymous|date|time|week|extract|trunc|lastday")
_SEQUENCE_FIELDS = ("nextval", "currval")
_MAY_SELECT_UNGROUPED = ("", "mysql", "postgres", "sqlite")
_RENAMES_DUPLICATES = ("", "duckdb", "sqlite")


@dataclass(frozen=True)
class Fault:
    """Something that an engine refuses."""

    kind: FindingKind
    name: str
    """The lower-case column that it is about. With the kind, it tells one fault from another."""
    node: exp.Expr
    reason: str


def partly_known(analysis: Analysis, rules: Rules, tables: Set[str]) -> set[Source]:
    """The sources that may have columns which the resolver does not know of.

    `tables` holds the terms for the rows of the tables that do. A star passes the doubt on.
    """
    found: set[Source] = set()
    partial: set[Derivation] = set()
    for derivation in analysis.derivations:
        node = derivation.node
        for each in derivation.sources:
            made_by = each.relation.derivation
            is_partial = made_by in partial if made_by else each.relation.rows in tables
            # A placeholder that is read as an alias may hold a whole join.
            may_join = not each.is_table and UNKNOWN in str(each.path)
            if is_partial or may_join or node.args.get("match"):
                found.add(each)
        # The fields of unnested structs, and those of a value table, are columns too.
        has_fields = isinstance(node, exp.Unnest) and rules.name == "bigquery"
        is_passed_on = any(each.source in found for each in derivation.columns) or (
            not derivation.sources and any(each.derivation in partial for each in derivation.inputs)
        )
        if has_fields or is_passed_on or node.args.get("kind") == "VALUE":
            partial.add(derivation)
    return found


@dataclass
class FaultFinder:
    """Finds the faults of one resolved query."""

    analysis: Analysis
    terms: Terms
    rules: Rules
    partly_known: Set[Source]

    def in_names(self) -> Iterator[Fault]:
        """The names that mean no column, or more than one."""
        for reference in self.analysis.references:
            match, name = reference.match, reference.identifier.name
            if not match.columns or self._is_alias_too_early(reference):
                if self._sees_all(reference) and self._must_be_a_column(reference):
                    yield _fault(FindingKind.COLUMN, reference, self._lacking(reference))
            elif match.ambiguous and self._is_ambiguous(reference):
                reason = f"More than one table here has a column {name}. Qualify it with its table."
                yield _fault(FindingKind.CLASH, reference, reason)
            elif self.rules.folds_to and (exact := self._in_other_case(reference)):
                reason = (
                    f"The column is called {self.rules.quote(exact)}, and case counts "
                    f"in {self.rules.name}. Spell it that way here, or keep its old spelling."
                )
                yield _fault(FindingKind.COLUMN, reference, reason)

    def in_set_operations(self) -> Iterator[Fault]:
        """The unions whose sides differ in width."""
        for each in () if self.partly_known else self.analysis.derivations:
            if isinstance(each.node, exp.SetOperation) and not each.node.args.get("by_name"):
                left, right = (self.terms.row(side.columns) for side in each.inputs)
                if not (left.rests or right.rests) and len(left.live) != len(right.live):
                    reason = (
                        f"The two sides of this {each.node.key.upper()} have {len(left.live)} and "
                        f"{len(right.live)} columns. Give both the same list of columns."
                    )
                    yield Fault(FindingKind.STAR, "", each.node.expression, reason)

    def in_groupings(self) -> Iterator[Fault]:
        """The columns that a grouped select gives, and neither groups by nor aggregates."""
        if self.rules.family in _MAY_SELECT_UNGROUPED:
            return
        references = {id(each.identifier): each for each in self.analysis.references}
        for derivation in self.analysis.derivations:
            for column in ungrouped_columns(derivation.node):
                reference = references.get(id(column.this))
                meant = reference.match.columns if reference else ()
                is_own = bool(meant) and all(each.source in derivation.sources for each in meant)
                if reference and is_own and self._must_be_a_column(reference):
                    reason = f"{column.name} is selected, and not grouped. Add it to the GROUP BY."
                    yield _fault(FindingKind.CLASH, reference, reason)

    def in_output(self, tree: exp.Expr, output: Shape) -> Iterator[Fault]:
        """The names that a table would have twice."""
        if self.rules.family in _RENAMES_DUPLICATES or not isinstance(tree, exp.Query):
            return
        result = self.analysis.result
        # Beside unlisted columns, a star may repeat one that it has only been told about.
        named = (
            [each for each in result.columns if each.spelling and not each.gone] if result else []
        )
        names = Counter((each.name, self.terms.column(each).exact) for each in named)
        for (name, _), number in names.items():
            if number > 1 and not output.rests:
                written = (
                    each for each in reversed(tree.selects) if each.output_name.lower() == name
                )
                reason = f"This gives two columns called {name}. Rename one, or leave it out."
                yield Fault(FindingKind.CLASH, name, next(written, tree.selects[0]), reason)

    def _sees_all(self, reference: Reference) -> bool:
        """Whether all the columns that a name could mean are known."""
        scopes = reference.scope.outwards() if reference.scope else ()
        sources = [each for scope in scopes for each in scope.sources] or self._sources_of(
            reference
        )
        return self.partly_known.isdisjoint(sources) if sources else not self.partly_known

    def _must_be_a_column(self, reference: Reference) -> bool:
        identifier = reference.identifier
        name, node = identifier.name.lower(), identifier.parent
        if UNKNOWN in name or name.startswith(PSEUDO_COLUMNS) or _SUPPLIED.fullmatch(name):
            return False
        if not reference.is_value or reference.scope is None:
            return True
        if not isinstance(node, exp.Column) or node.find_ancestor(exp.Lambda, exp.Comprehension):
            return False  # such as a function's schema, in `net.host(a)`
        if reference.fields:
            return reference.fields[-1].name.lower() not in _SEQUENCE_FIELDS
        is_unit = name in _UNITS and node.parent and _TAKES_A_UNIT.search(node.parent.key)
        may_be_string = identifier.args.get("quoted") and not self.rules.family
        may_be_alias = self.rules.has_lateral_aliases and _aliases(reference)
        return not (is_unit or may_be_string or may_be_alias)

    def _is_alias_too_early(self, reference: Reference) -> bool:
        """Whether a name only means an output, where the platform does not have those in sight."""
        if self.rules.has_lateral_aliases or reference.role not in (Role.OUTPUT, Role.FILTER):
            return False
        return any(each is reference.column for each in _aliases(reference))

    def _is_ambiguous(self, reference: Reference) -> bool:
        prefers_alias = self.rules.family == "snowflake" or reference.role not in (
            *(Role.OUTPUT, Role.FILTER, Role.JOIN),
        )
        sources = {each.source for each in self.terms.candidates(reference)}
        if self.rules.name == "bigquery" and any(map(_is_unnested, sources)):
            return False  # there an element's alias hides the columns of its name
        return len(sources) > 1 and not (prefers_alias and _aliases(reference))

    def _in_other_case(self, reference: Reference) -> str:
        """How the engine spells the column, if that is not how the name does."""
        written = self.rules.key_of(reference.identifier)
        columns = reference.match.columns
        spellings = {self.terms.column(each).exact for each in columns if not each.gone}
        return "" if {written, ""} & spellings else min(spellings, default="")

    def _lacking(self, reference: Reference) -> str:
        name = reference.identifier.name
        if reference.match.columns:
            return (
                f"{name} is an alias of this same select, which {self.rules.name} does not allow "
                "here. Repeat its expression, or compute it in a CTE."
            )
        sources = self._sources_of(reference)
        names = {each.name for source in sources for each in source.columns if not each.gone}
        close = get_close_matches(name.lower(), names, 1, 0.75)
        advice = f"Did you mean {close[0]}?" if close else "Add it there, or take it out here."
        if reference.fields and reference.scope:
            return f"No table or column here is called {name}. Use the alias of a table in FROM."
        if len(sources) == 1 and (table := _name_of(sources[0])):
            return f"{table} has no column {name}. {advice}"
        return f"No table here has a column {name}. {advice}"

    def _sources_of(self, reference: Reference) -> list[Source]:
        """The sources among whose columns a name is looked for, as far as they are known."""
        if reference.scope:
            return reference.scope.sources
        node = reference.identifier.parent
        qualifier = node.table.lower() if isinstance(node, exp.Column) else ""
        select = reference.identifier.parent_select
        return [
            source
            for each in self.analysis.derivations
            for source in each.sources
            if each.node is select and source.path[-1:] == (qualifier,)
        ]


def _fault(kind: FindingKind, reference: Reference, reason: str) -> Fault:
    return Fault(kind, reference.identifier.name.lower(), reference.identifier, reason)


def _aliases(reference: Reference) -> list[Column]:
    """The outputs of its own select that a name could mean."""
    name = reference.identifier.name.lower()
    return [
        each
        for each in (reference.scope.outputs if reference.scope else ())
        if each.name == name
        and isinstance(each.origin, Computed)
        and each.source is None
        and all(part is not reference.identifier for part in each.origin.node.walk())
    ]


def _is_unnested(source: Source | None) -> bool:
    made_by = source.relation.derivation if source else None
    return made_by is not None and isinstance(made_by.node, exp.Unnest)


def _name_of(source: Source) -> str:
    """The table or CTE that a source reads, or else its alias."""
    table = source.alias and source.alias.find_ancestor(exp.Table, exp.Subquery)
    return table.name if isinstance(table, exp.Table) else ".".join(source.path)
