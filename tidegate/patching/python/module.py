"""Patches one module: its SQL, then its frames. Uses that are not followed go to a person."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import libcst as cst

from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.embedded.masking import holds_query, is_fragment, is_statement, mask
from tidegate.code.embedded.text import HOLE, Chars, TooComplex, generated
from tidegate.code.problems import Problem, Unparsable
from tidegate.code.python.column_uses import effect, keys_given_to, mentions
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import FrameLoad, LoadFinder, TableShadowing, qualified
from tidegate.code.python.modules import ModuleText, texts_of, without_star
from tidegate.code.python.syntax import compiles, last_name
from tidegate.code.python.values import Call, TextUse, constant
from tidegate.core.changes import Rename
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import (
    AssembledText,
    EmbeddedSqlAnalysis,
    EmbeddedSqlAnalyzer,
    repair,
)
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.frames import FramePatcher, renames_back

ChangedModels = Mapping[tuple[str, ...], str]
"""The arguments of `dbt.source` and `dbt.ref` that name the table, each with any doubt."""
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


class ModulePatcher:
    """Works out the edits and problems of one module. It is used once."""

    def __init__(
        self,
        source: str,
        read: Callable[[str], Interpreter],
        request: PatchRequest,
        analyzer: EmbeddedSqlAnalyzer,
        models: ChangedModels,
    ) -> None:
        self._source = source
        self._read = read
        self._request = request
        self._analyzer = analyzer
        self._models = models
        self._module = read(source)
        self._syntax = self._module.syntax
        self._loads = LoadFinder(self._syntax, request.dialect)
        self._frames = FramePatcher(self._module, request)
        self._untracked = UntrackedUses(self._module, request, analyzer)
        self._shadowing = TableShadowing(self._module, analyzer.name.table)
        self._table_loads: dict[cst.Call, FrameLoad] = {}
        self._understood: set[cst.Call] = set()
        self._without_star: set[int] = set()
        self._possible_problems: list[Problem] = []

    def patch(self, is_configured: Callable[[], bool]) -> FileResult:
        """Patch the module.

        `is_configured` tells whether a settings file may give the module the table's name.
        """
        problems = list(self._find_loads())
        texts = [self._assembled(i, found) for i, found in enumerate(texts_of(self._module))]
        analyses = [text.analysis for text in texts if text.analysis]
        sql = repair(self._analyzer, texts, self._reassemble)
        result = FileResult.combined([sql, *map(self._frames.patch, self._table_loads.values())])
        problems += result.problems
        problems += self._untracked.problems(self._understood)
        self._possible_problems += [p for each in analyses for p in each.possible_problems]
        if self._possible_problems and (self._untracked.has_other_signs() or is_configured()):
            problems += self._possible_problems
        if result.splices:
            problems += self._ambiguous_queries() or self._unwritable(result.splices)
        is_read = self._untracked.reads_table or bool(self._table_loads or problems)
        return replace(
            result,
            splices=() if problems else result.splices,
            problems=tuple(problems),
            reads_table=sql.reads_table or is_read,
        )

    def _assembled(self, index: int, found: ModuleText) -> AssembledText:
        call = found.use.call
        if not found.is_sql or (call and self._shadowing.hides_table_from(call)):
            return AssembledText(found.chars, None)
        analysis = self._analyzer.analyze(found.chars)
        if found.use.role == "message" and analysis.broken_at is None:
            return AssembledText(found.chars, None)
        rest = without_star(found.chars) if analysis.reads_table else None
        load = self._loads.of_query(call) if rest and call else None
        if rest and load and self._is_whole_table_load(load, analysis):
            self._without_star.add(index)
            self._table_loads[load.node] = load
            return AssembledText(rest, self._analyzer.analyze(rest))
        return AssembledText(found.chars, analysis)

    def _is_whole_table_load(self, load: FrameLoad, analysis: EmbeddedSqlAnalysis) -> bool:
        """Whether a `select *` is treated as a load of the table.

        It is as good as one where the call never runs another query.
        """
        calls = [call for call in self._module.trace.calls if call.node is load.call.node]
        queries = {constant(call.argument(0, "sql", "query")) for call in calls}
        if len(queries) > 1 or None in queries:
            return False
        is_harmless = not self._frames.is_affected(load)
        return bool(analysis.problems) or is_harmless or self._frames.is_renamed_back(load)

    def _reassemble(self, splices: Sequence[Splice]) -> list[Chars] | None:
        try:
            module = self._read(apply_splices(self._source, splices))
        except (Unparsable, TooComplex):
            return None
        return [
            (without_star(found.chars) if index in self._without_star else None) or found.chars
            for index, found in enumerate(texts_of(module))
        ]

    def _find_loads(self) -> Iterator[Problem]:
        tables: dict[cst.Call, list[str]] = {}
        loads: dict[cst.Call, FrameLoad] = {}
        for call in self._module.trace.calls:
            if call.name in ("ref", "source") and self._models:
                yield from self._model_input(call)
            elif (load := self._loads.of_table(call)) and load.library:
                self._understood.add(call.node)
                loads[load.node] = load
                tables.setdefault(load.node, []).extend(load.tables)
        for node, load in loads.items():
            answers = {self._is_target(name) for name in tables[node]}
            if answers == {True}:
                self._table_loads[node] = load
            elif answers - {False} and self._frames.is_affected(load):
                problem = Problem.unknown(
                    FindingKind.TABLE,
                    self._syntax.start(node),
                    f"This may load {self._request.table} or another table, so the column cannot "
                    "be renamed back here. Check the frame's uses by hand.",
                )
                if True in answers or any(map(self._analyzer.table.occur_in, tables[node])):
                    yield problem
                else:
                    self._possible_problems.append(problem)

    def _is_target(self, name: str) -> bool | None:
        """Whether the name is the changed table's; None if that is only known at run time."""
        assumed = mask(generated(f"from {name}", 0), self._analyzer.name, assume_table=True)
        if not self._analyzer.engine.is_target(assumed.sql.removeprefix("from ")):
            return False
        return None if assumed.guessed else True

    def _model_input(self, call: Call) -> Iterator[Problem]:
        names = tuple(constant(argument) or HOLE for argument in call.args)
        key = names if call.name == "source" else names[-1:]
        if key in self._models:
            load = self._loads.of_model(call)
            if not self._models[key]:
                self._table_loads[load.node] = load
            elif self._frames.is_affected(load):
                reason = f"The change breaks this if it reads the table. {self._models[key]}"
                yield Problem.unknown(FindingKind.TABLE, self._syntax.start(call.node), reason)

    def _ambiguous_queries(self) -> list[Problem]:
        reason = (
            f"This may query a frame called {self._analyzer.name.table} instead of the table, "
            "so it is not clear which queries the change breaks."
        )
        return [
            Problem.unknown(FindingKind.TABLE, self._syntax.start(call.node), reason)
            for call in self._shadowing.ambiguous_calls()
        ]

    def _unwritable(self, splices: Sequence[Splice]) -> list[Problem]:
        try:
            patched = apply_splices(self._source, splices)
        except ValueError:
            reason = "Two edits are needed in one place."
        else:
            if not compiles(self._source) or compiles(patched):
                return []
            reason = "The edit cannot be written inside this string."
        return [Problem.breaks(FindingKind.UNSUPPORTED, splices[0].start, reason)]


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
