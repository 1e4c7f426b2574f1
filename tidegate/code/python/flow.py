"""Tells which statements of a module may share data, by the variables that they bind and read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import libcst as cst

from tidegate.code.python.syntax import ParsedModule

_Variable = tuple[cst.CSTNode | None, str]
"""A name, after the function that it is local to. Attributes of `self` count as global."""
_DEFINITIONS = cst.FunctionDef | cst.ClassDef
_STATEMENTS = cst.BaseSmallStatement | cst.BaseCompoundStatement
_TARGETS = cst.AssignTarget | cst.For | cst.AnnAssign | cst.AugAssign | cst.NamedExpr | cst.CompFor


class StatementFlow:
    """Links statements, whatever their order. A compound statement stands for its first line."""

    def __init__(self, syntax: ParsedModule) -> None:
        self._syntax = syntax
        self._binds: dict[cst.CSTNode, set[_Variable]] = defaultdict(set)
        self._reads: dict[cst.CSTNode, set[_Variable]] = defaultdict(set)
        self._binders: dict[_Variable, set[cst.CSTNode]] = defaultdict(set)
        self._readers: dict[_Variable, set[cst.CSTNode]] = defaultdict(set)
        for names in syntax.names.values():
            self._link_names(names)
        for node in syntax.parents:
            self._link_to_definition(node)

    def statement(self, node: cst.CSTNode) -> cst.CSTNode:
        """The statement that holds a node."""
        chain = (node, *self._syntax.ancestors(node))
        return next((each for each in chain if isinstance(each, _STATEMENTS)), node)

    def after(self, nodes: Iterable[cst.CSTNode]) -> set[cst.CSTNode]:
        """The nodes' statements, and those that their values may reach."""
        return _closure(map(self.statement, nodes), self._onward)

    def before(self, nodes: Iterable[cst.CSTNode]) -> set[cst.CSTNode]:
        """The nodes' statements, and those whose values may reach them."""
        return _closure(map(self.statement, nodes), self._sources)

    def globals_bound_by(self, statements: Iterable[cst.CSTNode]) -> set[str]:
        """The names under which another module can get at the statements' values."""
        return {name for each in statements for scope, name in self._binds[each] if scope is None}

    def _onward(self, statement: cst.CSTNode) -> Iterator[cst.CSTNode]:
        for variable in self._binds[statement]:
            yield from self._readers[variable]
        # A function that the statement calls may be given the value.
        for variable in self._reads[statement]:
            yield from (
                each for each in self._binders[variable] if isinstance(each, cst.FunctionDef)
            )

    def _sources(self, statement: cst.CSTNode) -> Iterator[cst.CSTNode]:
        for variable in self._reads[statement]:
            yield from self._binders[variable]

    def _link_names(self, names: list[cst.Name]) -> None:
        """Link the occurrences of one spelling."""
        parents = self._syntax.parents
        found = [(name, node) for name in names if (node := self._as_variable(name))]
        bound = {node for _, node in found if self._is_bound(node)}
        scopes = {self._function(node) for node in bound if isinstance(node, cst.Name)}
        is_assigned = any(
            not isinstance(self.statement(n), cst.Import | cst.ImportFrom) for n in bound
        )
        for name, node in found:
            around = self._syntax.ancestors(node) if node is name else ()
            is_title = isinstance(parents[node], _DEFINITIONS)
            local_to = (each for each in around if each in scopes and not is_title)
            variable, statement = (next(local_to, None), name.value), self.statement(node)
            if node not in bound:
                self._reads[statement].add(variable)
                self._readers[variable].add(statement)
            if is_title:
                self._binders[variable].add(statement)
            elif node in bound or (is_assigned and self._is_filled(node)):
                self._bind(statement, variable)

    def _link_to_definition(self, node: cst.CSTNode) -> None:
        """A function stands for what it returns, and a class for its fields."""
        if isinstance(node, cst.Return | cst.Yield | cst.Assign | cst.AnnAssign):
            owners = (n for n in self._syntax.ancestors(node) if isinstance(n, _DEFINITIONS))
            kind = cst.FunctionDef if isinstance(node, cst.Return | cst.Yield) else cst.ClassDef
            if (owner := next(owners, None)) and isinstance(owner, kind):
                self._bind(self.statement(node), (None, owner.name.value))

    def _bind(self, statement: cst.CSTNode, variable: _Variable) -> None:
        self._binds[statement].add(variable)
        self._binders[variable].add(statement)

    def _as_variable(self, name: cst.Name) -> cst.CSTNode | None:
        """The name, or `self.name`; None for a keyword or another object's attribute."""
        match parent := self._syntax.parents[name]:
            case cst.Attribute(attr=attribute, value=owner) if attribute is name:
                return parent if _is_self(owner) else None
            case cst.Arg(keyword=keyword) if keyword is name:
                return None
        return None if _is_self(name) else name

    def _is_bound(self, node: cst.CSTNode) -> bool:
        parent = self._syntax.parents[node]
        if isinstance(parent, cst.BaseElement | cst.Tuple | cst.List):
            return self._is_bound(parent)
        if isinstance(parent, _TARGETS):
            return parent.target is node
        is_naming = isinstance(parent, cst.Param | cst.AsName | cst.ImportAlias | _DEFINITIONS)
        return is_naming and getattr(parent, "name", None) is node

    def _is_filled(self, node: cst.CSTNode) -> bool:
        """Whether the statement is `node[...] = ...`, `node.x = ...` or `node.method(...)`."""
        parent = self._syntax.parents[node]
        if not isinstance(parent, cst.Attribute | cst.Subscript):
            return False
        outer = self._syntax.parents[parent]
        is_called = isinstance(outer, cst.Call) and isinstance(
            self._syntax.parents[outer], cst.Expr
        )
        return is_called or self._is_bound(parent)

    def _function(self, node: cst.CSTNode) -> cst.CSTNode | None:
        around = (n for n in self._syntax.ancestors(node) if isinstance(n, cst.FunctionDef))
        return next((each for each in around if each.name is not node), None)


def _is_self(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Name) and node.value in ("self", "cls")


def _closure(
    starts: Iterable[cst.CSTNode], step: Callable[[cst.CSTNode], Iterable[cst.CSTNode]]
) -> set[cst.CSTNode]:
    pending, found = list(starts), set()
    while pending:
        if (each := pending.pop()) not in found:
            found.add(each)
            pending += step(each)
    return found
