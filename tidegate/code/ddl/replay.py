"""The tables and views that are left once a folder's DDL has run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from tidegate.checking.definitions import Body, Definition, Key, Query, key_of, tokens
from tidegate.checking.expressions import Note, type_name
from tidegate.checking.shapes import Field, Rest, Shape, digest
from tidegate.code.sql.script import Statement
from tidegate.core.table_name import TableName

DEFINES = re.compile(
    r"\b(create|alter|drop|rename)\s+(\w+\s+){0,4}?(table|view|schema|database)\b|sp_rename", re.I
)
_UNDO_PART = re.compile(r"^--\s*(\+goose\s+|\+migrate\s+|migrate:)down\b.*", re.I | re.M | re.S)
_SP_RENAME = re.compile(r"sp_rename\W+(?:@\w+\W+)?N?'?([^']+)'[^']*'([^']+)'(.*)", re.I | re.S)
# PostgreSQL's form without COLUMN, which the parser takes for a rename of the table.
_SHORT_RENAME = re.compile(r" rename (\S+) to (\S+)$", re.I)
# Forms that the parser keeps as text.
_SHORT_DROP = re.compile(r"alter table ((?:\w+ \. )*\w+) drop (?:column )?((?:\w+ , )*\w+)", re.I)
_RENAME_TABLE = re.compile(r"rename table ((?:\w+ \. )*\w+) to ((?:\w+ \. )*\w+)", re.I)
_SET_SCHEMA = re.compile(
    r"alter (?:materialized )?\w+ (?:if exists )?((?:\w+ \. )*\w+) set schema (\w+)", re.I
)
_ALTER_TABLE = re.compile(r"alter table (?:if exists )?(?:only )?(?:\S+ \. )*\S+ ", re.I)
_ACTION = re.compile(r"(add|drop|alter|rename|modify|change)\b", re.I)
# Statements that may touch a column or a table's existence, as far as their first words show.
_MAY_MATTER = re.compile(
    r"^(create( \w+){0,4}? (table|view)|(drop|rename)( \w+)? (table|view))\b"
    r"|^drop (schema|database)\b|^alter (schema|database) .*\b(rename|swap|transfer)\b"
    r"|\balter( \w+)? (table|view) .*\b(rename|swap|type|modify|change|alter column|set schema"
    r"|drop(?! (constraint|index|default|not|partition|primary|foreign)\b))\b",
    re.I,
)
_FILLED_IN = (
    exp.DefaultColumnConstraint,
    exp.AutoIncrementColumnConstraint,
    exp.GeneratedAsIdentityColumnConstraint,
    exp.ComputedColumnConstraint,
)


class Schema:
    def __init__(self, parse: Callable[[str], list[Statement]]) -> None:
        self._parse = parse
        self.tables: dict[Key, Definition] = {}
        self.unread: dict[tuple[str, ...], tuple[Path, Note]] = {}
        """Statements that may change a table and are not understood, by their words."""
        self.only_defining: set[Path] = set()
        """Files with nothing but statements that are understood here."""
        self._assumed: set[Key] = set()
        self._vacated: set[tuple[Key, str]] = set()
        self._location, self._text = Path(), ""

    def run(self, location: Path, text: str) -> None:
        self._location, self._text = location, text
        self.only_defining.add(location)
        for statement in self._parse(_UNDO_PART.sub("", text)):
            if self._apply(statement):
                continue
            self.only_defining.discard(location)
            words = tuple(tokens(statement.text))
            if _MAY_MATTER.search(" ".join(words)) or not statement.tokens:
                start = statement.tokens[0].start if statement.tokens else 0
                reason = "This statement may change a table, and is not understood."
                self.unread[words] = (location, Note(start, reason))

    def _apply_by_words(self, statement: Statement) -> bool:
        """The forms that the parser keeps as text."""
        if renamed := _SP_RENAME.search(statement.text):
            *table, last = re.sub(r"[][]", "", renamed[1]).lower().split(".")
            if "column" in renamed[3].lower():
                self._edit(tuple(table), partial(_renamed, last, renamed[2]))
            elif "index" not in renamed[3].lower():
                self._move((*table, last), (*table, renamed[2].lower()))
            return True
        words = " ".join(tokens(statement.text)).lower()
        if dropped := _SHORT_DROP.fullmatch(words):
            columns = dropped[2].split(" , ")
            return self._edit(tuple(dropped[1].split(" . ")), lambda shape: shape.without(columns))
        if moved := _RENAME_TABLE.fullmatch(words):
            self._move(tuple(moved[1].split(" . ")), tuple(moved[2].split(" . ")))
            return True
        if moved := _SET_SCHEMA.fullmatch(words):
            name = tuple(moved[1].split(" . "))
            self._move(name, (moved[2], name[-1]))
            return True
        return False

    def _apply(self, statement: Statement) -> bool:
        tree = statement.tree
        if self._apply_by_words(statement):
            return True
        if not isinstance(tree, exp.Alter) and (steps := _one_by_one(statement)):
            done = [self._apply(each) for step in steps for each in self._parse(step)]
            return all(done)
        if tree is None or tree.text("kind").upper() not in ("TABLE", "VIEW"):
            return False
        names = [key_of(table) for table in tree.find_all(exp.Table)]
        if isinstance(tree, exp.Create) and names:
            return self._create(tree, statement)
        if isinstance(tree, exp.Drop):
            for key in map(self._known, names):
                self._put(key, replace(self._body(key), declared=None, queries=(), disabled=True))
            return True
        if isinstance(tree, exp.Alter):
            done = [self._alter(key_of(tree.this), each, statement) for each in tree.actions]
            return all(done)
        return False

    def _create(self, tree: exp.Create, statement: Statement) -> bool:
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
        key = key_of(tree.this.this if isinstance(tree.this, exp.Schema) else tree.this)
        exists = key in self.tables and not self.tables[key].body.disabled
        if tree.args.get("exists") and exists:
            return True
        self._assumed.discard(key)  # as after DROP TABLE IF EXISTS
        if isinstance(query := tree.expression, exp.Query):
            if listed:
                alias = exp.TableAlias(this="t", columns=[exp.column(c.name).this for c in listed])
                query = exp.select("*").from_(exp.Subquery(this=query.copy(), alias=alias))
            self._put(key, Body((Query(query, int),)), statement.text)
            return True
        rest = Rest(digest(key))
        columns = [each for each in listed if isinstance(each, exp.ColumnDef | exp.Identifier)]
        fields = tuple(_field(rest, each) for each in columns)
        borrows = not fields or tree.find(exp.LikeProperty, exp.InheritsProperty)
        self._put(key, Body(declared=Shape(rest.term, fields, (rest,) if borrows else ())))
        return bool(fields)

    def _alter(self, name: Key, action: exp.Expr, statement: Statement) -> bool:
        key = self._known(name)
        if short := _SHORT_RENAME.search(" ".join(statement.words)):
            return self._edit(key, partial(_renamed, short[1], short[2]))
        if isinstance(action, exp.Query):
            self._put(key, Body((Query(action, int),)), statement.text)
        elif isinstance(action, exp.AlterRename):
            new = key_of(action.this)
            self._move(key, (*key[: -len(new)], *new))
        elif isinstance(action, exp.RenameColumn):
            return self._edit(key, partial(_renamed, action.this.name, action.args["to"].name))
        elif isinstance(action, exp.Drop) and action.text("kind").upper() == "COLUMN":
            names = [each.name for each in action.find_all(exp.Identifier)]
            return self._edit(key, lambda shape: shape.without(names))
        elif isinstance(action, exp.AlterColumn) and (kind := action.args.get("dtype")):
            column, using = action.this.name, action.args.get("using")
            if using and not _is_only_cast(using, column):
                formula = using.sql(comments=False, normalize=True)
                self._edit(key, partial(_replaced, column, edit=lambda old: old.within(formula)))
            return self._edit(key, partial(_retyped, column, type_name(kind)))
        elif isinstance(action, exp.AlterColumn) and action.args.get("allow_null") is False:
            demanding = partial(replace, required=True)
            self._edit(key, partial(_replaced, action.this.name, edit=demanding))
        elif isinstance(action, exp.ModifyColumn):
            column = action.this
            old = (action.args.get("rename_from") or column).name
            self._edit(key, partial(_retyped, old, type_name(column.args["kind"])))
            return self._edit(key, partial(_renamed, old, column.name))
        elif isinstance(action, exp.ColumnDef | exp.Schema):
            rest = Rest(digest(key))
            added = tuple(_field(rest, each) for each in action.find_all(exp.ColumnDef))
            # A column that takes a name over does not take the values with it.
            added = tuple(e.within("anew") if (key, e.key) in self._vacated else e for e in added)
            self._edit(key, partial(_extended, added))
        else:
            harmless = (exp.AlterColumn, exp.AddConstraint, exp.Drop, exp.AlterSet)
            return isinstance(action, harmless)
        return True

    def _known(self, name: Key) -> Key:
        fitting = (
            key for key in self.tables if key[-1] == name[-1] and TableName(key).matches(name)
        )
        return name if name in self.tables else next(fitting, name)

    def _body(self, key: Key) -> Body:
        if key in self.tables:
            return self.tables[key].body
        self._assumed.add(key)
        return Body(declared=Shape.unlisted(digest(key)))

    def _edit(self, name: Key, edit: Callable[[Shape], Shape]) -> bool:
        key = self._known(name)
        shape = self._body(key).declared
        if shape:
            edited = edit(shape)
            self._vacated |= {(key, e.key) for e in shape.live if not edited.named(e.name)}
            self._vacated |= {(key, name) for rest in edited.rests for name in rest.lacks}
            self._put(key, Body(declared=edited))
        return shape is not None

    def _move(self, name: Key, new: Key) -> None:
        key = self._known(name)
        words = self.tables[key].words if key in self.tables else ""
        self._put(new, self._body(key), words)
        self._put(key, Body(disabled=True))

    def _put(self, key: Key, body: Body, words: str = "") -> None:
        identity = (body.declared, body.disabled, words)
        self.tables[key] = Definition(
            key,
            "ddl",
            self._location,
            self._text,
            lambda: ".".join(key),
            lambda: body,
            identity,
            words,
        )

    def taking_for_granted(self, later: "Schema") -> Iterator[Definition]:
        """Its own tables, and those that `later` alters although no DDL here creates them."""
        yield from self.tables.values()
        for key in sorted(later._assumed - self.tables.keys()):
            yield replace(later.tables[key], read=partial(self._body, key), identity=None)


def _field(rest: Rest, column: exp.Expr) -> Field:
    kind, computed = column.args.get("kind"), column.find(exp.ComputedColumnConstraint)
    field = replace(rest.pick(column.name), type=type_name(kind) if kind else "")
    field = replace(field, required=_needs_a_value(column, field.type))
    return field.within(computed.sql(comments=False, normalize=True)) if computed else field


def _needs_a_value(column: exp.Expr, kind: str) -> bool:
    not_null = column.find(exp.NotNullColumnConstraint)
    is_filled = "serial" in kind or column.find(*_FILLED_IN)
    return bool(not_null and not not_null.args.get("allow_null") and not is_filled)


def _is_only_cast(value: exp.Expr, column: str) -> bool:
    while isinstance(value, exp.Cast | exp.Paren):
        value = value.this
    return isinstance(value, exp.Column) and value.name.lower() == column.lower()


def _one_by_one(statement: Statement) -> list[str]:
    """An ALTER TABLE for each action of one that mixes kinds, which the parser cannot read."""
    words = tokens(statement.text)
    head = _ALTER_TABLE.match(" ".join(words))
    if not head:
        return []
    actions, depth = [""], 0
    for word in words[len(tokens(head[0])) :]:
        depth += (word == "(") - (word == ")")
        if word == "," and not depth:
            actions.append("")
        else:
            actions[-1] += word if word == ":" else f" {word} "
    is_list = actions[1:] and all(_ACTION.match(each.strip()) for each in actions)
    return [head[0] + each for each in actions] if is_list else []


def _replaced(name: str, shape: Shape, edit: Callable[[Field], Field]) -> Shape:
    old = shape.find(name)
    if old is None:
        return shape
    fields = shape.fields if old in shape.fields else (*shape.fields, old)
    edited = tuple(edit(each) if each == old else each for each in fields)
    return Shape(shape.rows, edited, shape.without([name]).rests)


def _renamed(name: str, new_name: str, shape: Shape) -> Shape:
    return _replaced(name, shape, lambda field: replace(field, name=new_name))


def _retyped(name: str, kind: str, shape: Shape) -> Shape:
    def edit(field: Field) -> Field:
        # With no type to compare, the statement itself shows that the type changes.
        term = field.term if field.type else digest(kind, field.term)
        return replace(field, type=kind, term=term, uncast=field.core)

    return _replaced(name, shape, edit)


def _extended(added: tuple[Field, ...], shape: Shape) -> Shape:
    return replace(shape, fields=(*shape.fields, *(e for e in added if not shape.named(e.name))))
