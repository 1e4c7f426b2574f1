"""Gives a moved table its new name in SQL, and proves that nothing else changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto

from sqlglot import exp

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import span_of, start_of
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.expressions import QUERIES, WRITES
from tidegate.code.sql.queries import resolve
from tidegate.code.sql.relations import Relation
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.script import Statement, read_script, reread
from tidegate.code.sql.sources import is_cte, table_path, target_of
from tidegate.code.sql.unparsed import is_in_a_string, may_name_target
from tidegate.core.table_name import TableName
from tidegate.patching.moving.relocation import Relocation
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql.namespaces import Namespace
from tidegate.patching.sql.spelling import Speller

METHOD = "With the table's new name taken for its old one, every name resolves as it did before."
_DDL_METHOD = "Only the table's name differs, and the statement still parses."
_SCHEMA_AND_TABLE = 2


class Style(Enum):
    """What becomes of columns that are qualified by the table's old name."""

    ALIAS = auto()
    """The table keeps that name as its alias."""
    QUALIFIERS = auto()
    """They are qualified by the new name."""


class _Mapped(Tables):
    """Tables that are told apart by the names which they have after the move."""

    def __init__(self, rules: Rules, names: dict[TableName, TableName]) -> None:
        super().__init__(rules)
        self._moved = names

    def relation(self, name: TableName) -> Relation:
        return super().relation(self._moved.get(name, name))


class SqlMover:
    """Patches SQL texts for one move."""

    def __init__(self, relocation: Relocation, dialects: Sequence[Rules]) -> None:
        self.relocation = relocation
        self.dialects = dialects
        self._tables = Tables(dialects[0], table=str(relocation.old))

    def patch(
        self, text: str, style: Style = Style.ALIAS, is_ours: Callable[[int], bool] = lambda _: True
    ) -> FileResult:
        """Edit each statement. `is_ours(offset)` is false for a name that a `ref` has written."""
        if not self._tables.is_mentioned_in(text):
            return FileResult()
        parts: list[FileResult] = []
        namespace, is_hidden = Namespace(), False
        for statement in read_script(text, self.dialects, self._tables.mention):
            namespace = namespace.after(statement, str(self.relocation.old))
            tree = statement.tree
            if self._makes_the_move(statement):
                parts = []  # what a script does before that rightly uses the old name
            elif tree and not isinstance(tree, exp.Command):
                is_hidden = is_hidden or self._hides_the_table(tree)
                tables = [
                    each
                    for each in self._tables_in(tree, statement.rules)
                    if is_ours(_extent(each.parts)[1] - 1) and (each.db or not is_hidden)
                ]
                parts.append(self._statement(statement, tables, namespace, style))
            elif (tree or statement.failure) and may_name_target(statement, self._tables):
                found = self._tables.mention.finditer(text, statement.start)
                end = statement.start + len(statement.text)
                places = [e.start() for e in found if e.start() < end and is_ours(e.start())]
                cause = statement.failure.reason if statement.failure else "It cannot be parsed."
                problems = tuple(self.relocation.in_doubt(at, cause) for at in places[:1])
                parts.append(FileResult(problems=problems, reads_table=bool(problems)))
        return FileResult.combined(parts)

    def _tables_in(self, tree: exp.Expr, rules: Rules) -> Iterator[exp.Table]:
        for table in tree.find_all(exp.Table):
            path = table_path(table)
            is_index = isinstance(table.parent, exp.Drop) and table.parent.kind == "INDEX"
            is_written = isinstance(table.parent, WRITES) and table.arg_key == "this"
            if not path or is_index or (is_cte(table, rules) and not is_written):
                continue
            if self._tables.is_target(path) or self.relocation.doubt_about(path) is not None:
                yield table

    def _hides_the_table(self, tree: exp.Expr) -> bool:
        """Whether it creates a temporary namesake, which the bare name means from then on."""
        is_temporary = isinstance(tree, exp.Create) and tree.find(exp.TemporaryProperty)
        return bool(is_temporary) and target_of(tree).folded() == self.relocation.old[-1:]

    def _makes_the_move(self, statement: Statement) -> bool:
        """Whether it renames the table, or fills one of its two names from the other."""
        words = [each.lower() for each in statement.words]
        old, new = self.relocation.old, self.relocation.new
        if not (statement.tree or statement.failure) or not words:
            return False
        if {"rename", "sp_rename", "transfer"} & {*words} or "set schema" in " ".join(words):
            is_renamed = all(part.lower() in words for part in self.relocation.changed.values())
            return is_renamed and "column" not in words and may_name_target(statement, self._tables)
        if not isinstance(tree := statement.tree, exp.Create | exp.Insert):
            return False
        paths = [path for each in tree.find_all(exp.Table) if (path := table_path(each))]
        named = [p for p in paths if (p.matches(old), p.matches(new)).count(True) == 1]
        has_both = {path.matches(old) for path in named} == {True, False}
        return has_both and target_of(tree) in named and len(set(paths)) == len((old, new))

    def _statement(
        self, statement: Statement, tables: list[exp.Table], namespace: Namespace, style: Style
    ) -> FileResult:
        relocation, moving = self.relocation, []
        problems = list(self._elsewhere(statement))
        for table in tables:
            path = table_path(table)
            place = (namespace.database, namespace.schema)[: max(3 - len(path), 0)]
            doubt = relocation.doubt_about(path)
            if path.table.lower() not in relocation.mentions.names:
                doubt = "This stands for several tables, or for a part of one."
            elif doubt == "" and not relocation.old.matches([*place, *path]):
                elsewhere = ".".join(filter(None, place))
                doubt = elsewhere and f"The script looks for this table in {elsewhere}."
            if doubt:
                problems.append(relocation.in_doubt(start_of(table), doubt))
            elif doubt is not None:
                moving.append(table)
        if problems or not moving:
            return FileResult(problems=tuple(problems), reads_table=bool(problems))
        # A name that a CTE would capture is written with its schema, or else the CTE gives way.
        giving_way = list(_renamed_ctes(statement, relocation.new.table))
        for depth, more in ((0, []), (_SCHEMA_AND_TABLE, []), (0, giving_way)):
            for each in dict.fromkeys((style, *Style)):
                if result := self._proved(statement, moving, each, depth, more):
                    return result
        cause = "No edit could be proved: the query may already use the new name."
        return FileResult(problems=(relocation.by_hand(start_of(moving[0]), cause),))

    def _elsewhere(self, statement: Statement) -> Iterator[Problem]:
        """Report the name in a column's comment, or in a string that is more than a label."""
        if isinstance(tree := statement.tree, exp.Comment) and isinstance(tree.this, exp.Column):
            path = [each.name for each in tree.this.parts[:-1]]
            if path and self.relocation.doubt_about(path) is not None:
                yield self.relocation.by_hand(start_of(tree), "It is part of a column's name.")
        literals = statement.tree.find_all(exp.Literal) if statement.tree else ()
        named = [each for each in literals if self._tables.mention.search(each.name)]
        used = [each for each in named if not isinstance(each.parent, exp.Alias | exp.Select)]
        if used and is_in_a_string(statement, self._tables):
            yield self.relocation.in_doubt(start_of(used[0]), "The name stands in a string.")

    def _proved(
        self,
        statement: Statement,
        tables: list[exp.Table],
        style: Style,
        depth: int,
        more: list[Splice],
    ) -> FileResult | None:
        rules, relocation = statement.rules, self.relocation
        edits = [
            relocation.respelt(statement.script, *_extent(e.parts), rules, depth) for e in tables
        ]
        splices = [each for edit in edits for each in edit]
        splices += [*self._keeping_columns(statement, tables, style), *more]
        local = [each.shifted(-statement.start) for each in dict.fromkeys(splices)]
        if not all(edits) or min(each.start for each in local) < 0:
            return None
        patched = reread(statement, apply_splices(statement.text, local))
        if not patched or not patched.tree or isinstance(patched.tree, exp.Command):
            return None
        paths = map(table_path, tables)
        before = resolved(statement, {path: relocation.moved(path, depth) for path in paths})
        if before != resolved(patched, {}):
            return None
        return FileResult(
            tuple(dict.fromkeys(splices)),
            assurance="proved" if before else "checked",
            method=METHOD if before else _DDL_METHOD,
            reads_table=True,
        )

    def _keeping_columns(
        self, statement: Statement, tables: list[exp.Table], style: Style
    ) -> Iterator[Splice]:
        """The edits after which columns that are qualified by the table still find it."""
        assert statement.tree
        old, new = self.relocation.old.table.lower(), self.relocation.new.table.lower()
        bare = [each for each in tables if not each.alias]
        named = [
            e for e in statement.tree.find_all(exp.Column) if (e.table or e.name).lower() == old
        ]
        columns = [each for each in named if _source_of(each) in bare]
        # Not every engine lets the table that is written to have an alias.
        is_written = any(not e.find_ancestor(exp.From, exp.Join, exp.Select) for e in bare)
        if style is Style.QUALIFIERS or is_written:
            for column in (each for each in columns if each.table):
                start, end = _extent(column.parts[:-1])
                edits = self.relocation.respelt(statement.script, start, end, statement.rules)
                yield from (each for each in edits if column.db or each.end == end > each.start)
            return
        for column in (each for each in columns if each.db):
            yield Splice(_extent(column.parts[:-1])[0], _extent(column.parts[-2:-1])[0], "")
        others = {each.alias_or_name.lower() for each in statement.tree.find_all(exp.Table)}
        for table in bare if old != new else ():
            is_used = any(_source_of(each) is table for each in columns)
            if is_used or (new in others and table.parent_select):
                end = _extent(table.parts)[1]
                yield Splice(end, end, _as_alias(statement, table))


def _as_alias(statement: Statement, table: exp.Table) -> str:
    """The text that gives a table the name it is written with as an alias."""
    speller = Speller(statement)
    word = "" if statement.rules.name == "oracle" else f" {speller.keyword('as')}"
    return f"{word} {speller.written(table.this)}"


def _renamed_ctes(statement: Statement, name: str) -> Iterator[Splice]:
    """Give the CTEs of a name another one. Where they are read, that name stays as an alias."""
    assert statement.tree
    taken, suffix = {each.lower() for each in statement.words}, "_cte"
    while f"{name}{suffix}".lower() in taken:
        suffix += "_"
    ctes = (each.args["alias"] for each in statement.tree.find_all(exp.CTE))
    uses = (each for each in statement.tree.find_all(exp.Table) if is_cte(each, statement.rules))
    for each in (e for e in (*ctes, *uses) if e.name.lower() == name.lower()):
        end = _extent([each.this])[1]
        inside = end - each.this.quoted
        ending = (suffix.upper() if each.name.isupper() else suffix) + statement.script[inside:end]
        alias = _as_alias(statement, each) if isinstance(each, exp.Table) and not each.alias else ""
        yield Splice(inside, end, ending + alias)


def resolved(statement: Statement, moved: dict[TableName, TableName]) -> str:
    """The canonical form of the statement's query; empty for DDL that holds none."""
    tree = statement.tree.expression if isinstance(statement.tree, exp.Create) else statement.tree
    if not isinstance(tree, (*QUERIES, *WRITES)):
        tree = statement.tree.find(exp.Query) if statement.tree else None
    if tree is None:
        return ""
    return resolve(replace(statement, tree=tree), _Mapped(statement.rules, moved)).form


def _source_of(column: exp.Column) -> exp.Table | None:
    """The nearest table that goes by a column's qualifier, or by its name as a whole row."""
    path = TableName(each.name for each in column.parts[:-1] or column.parts)
    query: exp.Expr | None = column
    while query := query and query.find_ancestor(exp.Select, *WRITES):
        for table in query.find_all(exp.Table):
            name = TableName([table.alias]) if table.alias else table_path(table)
            if name and name.matches(path) and table.find_ancestor(exp.Select, *WRITES) is query:
                return table
    return None


def _extent(parts: Sequence[exp.Expr]) -> tuple[int, int]:
    spans = [span for part in parts if (span := span_of(part))] or [(0, 0)]
    return min(spans)[0], max(end for _, end in spans)
