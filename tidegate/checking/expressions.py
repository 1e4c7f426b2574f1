"""Reduces expressions to terms, and notes each use of a column that the branch changed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from tidegate.checking.shapes import Field, Shape, digest
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import start_of

_CONSTANT_PARTS = (exp.Literal, exp.Null, exp.Boolean, exp.Cast, exp.DataType, exp.DataTypeParam)


class Note(Problem):
    def __iter__(self) -> Iterator[Any]:
        return iter((self.offset, self.reason))


@dataclass
class Notes:
    missing: list[Note] = field(default_factory=list)
    """Uses of what the branch took away."""
    faults: list[Note] = field(default_factory=list)
    """What an engine may refuse. It counts only if the base did not have it too."""
    uses: list[Note] = field(default_factory=list)
    """Uses of columns that are still there, with another type or meaning."""


@dataclass
class Scope:
    ctes: Mapping[str, Shape]
    parent: "Scope | None" = None
    sources: dict[str, Shape] = field(default_factory=dict)
    visible: Shape = field(default_factory=lambda: Shape(""))
    aliases: dict[str, Field] = field(default_factory=dict)

    def outwards(self) -> Iterator["Scope"]:
        yield self
        if self.parent:
            yield from self.parent.outwards()


@dataclass
class Terms:
    notes: Notes
    query: Callable[[exp.Expr, Scope], Shape]
    trusts_casts: bool = False
    """Whether a cast to a column's former type counts as its repair."""

    def value(self, node: exp.Expr, scope: Scope) -> Field:
        while isinstance(node, exp.Paren | exp.Alias):
            node = node.this
        if isinstance(node, exp.Column) and not node.is_star:
            return self._column(node, scope)
        constant = all(isinstance(part, _CONSTANT_PARTS) for part in node.walk())
        if type(node) is exp.Cast and not node.args.get("format"):
            noted = len(self.notes.uses)
            inner, kind = self.value(node.this, scope), type_name(node.to)
            if self.trusts_casts and inner.former and inner.former.type in (kind, ""):
                del self.notes.uses[noted:]
                inner = inner.former
                return inner if inner.type else replace(inner, type=kind)
            if inner.type == kind:
                return inner
            return Field("", digest(kind, inner.term), kind, inner.core, constant)
        return Field("", self._composite(node, scope), constant=constant)

    def term(self, part: object, scope: Scope) -> str:
        if isinstance(part, list):
            return digest(*(self.term(each, scope) for each in part))
        return self.value(part, scope).term if isinstance(part, exp.Expr) else str(part).lower()

    def _composite(self, node: exp.Expr, scope: Scope) -> str:
        if isinstance(node, exp.Query):
            shape = self.query(node, Scope(scope.ctes, scope))
            return shape.rows if isinstance(node.parent, exp.Exists) else shape.content
        if isinstance(node, exp.Literal | exp.RawString | exp.National | exp.JSONPath):
            return digest(node.sql(comments=False))
        if isinstance(node, exp.Connector):
            return digest(node.key, sorted(self.term(each, scope) for each in node.flatten()))
        if isinstance(node, exp.Columns) or (
            node.is_star and not isinstance(node.parent, exp.Count)
        ):
            whole = scope.sources.get(node.text("table").lower(), scope.visible)
            return digest(node.sql(comments=False), self.row(whole, node))
        parts = sorted((key, part) for key, part in node.args.items() if part)
        return digest(node.key, *((key, self.term(part, scope)) for key, part in parts))

    def row(self, shape: Shape, node: exp.Expr) -> str:
        """A use of all the columns at once."""
        self.notes.uses += [
            Note(start_of(node), f"This uses the whole row, and {each.news}.")
            for each in shape.fields
            if each.news
        ]
        return digest([each.key for each in shape.live], *shape.values())

    def _column(self, node: exp.Column, scope: Scope) -> Field:
        parts = [part.name.lower() for part in node.parts]
        for depth, each in enumerate(scope.outwards()):
            at = next((i for i, part in enumerate(parts[:-1]) if part in each.sources), None)
            shape, names = (
                (each.visible, parts) if at is None else (each.sources[parts[at]], parts[at + 1 :])
            )
            name = names[0]
            if at is None:
                if len(parts) > 1 and any(parts[0] in far.sources for far in each.outwards()):
                    continue
                if not shape.named(name) and name in each.aliases:
                    # A source that does not list its columns may have the name as well.
                    alias, guess = each.aliases[name], shape.guess(name)
                    is_clear = not guess or guess.term == alias.term
                    return alias if is_clear else Field(name, digest(name, alias.term))
                if not shape.named(name) and name in each.sources:
                    return Field(name, self.row(each.sources[name], node))
                if not (shape.find(name) or shape.lost(name)):
                    continue
            found = self.pick(shape, name, node)
            if at is None and not shape.named(name):
                # This table may well lack the name, and then an enclosing query supplies it.
                outer = [one.term for far in each.outwards() for one in far.visible.named(name)]
                found = found.within(outer) if outer else found
            found = found.within(("outer", depth)) if depth else found
            return Field(node.name, digest(found.term, names[1:])) if names[1:] else found
        return self.pick(Shape(""), parts[-1], node)

    def pick(self, shape: Shape, name: str, node: exp.Expr) -> Field:
        if len({each.term for each in shape.named(name)}) > 1:
            self.notes.faults.append(Note(start_of(node), f"{name} is now ambiguous here."))
        if found := shape.find(name):
            if found.news:
                self.notes.uses.append(Note(start_of(node), f"This uses {name}, and {found.news}."))
            return replace(found, news="", star=None) if found.news else found
        if lost := shape.lost(name):
            self.notes.missing.append(Note(start_of(node), f"This uses {name}, but {lost.news}."))
            return replace(lost, gone=False, news="", star=None)
        self.notes.faults.append(Note(start_of(node), f"{name} is not a column here."))
        return Field(name, digest("unresolved", name.lower()))


def type_name(kind: exp.Expr) -> str:
    return kind.sql(comments=False).lower()
