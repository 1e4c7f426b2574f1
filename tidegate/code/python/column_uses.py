"""Finds where Python code uses a column outside SQL: by its name, or through a frame."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from tidegate.code.embedded.masking import is_statement
from tidegate.code.python.loads import CONVERSIONS, Library
from tidegate.code.python.syntax import ParsedModule, last_name
from tidegate.code.python.values import TextUse
from tidegate.code.words import Words

_KEYED_BY_COLUMN = re.compile(
    r"agg(regate)?|rename|astype|cast|fillna|with_?[cC]olumns\w*|insert\w*|upsert|values|update"
    r"|execute\w*|DataFrame|createDataFrame|read_\w+|to_sql"
)
_EFFECTS = {
    "a filter": r"filter\w*|where|query|exclude|having|dropna|isin|between",
    "a join": r"merge\w*|join\w*",
    "the grouping": r"group_?[bB]y|pivot\w*|partitionBy|over",
    "the ordering": r"sort\w*|order_?[bB]y|order|nlargest|nsmallest",
    "which rows are distinct": r"drop_?[dD]uplicates|unique|distinct",
}
_SQL_WORDS = re.compile(
    r"'[^']*'|\b(and|or|not|is|in|as|null|like|between|case|when|then|else|end|distinct|asc|desc"
    r"|select|from|where|by|over|interval|set|double)\b",
    re.I,
)
_PROSE = re.compile(r"(\b[A-Za-z]+ +){3}[A-Za-z]+\b|^\W*[A-Z][a-z]+:? +[a-z]")
COMBINES = re.compile(r"""(?<!["']\.)\b(merge\w*|join\w*|concat|union\w*)\(""")
_QUERIES_FRAMES = re.compile(r"duckdb|\b(pl|polars)\.sql\(|SQLContext|sqldf")
_JOINING = ("merge", "join")
_FUNCTIONS = {
    *("F", "sf", "functions", "pl"),
    *("col", "lit", "sum", "avg", "min", "max", "count", "desc"),
}
_PICKING = {"select", "selectExpr", "project", "agg", "aggregate", "get_column"}
_PASSING = {
    *("filter", "where", "query", "sort", "orderBy", "order", "sort_values", "limit", "head"),
    *("groupby", "groupBy", "group_by", "withColumn", "with_columns", "lazy", "cache", "copy"),
    *("tail", "set_index", "reset_index", "resample"),
    *CONVERSIONS,
}
# Each of these can reach a column without spelling its name.
_INDIRECT = re.compile(
    r"""["'.(]\*|\*["']|["']\^|\b(all|exclude|nth|cs|selectors|lambda|for|columns|like|regex)\b"""
    r"""|\w+_horizontal|\(\s*\)\s*\.\s*(sum|mean|max|min)|\b(first|last)\(\)|\bf["']|\bpl\.(?-i:[A-Z])""",
    re.I,
)


@dataclass(frozen=True)
class ColumnMention:
    """A column's name as the code spells it, and where."""

    offset: int
    word: str


def keys_given_to(call: cst.Call, uses: Sequence[TextUse], words: Words) -> Iterator[ColumnMention]:
    """The dict keys in a call that are among `words`.

    Beside a table's name, a dict's keys are likely to be its columns.
    """
    for use in uses:
        if use.keyword == "{}" and use.call and use.call.node is call:
            for found in words.find(use.text.string):
                yield ColumnMention(use.text.chars[found.start()].start, found[0])


def mentions(syntax: ParsedModule, uses: Sequence[TextUse], words: Words) -> list[ColumnMention]:
    """The strings, attributes and keyword arguments that spell one of `words`.

    A key of a plain dict, a variable and a message that share the spelling do not count.
    """
    found = [*_in_strings(uses, words), *_in_names(syntax, words)]
    return sorted({each.offset: each for each in found}.values(), key=lambda each: each.offset)


def effect(syntax: ParsedModule, mention: ColumnMention) -> str:
    """Say what a mention bears on, such as "a filter", for a message."""
    inner, compared = syntax.node_at(mention.offset), False
    for node in syntax.ancestors(inner):
        compared |= isinstance(node, cst.Comparison)
        if isinstance(node, cst.Subscript) and compared and inner is not node.value:
            return "a filter"
        if isinstance(node, cst.Call) and inner is not node.func:
            for name, methods in _EFFECTS.items():
                if re.fullmatch(methods, last_name(node)):
                    return name
        inner = node
    return "the output"


class FrameFlow:
    """Follows frames for the `watched` columns. `other_columns` are known to be different ones."""

    def __init__(
        self,
        syntax: ParsedModule,
        watched: Collection[str],
        other_columns: Collection[str],
        is_exported: Callable[[str], bool],
    ) -> None:
        self._syntax = syntax
        # A join tells namesakes apart by a suffix, as in `amount_x`.
        ending = "(?![a-z0-9])" if COMBINES.search(syntax.source) else r"(?!\w)"
        names = "|".join(map(re.escape, watched)) or "(?!)"
        self._watched = re.compile(rf"(?<!\w)({names}){ending}", re.I)
        self._other_columns = other_columns
        self._is_exported = is_exported

    def may_expose(self, frame: cst.CSTNode, library: Library | None) -> bool:
        """Whether the code may see a watched column of the frame.

        False only if every path from the frame ends in a choice of other columns.
        """
        pending: list[tuple[cst.CSTNode, Library | None]] = [(frame, library)]
        seen = set()
        while pending:
            node, library = entry = pending.pop()
            if entry not in seen:
                seen.add(entry)
                onward = self._onward(node, library)
                if onward is None:
                    return True
                for each in onward:
                    method = last_name(each) if isinstance(each, cst.Call) else ""
                    pending.append((each, CONVERSIONS.get(method, library)))
        return False

    def _onward(self, node: cst.CSTNode, library: Library | None) -> list[cst.CSTNode] | None:
        """Where the frame's columns go next; None if that is out of sight."""
        parent = self._syntax.parents[node]
        outer = self._syntax.parents.get(parent)
        match parent:
            case cst.Attribute() if isinstance(outer, cst.Call) and outer.func is parent:
                return self._through_method(outer, library)
            case cst.Attribute():
                return [] if parent.attr.value in ("empty", *self._other_columns) else None
            case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=index))]):
                if not self._is_plain(index):
                    return None
                if isinstance(index, cst.SimpleString | cst.List):
                    return []
                return [parent] if isinstance(index, cst.Comparison | cst.BinaryOperation) else None
            case cst.Arg() if outer and last_name(outer) == "len":
                return []
            case cst.Arg() if isinstance(outer, cst.Call) and last_name(outer) in _JOINING:
                return self._through_join(outer)
            case cst.Arg() if outer and last_name(outer) == "from_pandas":
                return [outer]
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Name() as name)]):
                is_hidden = self._is_exported(name.value) or self._is_named_in_text(name)
                return None if is_hidden else list(self.readers(name)) or None
        return None

    def _is_named_in_text(self, variable: cst.Name) -> bool:
        """DuckDB, Polars' SQL and pandas' `query` look variables up by name."""
        syntax = self._syntax
        in_sql = r"|\b(from|join)\s+" if _QUERIES_FRAMES.search(syntax.source) else ""
        pattern = re.compile(rf"(@|eval\(.*{in_sql})\b{variable.value}\b", re.I)
        load = range(*syntax.span(syntax.parents[syntax.parents[variable]]))
        return any(
            found.start() not in load and not isinstance(syntax.node_at(found.end() - 1), cst.Name)
            for found in pattern.finditer(syntax.source)
        )

    def _through_method(self, call: cst.Call, library: Library | None) -> list[cst.CSTNode] | None:
        name, keywords = last_name(call), {arg.keyword.value for arg in call.args if arg.keyword}
        if any(map(self._watched.search, keywords)):
            return None
        if name in _JOINING:
            return self._through_join(call)
        if not all(not each.star and self._is_plain(each.value) for each in call.args):
            return None
        if name in _PICKING and call.args:
            # pandas applies `agg("sum")` to every column.
            first = call.args[0]
            is_general = not first.keyword and not isinstance(first.value, cst.Dict)
            return None if library == "pandas" and is_general else []
        if name in ("iterrows", "itertuples"):
            return self._through_rows(call)
        if name == "count" and library in ("spark", "snowpark"):
            return []
        if name == "pivot_table" and "values" in keywords:
            return []
        is_limited = name in ("dropna", "drop_duplicates") and "subset" in keywords
        is_relabelled = name == "rename" and keywords == {"columns"}
        return [call] if name in _PASSING or is_limited or is_relabelled else None

    def _through_rows(self, call: cst.Call) -> list[cst.CSTNode] | None:
        """The reads of `row` in `for _, row in df.iterrows()`, if each picks one column by name."""
        match self._syntax.parents[call], last_name(call):
            case (cst.For(target=cst.Name() as row), "itertuples") | (
                cst.For(target=cst.Tuple(elements=[_, cst.Element(value=cst.Name() as row)])),
                "iterrows",
            ):
                reads = (each for each in self.readers(row) if each is not row)
                return None if any(self._onward(each, "pandas") != [] for each in reads) else []
        return None

    def _through_join(self, call: cst.Call) -> list[cst.CSTNode] | None:
        """Without keys, pandas joins on whatever names the two frames share."""
        is_function = self._syntax.code(call.func) in ("pd.merge", "pandas.merge")
        options = call.args[1 + is_function :]
        has_keys = any(
            each.keyword.value in ("on", "left_on") if each.keyword else last_name(call) == "join"
            for each in options
        )
        is_plain = all(not each.star and self._is_plain(each.value) for each in options)
        return [call] if has_keys and is_plain else None

    def _is_plain(self, node: cst.CSTNode) -> bool:
        """Whether it names its columns outright, and none of the changed ones."""
        code = self._syntax.code(node).replace('count("*")', "").replace("count(*)", "")
        if self._watched.search(code) or _INDIRECT.search(code):
            return False
        return not self._names_indirectly(node)

    def _names_indirectly(self, node: cst.CSTNode) -> bool:
        match node:
            case cst.Name():
                return node.value not in ("True", "False", "None")
            case cst.Comparison():
                # Where `df[...]` is compared, the read of `df` is followed by itself.
                is_read = isinstance(node.left, cst.Subscript)
                is_unclear = not is_read and self._names_indirectly(node.left)
                return is_unclear or any(
                    self._may_be_column(c.comparator) for c in node.comparisons
                )
            case cst.Attribute():
                return node.attr.value not in self._other_columns
            case cst.Call():
                owner = node.func.value if isinstance(node.func, cst.Attribute) else node.func
                is_library = isinstance(owner, cst.Name) and (
                    owner.value in _FUNCTIONS or self._syntax.code(node.func) in _FUNCTIONS
                )
                return (not is_library and self._names_indirectly(owner)) or any(
                    each.star or self._names_indirectly(each.value) for each in node.args
                )
        return any(map(self._names_indirectly, node.children))

    def _may_be_column(self, bound: cst.CSTNode) -> bool:
        """As `limit` is after `limit = col("amount")`."""
        names = self._syntax.names[bound.value] if isinstance(bound, cst.Name) else ()
        parents = self._syntax.parents
        targets = (parents[n] for n in names if isinstance(parents[n], cst.AssignTarget))
        return any(self._watched.search(self._syntax.code(parents[each])) for each in targets)

    def readers(self, variable: cst.Name) -> Iterator[cst.Name]:
        """Every read of the name in the variable's function or module, whatever the order."""
        syntax = self._syntax
        home = next((n for n in syntax.ancestors(variable) if isinstance(n, cst.FunctionDef)), None)
        for name in syntax.names[variable.value]:
            parent = syntax.parents[name]
            is_label = name in (getattr(parent, "attr", None), getattr(parent, "keyword", None))
            is_read = not is_label and not isinstance(parent, cst.AssignTarget)
            if is_read and (home is None or home in syntax.ancestors(name)):
                yield name


def _in_strings(uses: Sequence[TextUse], words: Words) -> Iterator[ColumnMention]:
    for use in uses:
        if use.role not in ("argument", "other") or is_statement(use.text.string):
            continue
        if use.keyword == "{}" and not (use.call and _KEYED_BY_COLUMN.fullmatch(use.call.name)):
            continue
        for found in () if _is_prose(use.text.string) else words.find(use.text.string):
            offset = use.text.chars[found.start()].start
            yield ColumnMention(offset, found[0])


def _is_prose(text: str) -> bool:
    """Whether the text is an address, or has words in a row as no expression has."""
    return "://" in text or bool(_PROSE.search(_SQL_WORDS.sub(",", text)))


def _in_names(syntax: ParsedModule, words: Words) -> Iterator[ColumnMention]:
    for spelling, names in syntax.names.items():
        # Django writes a condition as `amount__gt=0`.
        word = spelling.partition("__")[0]
        for name in names if words.occur_in(word) else ():
            parent = syntax.parents[name]
            is_attribute = isinstance(parent, cst.Attribute) and parent.attr is name
            is_keyword = isinstance(parent, cst.Arg) and parent.keyword is name
            if is_attribute or is_keyword:
                yield ColumnMention(syntax.start(name), word)
