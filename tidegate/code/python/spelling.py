"""Lists what a module spells in its code, apart from its prose.

Python's own parser does this about a hundred times faster than a module is interpreted, so the
answers decide which modules are worth interpreting.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from tidegate.code.cache import remembered

_DATABRICKS_CELL = re.compile(r"^# MAGIC\b(.*)", re.M)


@dataclass(frozen=True)
class Spelling:
    """The strings and names of some code."""

    strings: tuple[str, ...]
    """The string literals but for docstrings. An f-string's fields read `{}`."""
    names: frozenset[str]
    """The variables, attributes, keywords and classes."""


def parse(source: str) -> ast.Module | None:
    """The module's tree; None if this Python does not accept it."""
    found = _tree_or_line(source)
    return found if isinstance(found, ast.Module) else None


def line_of_error(source: str) -> int | None:
    """The line at which this Python refuses the code, if it does."""
    found = _tree_or_line(source)
    return found if isinstance(found, int) else None


def _tree_or_line(source: str) -> ast.Module | int:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        return error.lineno or 1
    except (ValueError, RecursionError, MemoryError):
        return 1


def spelling_of(source: str) -> Spelling:
    """What a module spells. In one that cannot be parsed, any word may be a string or a name."""
    return remembered(Spelling, ("spelling", source), lambda _: _spelling_of(source))


def _spelling_of(source: str) -> Spelling:
    tree = parse(source)
    if tree is None:
        return Spelling((source,), frozenset(re.findall(r"\w+", source)))
    found = _spelling(tree)
    return Spelling((*found.strings, *_DATABRICKS_CELL.findall(source)), found.names)


def definitions_in(source: str) -> Iterator[tuple[set[str], Spelling]]:
    """For each top-level statement, the names that it may bind and what it spells."""
    tree = parse(source)
    if tree is None:
        whole = spelling_of(source)
        yield set(whole.names), whole
    for statement in tree.body if tree else ():
        yield set(_bound_by(statement)), _spelling(statement)


def constants_in(source: str) -> list[tuple[set[str], Spelling]]:
    """Like `definitions_in`, for the simple statements outside functions, also those of classes."""
    tree = parse(source)
    pending, found = [*reversed(tree.body)] if tree else [], []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.ClassDef | ast.If | ast.Try | ast.With):
            pending += reversed([*node.body, *getattr(node, "orelse", ())])
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found.append((set(_bound_by(node)), _spelling(node)))
    return found


def may_be_class_of(class_name: str, table: str) -> bool:
    """Whether a naming rule may make the table's name of a class's: `shop_orders` of `Order`."""
    stem = re.sub("(model|table|entity)$", "", class_name.lower()) or class_name.lower()
    forms = (class_name.lower(), stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")
    parts = table.split("_")
    return any("".join(parts[start:]) in forms for start in range(len(parts)))


def _bound_by(node: ast.AST) -> Iterator[str]:
    pending = [node]
    while pending:
        match each := pending.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield each.name
            case ast.alias():
                yield each.asname or each.name
            case ast.Name(ctx=ast.Store()):
                yield each.id
            case (
                ast.Subscript(value=ast.Name() as owner, ctx=ast.Store())
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name() as owner)))
            ):
                yield owner.id  # filled in place
            case _:
                pending += ast.iter_child_nodes(each)


def _spelling(tree: ast.AST) -> Spelling:
    strings, names = [], set()
    pending = [tree]
    while pending:
        match node := pending.pop():
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                names.add(name)
            case ast.Expr(value=ast.Constant()):
                continue  # a docstring
            case ast.Constant(value=str(text)):
                strings.append(text)
            case ast.Constant(value=bytes(data)):
                strings.append(data.decode("latin-1"))
            case ast.JoinedStr(values=parts):
                strings.append("".join(map(_part_of_f_string, parts)))
                pending += [part for part in parts if not isinstance(part, ast.Constant)]
                continue
            case ast.ClassDef(name=name) | ast.alias(name=name):
                names.add(name)
        pending += reversed([*ast.iter_child_nodes(node)])
    return Spelling(tuple(strings), frozenset(names))


def _part_of_f_string(part: ast.expr) -> str:
    return str(part.value) if isinstance(part, ast.Constant) else "{}"
