"""Finds Python code that may use the column in a way that is not followed, and hands it over."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import libcst as cst

from tidegate.code.edits import line_of
from tidegate.code.embedded.masking import holds_query, is_fragment, is_statement
from tidegate.code.embedded.text import HOLE
from tidegate.code.problems import Problem
from tidegate.code.python.column_uses import effect, keys_given_to, mentions
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import qualified
from tidegate.code.python.syntax import last_name
from tidegate.code.python.values import Call, TextUse, constant
from tidegate.core.changes import Rename
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import EmbeddedSqlAnalyzer
from tidegate.patching.model import PatchRequest
from tidegate.patching.python.frames import renames_back

_HARMLESS_CALLS = re.compile(
    r"get|pop|setdefault|getLogger|Path|open|route|post|put|startswith|endswith|join|append|DAG"
    r"|dag|task|TaskGroup|xcom_pull|alias|col|title|set_title|[xy]label|ref|source|register"
    r"|create\w*View|createOrReplaceTempView|appName|to_excel|DataFrame|agg|groupby|sort_values"
)
_HARMLESS_KEYWORDS = re.compile(r"\{\}|\w+_ids?|tags|key|prefix|owner|sheet_name|columns")
_FILE_NAME = re.compile(r".*\.(csv|json|parquet|sql|txt|xlsx?|py|db|duckdb)", re.I)
_MOVES_ALL_COLUMNS = re.compile(
    r"to_sql|to_gbq|saveAsTable|save_as_table|write_database|write_pandas|copy_(from|to)"
    r"|(load|read|fetch|export|extract|dump|copy|sync)_?\w*[tT]able\w*|\w+To\w+Operator"
)
_DECLARES_COLUMNS = re.compile(r"\b[cC]olumn\(")
_NOTEBOOK_CELL = re.compile(r"(?:^# MAGIC\b.*\n?)+", re.M)


class UntrackedUses:
    """Looks at ORM models, SQL cells, loose SQL, and calls that are given the table's name."""

    def __init__(
        self, module: Interpreter, request: PatchRequest, analyzer: EmbeddedSqlAnalyzer
    ) -> None:
        self._module = module
        self._syntax = module.syntax
        self._request = request
        self._analyzer = analyzer
        self._uses = module.trace.uses
        self._mentions = mentions(self._syntax, self._uses, analyzer.columns)
        self.reads_table = False

    def problems(self, understood: Collection[cst.Call]) -> Iterator[Problem]:
        """Find the uses, apart from those in `understood` calls. Also sets `reads_table`."""
        yield from self._classes()
        yield from self._magic_cells()
        for use in self._uses:
            yield from self._loose_sql(use)
            if use.call and use.call.node not in understood and self._is_table(use, use.call):
                self.reads_table = True
                # A bare "orders" may as well be a topic or an event, with a payload beside it.
                is_sure = "table" in use.keyword.lower() or "." in use.text.string
                yield from self._given_to(use.call, with_keys=is_sure)

    def has_other_signs(self) -> bool:
        """Whether the module names the column, or the table by itself."""
        return bool(self._mentions) or any(
            use.role in ("argument", "other", "unused") and self._is_target(use.text.string)
            for use in self._uses
        )

    def _is_target(self, name: str) -> bool:
        known = ".".join(part for part in name.split(".") if HOLE not in part)
        return len(name.split()) == 1 and bool(known) and self._analyzer.engine.is_target(known)

    def _is_table(self, use: TextUse, call: Call) -> bool:
        if use.role != "argument" or _HARMLESS_KEYWORDS.fullmatch(use.keyword):
            return False
        if _HARMLESS_CALLS.fullmatch(call.name) or _FILE_NAME.fullmatch(use.text.string):
            return False
        return any(map(self._is_target, qualified((use.text,), call.keywords.get("schema", ()))))

    def _given_to(self, call: Call, *, with_keys: bool) -> Iterator[Problem]:
        start, end = self._syntax.span(call.node)
        is_definition = bool(_DECLARES_COLUMNS.search(self._syntax.code(call.node)))
        found = [each for each in self._mentions if start <= each.offset < end or not is_definition]
        if with_keys:
            found += keys_given_to(call.node, self._uses, self._analyzer.columns)
        if self._is_adapted(self._syntax.source):
            return
        line = line_of(self._syntax.source, start)
        for mention in found:
            yield Problem.unknown(
                FindingKind.UNSUPPORTED,
                mention.offset,
                f"Line {line} gives the table to {call.name or 'a call'}, which tidegate cannot "
                f"follow. If {mention.word} is its column, this use affects "
                f"{effect(self._syntax, mention)}. Check it by hand.",
            )
        replaces = constant(call.keywords.get("if_exists", ())) == "replace"
        if not found and not replaces and _MOVES_ALL_COLUMNS.fullmatch(call.name):
            renames = self._request.renames
            if not renames or any(each.new_name not in self._syntax.source for each in renames):
                reason = f"{call.name} moves the table's columns by name, and they have changed."
                yield Problem.breaks(FindingKind.STAR, start, f"{reason} Check it by hand.")

    def _is_adapted(self, code: str) -> bool:
        return not self._request.additions and all(
            isinstance(change, Rename)
            and (renames_back(change, code) or re.search(_mapped(change), code, re.I))
            for change in self._request.changes
        )

    def _classes(self) -> Iterator[Problem]:
        """Check the models of SQLAlchemy, Django and Peewee."""
        for node, scope in self._module.classes.items():
            owners = (n for n in self._syntax.ancestors(node) if isinstance(n, cst.ClassDef))
            model = next(owners, node) if node.name.value == "Meta" else node
            keys = ("__tablename__", "db_table", *["table_name"] * (model is not node))
            code = self._syntax.code(model)
            names = [name for key in keys for name in qualified(scope.names.get(key, ()))]
            schema = re.search(r"""["']schema["']\s*:\s*["'](\w+)""", code)
            prefix = f"{schema[1]}." if schema else ""
            is_named = any(self._is_target(prefix + name) or name == HOLE for name in names)
            if is_named or self._is_named_by_default(node, code):
                self.reads_table = True
                yield from () if self._is_adapted(code) else self._fields(model)

    def _is_named_by_default(self, node: cst.ClassDef, code: str) -> bool:
        is_model = any(last_name(base.value) in ("Model", "SQLModel") for base in node.bases)
        name, table = node.name.value.lower(), self._analyzer.name.table
        is_explicit = re.search(r"__tablename__|db_table|table_name", code)
        return is_model and not is_explicit and f"_{table}".endswith(f"_{name}")

    def _fields(self, model: cst.ClassDef) -> Iterator[Problem]:
        start, code = self._syntax.start(model), self._syntax.code(model)
        # A Django foreign key `customer` is kept in the column `customer_id`.
        for field in re.finditer(r"""^[ \t]+(\w+)[ \t]*[:=].*|["'](\w+)["']""", code, re.M):
            names = [field[1] or field[2], *re.findall(r"""["'](\w+)["']""", field[0])]
            names += [f"{names[0]}_id"] * ("ForeignKey(" in field[0])
            if any(map(self._analyzer.columns.occur_in, names)):
                yield Problem.breaks(
                    FindingKind.COLUMN,
                    start + field.start(),
                    f"The class {model.name.value} maps the table, and this names a changed "
                    "column. Map the attribute to the new column by hand.",
                )

    def _loose_sql(self, use: TextUse) -> Iterator[Problem]:
        """SQL that is no whole statement: inside a shell command, or a clause by itself."""
        text, analyzer = use.text.string, self._analyzer
        if use.role in ("message", "key") or is_statement(text):
            return
        found = [each.start() for each in analyzer.columns.find(text)]
        table = analyzer.table.first(text)
        is_buffered = use.call is not None and use.call.name in ("write", "append", "extend")
        is_detached = use.role == "unused" or is_buffered or text.lstrip().startswith(HOLE)
        if table is not None and holds_query(text):
            found = found or [table] * ("*" in text or HOLE in text)
        elif not is_fragment(text) or (table is None and not is_detached):
            return
        elif table is not None and text.lstrip().startswith(HOLE):
            found = found or [table] * bool(re.search(r"(?i)\b(from|join)\s+\S*$", text[:table]))
        for index in found:
            reason = "This is part of a query that could not be put together. Check it by hand."
            yield Problem.unknown(FindingKind.RUNTIME, use.text.chars[index].start, reason)

    def _magic_cells(self) -> Iterator[Problem]:
        """Check the SQL cells that Databricks keeps in comments."""
        for cell in _NOTEBOOK_CELL.finditer(self._syntax.source):
            if "%sql" in cell[0] and self._analyzer.table.occur_in(cell[0]):
                sql = re.sub(r"# MAGIC|%sql", lambda found: " " * len(found[0]), cell[0])
                outcome = self._analyzer.engine.patch(sql)
                self.reads_table |= outcome.reads_table
                reason = "The change breaks this SQL cell."
                for splice in outcome.splices:
                    yield Problem.breaks(FindingKind.COLUMN, cell.start() + splice.start, reason)
                for problem in outcome.problems:
                    yield replace(problem, offset=cell.start() + problem.offset, reason=reason)


def _mapped(rename: Rename) -> str:
    """A definition that keeps the old name for the code, such as `amount = Column("total")`."""
    new, old = re.escape(rename.new_name), re.escape(rename.column)
    return (
        rf"""\b{old}\b[^\n=]*=\s*[\w.]*(column\(\s*|field\([^\n]*column\w*=)["']{new}["']"""
        rf"""|["']{new}["'][^\n]*\bkey=["']{old}["']"""
    )
