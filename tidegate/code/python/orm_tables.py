"""Finds the classes and `Table` calls of a module that map a table, and which table that is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst
from libcst.helpers import get_full_name_for_node

from tidegate.code.embedded.text import HOLE
from tidegate.code.python.folder import imported_words
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.library import keywords_of
from tidegate.code.python.orm_columns import (
    COLUMN_CALLS,
    ColumnReader,
    MappedColumn,
    Orm,
    assignments,
    mapped_annotation,
)
from tidegate.code.python.syntax import code_of, keyword_of, last_name
from tidegate.code.python.values import (
    Call,
    Function,
    ListValue,
    Namespace,
    Text,
    Values,
    constant,
    union,
)

_NAMES_A_TABLE = re.compile(r"(?i)_*(\w+_)?(table|relation)(_?(name|id))?_*")
_NAMES_A_SCHEMA = re.compile(r"(?i)_*(\w+_)?(schema|dataset)(_?(name|id))?_*")
_DJANGO_FIELD = re.compile(r"models\.\w*(Field|Key)")
_OTHER_ORMS = {"peewee", "playhouse", "tortoise"}


@dataclass(frozen=True)
class MappedTable:
    """A class or a `Table(...)` that describes a table's columns."""

    node: cst.ClassDef | cst.Call
    orm: Orm
    names: tuple[str, ...]
    """Each dotted name that the table may have, with holes for what is computed."""
    columns: tuple[MappedColumn, ...]
    classes: tuple[cst.ClassDef, ...] = ()
    """The class and its bases, as far as the folder defines them."""
    is_reflected: bool = False
    """Whether further columns are read from the database."""


class TableReader:
    """Reads a module's mapped tables. `app_label` is that of its Django app."""

    def __init__(self, module: Interpreter, app_label: str) -> None:
        self._module = module
        self._app_label = app_label
        self._imports = imported_words(module.syntax.source)
        self._columns = ColumnReader({call.node: call for call in module.trace.calls})

    def tables(self) -> Iterator[MappedTable]:
        """The mapped tables. Mixins and abstract bases have none of their own."""
        for call in self._module.trace.calls:
            if call.name == "Table" and (table := self._core_table(call)):
                yield table
        for node, class_ in self._module.classes.items():
            classes = class_.lineage()
            orm = self._orm_of(classes)
            if node.name.value not in ("Meta", "Config") and (
                names := self._names(orm, class_, classes)
            ):
                columns = self._columns_of(orm, self._in_same_table(orm, class_))
                yield MappedTable(node, orm, names, columns, classes, "__table__" in class_.names)

    def _core_table(self, call: Call) -> MappedTable | None:
        given = (each.value for each in call.node.args)
        calls = [e for e in given if isinstance(e, cst.Call) and last_name(e) == "Column"]
        if not calls:
            return None
        schemas = call.keywords.get("schema") or _schema_of_metadata(call.argument(1, "metadata"))
        columns = tuple(self._columns.of_call(each, "", each) for each in calls)
        is_open = any(
            each.star or isinstance(each.value, cst.Name)
            for each in call.node.args[2:]
            if not each.keyword
        )
        is_reflected = is_open or any(key.startswith("autoload") for key in call.keywords)
        names = _dotted(call.argument(0, "name"), schemas)
        return MappedTable(call.node, "sqlalchemy", names, columns, is_reflected=is_reflected)

    def _orm_of(self, classes: tuple[cst.ClassDef, ...]) -> Orm:
        if any(each.keyword and each.keyword.value == "table" for each in classes[0].keywords):
            return "sqlmodel"
        members = [member for each in classes for member in assignments(each)]
        callees = [
            get_full_name_for_node(v) or "" for _, _, v in members if isinstance(v, cst.Call)
        ]
        if any(each.rpartition(".")[2] in COLUMN_CALLS for each in callees) or any(
            name == "__tablename__" or mapped_annotation(node) for name, node, _ in members
        ):
            return "sqlalchemy"
        bases = [get_full_name_for_node(base.value) for each in classes for base in each.bases]
        is_model = (
            "models.Model" in bases
            or ("Model" in bases and "django" in self._imports)
            or any(map(_DJANGO_FIELD.fullmatch, callees))
        )
        return "django" if is_model and not self._imports & _OTHER_ORMS else "other"

    def _names(
        self, orm: Orm, class_: Namespace, classes: tuple[cst.ClassDef, ...]
    ) -> tuple[str, ...]:
        name = classes[0].name.value
        if orm == "django":
            meta = _own_options(class_)
            label = constant(meta.get("app_label", ())) or self._app_label
            names = _dotted(meta.get("db_table", ())) or (f"{label}_{name.lower()}",)
            return () if _has_no_table(class_) else names
        if orm == "other":
            return self._described_names(class_, classes)
        if any(each == "__abstract__" for each, _, _ in assignments(classes[0])):
            return ()
        schemas = _schema_of_class(class_)
        return _dotted(class_.names.get("__tablename__") or _default(orm, classes), schemas)

    def _described_names(
        self, class_: Namespace, classes: tuple[cst.ClassDef, ...]
    ) -> tuple[str, ...]:
        """The table of any other class, such as one of Peewee, pydantic or pandera."""
        options = _own_options(class_)
        attributes = (class_.names | options).items()
        tables = union(v for key, v in attributes if _NAMES_A_TABLE.fullmatch(key))
        schemas = union(v for key, v in attributes if _NAMES_A_SCHEMA.fullmatch(key))
        texts = tuple(each for each in tables or options.get("name", ()) if isinstance(each, Text))
        named = [each for each in _dotted(texts, _texts(schemas)) if not each.endswith(HOLE)]
        is_model = "Model" in _base_names(classes) and not tables
        return tuple(named) or ((classes[0].name.value.lower(),) if is_model else ())

    def _in_same_table(self, orm: Orm, class_: Namespace) -> Iterator[cst.ClassDef]:
        """The class, and the bases that have no table of their own."""
        yield from filter(None, [class_.definition])
        for base in class_.bases:
            is_concrete = (
                not _has_no_table(base) and _is_django_model(base)
                if orm == "django"
                else bool(constant(base.names.get("__tablename__", ())) not in (None, HOLE))
            )
            if not is_concrete:
                yield from self._in_same_table(orm, base)

    def _columns_of(self, orm: Orm, classes: Iterator[cst.ClassDef]) -> tuple[MappedColumn, ...]:
        columns: dict[str, MappedColumn | None] = {}
        for class_ in classes:
            for attribute, node, value in reversed([*assignments(class_)]):
                if attribute not in columns and not attribute.startswith("__"):
                    columns[attribute] = self._columns.of_attribute(orm, attribute, node, value)
        return tuple(filter(None, columns.values()))


def has_implicit_id(table: MappedTable) -> bool:
    """Whether Django gives the table a column `id` that no line declares."""
    calls = (each.call for each in table.columns if each.call)
    return table.orm == "django" and not any(keyword_of(each, "primary_key") for each in calls)


def _base_names(classes: tuple[cst.ClassDef, ...]) -> set[str]:
    return {last_name(base.value) for each in classes for base in each.bases}


def _own_options(class_: Namespace) -> dict[str, Values]:
    """The attributes of the `Meta` or `Config` in the class's own body."""
    inner = union(class_.names.get(name, ()) for name in ("Meta", "Config"))
    body = class_.definition.body.body if class_.definition else ()
    own = (each for each in inner if isinstance(each, Namespace) and each.definition in body)
    return next((each.names for each in own), {})


def _has_no_table(class_: Namespace) -> bool:
    """Whether a Django class's own `Meta` makes it abstract or a proxy."""
    body = class_.definition.body.body if class_.definition else ()
    metas = (each for each in body if isinstance(each, cst.ClassDef) and each.name.value == "Meta")
    return any(
        name in ("abstract", "proxy") and value and last_name(value) == "True"
        for meta in metas
        for name, _, value in assignments(meta)
    )


def _is_django_model(class_: Namespace) -> bool:
    return "Model" in _base_names(class_.lineage())


def _default(orm: Orm, classes: tuple[cst.ClassDef, ...]) -> tuple[str, ...]:
    """The name that SQLModel or Flask-SQLAlchemy gives. Any other base may compute one."""
    name = classes[0].name.value
    if orm == "sqlmodel":
        return (name.lower(),)
    if any(get_full_name_for_node(b.value) == "db.Model" for c in classes for b in c.bases):
        return (re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower(),)
    return (HOLE,) if classes[0].bases else ()


def _schema_of_class(class_: Namespace) -> Values:
    options = class_.names.get("__table_args__", ())
    last_items = (each.items[-1] for each in options if isinstance(each, ListValue) and each.items)
    given = keywords_of(union([options, *last_items])).get("schema")
    computed = tuple(
        each for each in options if isinstance(each, Function) and "schema" in code_of(each.node)
    )
    return given or computed or _schema_of_metadata(class_.names.get("metadata", ()))


def _schema_of_metadata(metadata: Values) -> Values:
    return union(each.names.get("schema", ()) for each in metadata if isinstance(each, Namespace))


def _texts(values: Values) -> Values:
    return tuple(each for each in values if isinstance(each, Text) and each.string != HOLE)


def _dotted(tables: Values | tuple[str, ...], schemas: Values = ()) -> tuple[str, ...]:
    def spelt(value: object) -> str:
        text = value if isinstance(value, str) else getattr(value, "string", HOLE)
        return re.sub(r'["`\[\]]', "", text)

    prefixes = [f"{spelt(each)}." for each in schemas] or [""]
    return tuple(prefix + spelt(table) for prefix in prefixes for table in tables)
