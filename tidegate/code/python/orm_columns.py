"""Reads the columns that the body of an ORM class, or a Core `Table`, declares."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import libcst as cst

from tidegate.code.embedded.text import has_hole
from tidegate.code.python.syntax import keyword_of, last_name, string_of
from tidegate.code.python.values import Call, constant

Orm = Literal["sqlalchemy", "sqlmodel", "django", "other"]

COLUMN_CALLS = ("Column", "mapped_column")
_WRAPS_A_COLUMN = ("deferred", "column_property")
_FOLLOWS_A_TYPE = re.compile(r"ForeignKey|Sequence|Identity|Computed|\w+Constraint|DefaultClause")
_KEYS = re.compile(r"\w*(ForeignKey|OneToOne)\w*|ParentalKey")
_NO_COLUMN = re.compile(
    r"[rR]elationship|synonym|association_proxy|composite|(column_|hybrid_|cached_)?property"
    r"|query_expression|\w*ManyToMany\w*|Generic\w+|\w*Manager"
)
_NAME_KEYWORDS = ("db_column", "column_name", "source_field", "alias", "name")


@dataclass(frozen=True)
class MappedColumn:
    """An attribute that is kept in a column."""

    node: cst.CSTNode
    key: str
    """What the code calls the column."""
    name: str
    """What the database calls it."""
    call: cst.Call | None = None
    name_node: cst.BaseExpression | None = None
    """The argument that gives the name, if one does."""
    is_understood: bool = True


def assignments(class_: cst.ClassDef) -> Iterator[tuple[str, cst.CSTNode, cst.CSTNode | None]]:
    """Each attribute of a class's own body, with its statement and its value."""
    for line in class_.body.body:
        is_simple = isinstance(line, cst.SimpleStatementLine)
        for each in line.children if is_simple else [line]:
            match each:
                case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name)), *_]):
                    yield name, each, each.value
                case cst.AnnAssign(target=cst.Name(value=name)):
                    yield name, each, each.value
                case cst.FunctionDef(
                    decorators=[first, *_], body=cst.IndentedBlock(body=[*_, end])
                ):
                    if last_name(first.decorator) == "declared_attr":
                        yield each.name.value, each.name, _returned(end)


class ColumnReader:
    """Reads columns. `calls` has the evaluated arguments, for names that are constants."""

    def __init__(self, calls: Mapping[cst.Call, Call]) -> None:
        self._calls = calls

    def of_attribute(
        self, orm: Orm, attribute: str, node: cst.CSTNode, value: cst.CSTNode | None
    ) -> MappedColumn | None:
        """The column of a class's attribute, if it has one."""
        call = value if isinstance(value, cst.Call) else None
        if inner := _inner_column(call):
            return self.of_call(inner, attribute, node)
        is_typed = isinstance(node, cst.AnnAssign)
        if _NO_COLUMN.fullmatch(last_name(call) if call else "") or not (call or is_typed):
            return None
        if orm == "sqlalchemy":
            is_bare = value is None and mapped_annotation(node) is not None
            return MappedColumn(node, attribute, attribute, is_understood=is_bare)
        if orm == "sqlmodel":
            return _sqlmodel_field(attribute, node, call)
        return self._field(orm, attribute, node, call) if call or orm == "other" else None

    def of_call(self, call: cst.Call, attribute: str, node: cst.CSTNode) -> MappedColumn:
        """The column of SQLAlchemy's `Column(...)` or `mapped_column(...)`."""
        positional = [each.value for each in call.args if not each.keyword and not each.star]
        name_node = keyword_of(call, "name") or next(iter(positional), None)
        name = self._text(call, name_node, "name")
        # A first argument that is not known is the type, unless another type follows it.
        is_unclear = name is None and (
            keyword_of(call, "name") is not None
            or not all(_FOLLOWS_A_TYPE.fullmatch(last_name(each)) for each in positional[1:])
        )
        is_understood = not is_unclear and not any(each.star for each in call.args)
        key = string_of(keyword_of(call, "key")) or name or attribute
        name_node = name_node if name else None
        return MappedColumn(node, key, name or attribute, call, name_node, is_understood)

    def _field(
        self, orm: Orm, attribute: str, node: cst.CSTNode, call: cst.Call | None
    ) -> MappedColumn:
        if not call:
            return MappedColumn(node, attribute, attribute, is_understood=False)
        key = f"{attribute}_id" if _KEYS.fullmatch(last_name(call)) else attribute
        keywords = _NAME_KEYWORDS[:1] if orm == "django" else _NAME_KEYWORDS
        keyword = next((each for each in keywords if keyword_of(call, each)), "")
        name_node = keyword_of(call, keyword)
        name = self._text(call, name_node, keyword)
        is_field = last_name(call).endswith("Field") or key != attribute
        is_plain = not any(each.star for each in call.args) and bool(name or not name_node)
        return MappedColumn(
            node, key, name or key, call, name_node, orm == "django" and is_field and is_plain
        )

    def _text(self, call: cst.Call, argument: cst.CSTNode | None, keyword: str) -> str | None:
        if argument is None or string_of(argument) or call not in self._calls:
            return string_of(argument)
        text = constant(self._calls[call].argument(0, keyword))
        return None if not text or has_hole(text) else text


def mapped_annotation(node: cst.CSTNode) -> cst.BaseExpression | None:
    """The `Mapped` or `orm.Mapped` of a statement such as `amount: Mapped[int]`."""
    match node:
        case cst.AnnAssign(annotation=cst.Annotation(annotation=cst.Subscript(value=generic))):
            return generic if last_name(generic) == "Mapped" else None
    return None


def _returned(line: cst.CSTNode) -> cst.CSTNode | None:
    match line:
        case cst.SimpleStatementLine(body=[cst.Return(value=value)]):
            return value
    return None


def _inner_column(call: cst.Call | None) -> cst.Call | None:
    if call is None or last_name(call) in COLUMN_CALLS:
        return call
    is_wrapper = last_name(call) in _WRAPS_A_COLUMN and call.args
    inner = call.args[0].value if is_wrapper else keyword_of(call, "sa_column")
    return _inner_column(inner) if isinstance(inner, cst.Call) else None


def _sqlmodel_field(attribute: str, node: cst.CSTNode, call: cst.Call | None) -> MappedColumn:
    if not call or last_name(call) != "Field":
        return MappedColumn(node, attribute, attribute)
    options = keyword_of(call, "sa_column_kwargs")
    entries = options.elements if isinstance(options, cst.Dict) else ()
    given = {string_of(e.key): e.value for e in entries if isinstance(e, cst.DictElement)}
    name_node = given.get("name")
    name = string_of(name_node)
    is_plain = (
        not any(each.star for each in call.args)
        and not keyword_of(call, "sa_column")
        and (not options or (0 < len(given) == len(entries) and bool(name or not name_node)))
    )
    key = string_of(given.get("key")) or name or attribute
    return MappedColumn(node, key, name or attribute, call, name_node, is_plain)
