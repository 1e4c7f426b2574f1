"""Finds where Python code names a table outside SQL: in a call, a collection or an attribute."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import libcst as cst

from tidegate.code.embedded.text import HOLE
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.syntax import last_name, string_of
from tidegate.code.python.values import Call, Text, TextUse, union
from tidegate.core.table_name import TableName

_TABLE_KEY = re.compile(r"(?i).*(table|relation|tbl).*")
_NAME_KEY = re.compile(
    r"(?i)(.*_)?(name|asset|dataset|source|model|entity|view|from|target|dest\w*|resource)s?_?"
    r"|default"
)
_SCHEMA_KEY = re.compile(r"(?i)(\w+_)?(schema|dataset)(_?(id|name))?")
_HARMLESS_CALLS = re.compile(
    r"get|pop|setdefault|getLogger|Path|open|route|post|put|startswith|endswith|join|append|DAG"
    r"|dag|task|TaskGroup|xcom_pull|alias|col|title|set_title|[xy]label|ref|source|register"
    r"|create\w*View|createOrReplaceTempView|appName|to_excel|DataFrame|agg|groupby|sort_values"
    r"|relationship|backref|assert\w*|patch|Blueprint|path|reverse|redirect"
)
_HANDLES_DATA = re.compile(
    r"(?i)read|load|fetch|query|select|scan|insert|upsert|update|write|save|from|asset|resource"
    r"|dataset|sql|frame|schema|check|valid|expect|export|rows|records|getattr"
)
_DECLARES_COLUMNS = re.compile(r"\b([cC]olumn|\w*Field)\(|\b(columns|fields)\s*=")
_DATABASE = re.compile(
    r"(?i)(\w*_)?(db|database|con|conn|connection|catalog|warehouse|wh|dwh?|lake\w*|schema"
    r"|dataset|session|tables|classes|t|duck\w*)"
)
_QUERY_METHODS = {"select", "c", "to_pandas", "to_dataframe", "toPandas", "mutate", "group_by"}
_FILE_NAME = re.compile(r".*\.(csv|json|parquet|sql|txt|xlsx?|py|db|duckdb)", re.I)


@dataclass(frozen=True)
class TableReference:
    """An expression that stands for the table, or that is given its name."""

    node: cst.CSTNode
    written: cst.CSTNode
    """Where the name is written."""
    call: Call | None = None
    is_sure: bool = False
    """A bare `orders` may as well be a topic or a page. This is known to be the table."""
    handles_data: bool = True


class ReferenceFinder:
    """Finds a module's references to one table. `is_target` judges a dotted name."""

    def __init__(
        self, module: Interpreter, table: TableName, is_target: Callable[[str], bool]
    ) -> None:
        self._syntax = module.syntax
        self._table = table
        self._is_target = is_target
        self._uses = [use for use in module.trace.uses if self.names_table(use.text.string)]

    def names_table(self, text: str) -> bool:
        """Whether a text is the table's name, but for what is only known at run time."""
        if self._table.table not in text.lower() or len(text.split()) != 1:
            return False
        # BigQuery also writes `project:dataset.table$partition`.
        *qualifiers, name = re.split("[.:]", re.sub(r'\$.*|["`]', "", text))
        known = [each for each in qualifiers[-1:] if HOLE not in each]
        if known and HOLE not in "".join(qualifiers):
            known = qualifiers
        is_file = _FILE_NAME.fullmatch(text)
        return not is_file and self._is_target(".".join([*known, name.replace(HOLE, "")]))

    def has_name_as_value(self) -> bool:
        """Whether the module holds the name where run-time code could pick it up."""
        return any(
            self._in_call(use, use.call) if use.call else use.role in ("other", "unused")
            for use in self._uses
        )

    def calls_with_name(self) -> list[Call]:
        """Every call of outside code that has the name among its arguments."""
        return list(dict.fromkeys(u.call for u in self._uses if u.call and u.role == "argument"))

    def calls(self) -> Iterator[TableReference]:
        """The calls of outside code that are given the name."""
        for use in self._uses:
            if use.call and (found := self._in_call(use, use.call)):
                yield found

    def collections(self) -> Iterator[cst.CSTNode]:
        """The dicts, entries and tuples that pair the name with something, such as its columns."""
        for use in self._uses:
            written = self._written(use)
            if use.role != "message" and string_of(written) is not None:
                yield from self._collection_around(written, is_dotted="." in use.text.string)

    def members(self) -> Iterator[TableReference]:
        """Such expressions as `catalog.raw.orders` and `metadata.tables["orders"]`."""
        names = (n for s, each in self._syntax.names.items() if self._is_own(s) for n in each)
        strings = (self._written(use) for use in self._uses if use.role == "other")
        for written in (*names, *strings):
            if (node := self._member(written)) and self._is_in_database(node, written):
                yield TableReference(node, written)

    def _is_own(self, name: str) -> bool:
        return name.lower() == self._table.table

    def _written(self, use: TextUse) -> cst.CSTNode:
        return self._syntax.node_at(use.text.chars[-1].start)

    def _in_call(self, use: TextUse, call: Call) -> TableReference | None:
        is_named = bool(_TABLE_KEY.fullmatch(use.keyword))
        is_dotted = "." in use.text.string and len(self._table) > 1
        may_be_named = not use.keyword or _NAME_KEY.fullmatch(use.keyword) or is_dotted
        is_harmless = _HARMLESS_CALLS.fullmatch(call.name) or not may_be_named
        if use.role != "argument" or use.keyword == "{}" or (is_harmless and not is_named):
            return None
        schemas = [] if "." in use.text.string else self._schemas_beside(call, use.text)
        if schemas and not any(self.names_table(f"{each}.{use.text.string}") for each in schemas):
            return None
        is_sure = is_named or is_dotted or bool(schemas) or "table" in call.name.lower()
        is_sure |= bool(_DECLARES_COLUMNS.search(self._syntax.code(call.node)))
        callee = self._syntax.code(call.node.func)[-60:]
        handles_data = _HANDLES_DATA.search(callee) or any(
            map(_DATABASE.fullmatch, callee.split("."))
        )
        return TableReference(
            call.node, self._written(use), call, is_sure, is_sure or bool(handles_data)
        )

    def _schemas_beside(self, call: Call, table: Text) -> list[str]:
        """What `schema=`, `dataset_id=` or `.dataset(...)` say of the table's schema."""
        given = union(v for key, v in call.keywords.items() if _SCHEMA_KEY.fullmatch(key))
        found = [each.string for each in given if isinstance(each, Text) and each is not table]
        match call.node.func:
            case cst.Attribute(value=cst.Call(args=[first, *_]) as owner):
                if _SCHEMA_KEY.fullmatch(last_name(owner)):
                    found.append(string_of(first.value) or HOLE)
        return [each for each in found if len(each.split()) == 1]

    def _collection_around(self, written: cst.CSTNode, is_dotted: bool) -> Iterator[cst.CSTNode]:
        element = self._syntax.parents[written]
        collection = self._syntax.parents[element]
        if isinstance(element, cst.DictElement) and element.key is written:
            if is_dotted or not _holds_data(element.value):
                yield element
        elif isinstance(element, cst.DictElement) and isinstance(collection, cst.Dict):
            key = string_of(element.key) or ""
            is_named = _TABLE_KEY.fullmatch(key) or _NAME_KEY.fullmatch(key)
            if is_dotted or (is_named and self._is_schema_in(collection, written)):
                yield collection
        elif isinstance(collection, cst.Tuple):
            yield collection

    def _is_schema_in(self, entries: cst.Dict, written: cst.CSTNode) -> bool:
        for each in entries.elements:
            key = string_of(each.key) if isinstance(each, cst.DictElement) else None
            schema = string_of(each.value) if each.value is not written else None
            if key and schema and _SCHEMA_KEY.fullmatch(key):
                return self.names_table(f"{schema}.{self._table.table}")
        return True

    def _member(self, written: cst.CSTNode) -> cst.Attribute | cst.Subscript | None:
        parent = self._syntax.parents.get(written)
        if isinstance(parent, cst.Attribute) and parent.attr is written:
            return parent
        if isinstance(parent, cst.Index) and not isinstance(written, cst.Name):
            return cst.ensure_type(
                self._syntax.parents[self._syntax.parents[parent]], cst.Subscript
            )
        return None

    def _is_in_database(self, node: cst.Attribute | cst.Subscript, written: cst.CSTNode) -> bool:
        """Whether the member's owner is the table's schema, or something that holds tables."""
        owner = _member_name(node.value).lower()
        if owner in self._table[-2:-1] or _DATABASE.fullmatch(owner):
            return True
        if "." in (string_of(written) or ""):
            return True
        following = self._syntax.parents[node]
        following = (
            self._syntax.parents[following] if isinstance(following, cst.Call) else following
        )
        is_queried = isinstance(following, cst.Attribute) and last_name(following) in _QUERY_METHODS
        # In `catalog.staging.orders`, the owner is another schema.
        has_no_schema = isinstance(node.value, cst.Name) and owner not in ("self", "cls")
        return is_queried and (has_no_schema or len(self._table) == 1)


def _member_name(node: cst.CSTNode) -> str:
    """`raw` of `db.raw`, `db.raw()`, `db["raw"]` or `db.schema("raw")`."""
    match node:
        case (
            cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=key))])
            | cst.Call(args=[cst.Arg(value=key)])
        ) if (name := string_of(key)) and name.isidentifier():
            return name
    return last_name(node)


def _holds_data(value: cst.CSTNode) -> bool:
    """Whether it is records or numbers, as in a payload, and no description of columns."""
    if isinstance(value, cst.List):
        return any(isinstance(each.value, cst.Dict) for each in value.elements)
    numbers = cst.Integer | cst.Float
    return isinstance(value, cst.Dict) and any(isinstance(e.value, numbers) for e in value.elements)
