"""Finds Python code that ties a column to the table in a way that is not followed."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

import libcst as cst

from tidegate.code.edits import line_of
from tidegate.code.problems import Problem
from tidegate.code.python.column_uses import ColumnMention, effect, keys_given_to, mentions
from tidegate.code.python.flow import StatementFlow
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.syntax import last_name, string_of, strings_under
from tidegate.code.python.table_references import ReferenceFinder, TableReference
from tidegate.code.python.values import Call, constant
from tidegate.core.changes import Rename
from tidegate.core.findings import FindingKind
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.python.frame_text import renames_back

_MOVES_ALL_COLUMNS = re.compile(
    r"to_sql|to_gbq|saveAsTable|save_as_table|write_database|write_pandas|copy_(from|to)"
    r"|(load|read|fetch|export|extract|dump|copy|sync)_?\w*[tT]able\w*|\w+To\w+Operator"
)
_COLLECTIONS = cst.List | cst.Tuple | cst.Set | cst.Dict


class UntrackedUses:
    """Reports the uses of a changed column that go with a reference to the table."""

    def __init__(
        self,
        module: Interpreter,
        request: PatchRequest,
        finder: ReferenceFinder,
        flow: Callable[[], StatementFlow],
    ) -> None:
        self._module = module
        self._syntax = module.syntax
        self._request = request
        self._finder = finder
        self._flow = flow
        self._columns = changed_columns(request)

    @cached_property
    def mentions(self) -> list[ColumnMention]:
        """Where the module spells a changed column outside SQL and prose."""
        return mentions(self._syntax, self._module.trace.uses, self._columns)

    def problems(
        self, references: Iterable[TableReference], is_followed: Callable[[Call], bool]
    ) -> Iterator[Problem]:
        """Check each reference. `is_followed` tells the calls of the folder's own code."""
        if self._is_adapted():
            return
        reported: set[ColumnMention] = set()
        for reference in references:
            found = list(self._mentions_with(reference))
            yield from (
                self._problem(reference.node, each) for each in found if each not in reported
            )
            reported.update(found)
            if not found and reference.call and not is_followed(reference.call):
                yield from self._moves_all_columns(reference.call)

    def in_descriptions(self, classes: Collection[cst.CSTNode]) -> Iterator[Problem]:
        """Check the collections and classes that list columns beside the table's name."""
        if self._is_adapted():
            return
        # A name that only goes into SQL is patched there.
        loose = {
            use.text.chars[0].start
            for use in self._module.trace.uses
            if self._is_column(use.text.string)
        }
        for node in (*self._finder.collections(), *classes):
            for literal, text in strings_under(node):
                offset = self._syntax.start(literal) + len(literal.prefix + literal.quote)
                if offset in loose:
                    yield self._problem(node, ColumnMention(offset, text))
        for use in self._module.trace.uses:
            table, _, column = use.text.string.rpartition(".")
            is_whole_name = "." in table and self._finder.names_table(table)
            is_key = use.call is not None and use.call.name.startswith("ForeignKey")
            if is_whole_name and self._is_column(column) and use.role != "message" and not is_key:
                offset = use.text.chars[-1].start
                yield self._problem(self._syntax.node_at(offset), ColumnMention(offset, column))

    def _is_column(self, text: str) -> bool:
        return text.isidentifier() and self._columns.occur_in(text)

    def _mentions_with(self, reference: TableReference) -> Iterator[ColumnMention]:
        if reference.is_sure and isinstance(reference.node, cst.Call):
            keys = keys_given_to(reference.node, self._module.trace.uses, self._columns)
            yield from (each for each in keys if not self._is_in_sibling(reference, each))
        if not (candidates := [*self.mentions, *self._fields()]):
            return
        flow = self._flow()
        related = flow.after([reference.node, *self._decorated_by(reference.node)])
        related = (
            flow.before(related) if reference.handles_data else related | self._given(reference)
        )
        for mention in candidates:
            node = self._syntax.node_at(mention.offset)
            may_be_column = reference.handles_data or not isinstance(node, cst.Name)
            is_reached = may_be_column and flow.statement(node) in related
            # The rows may travel by a way that no variable shows, such as a file.
            is_quoted = reference.is_sure and string_of(node) == mention.word
            if (is_reached or is_quoted) and not self._is_in_sibling(reference, mention):
                yield mention

    def _given(self, reference: TableReference) -> set[cst.CSTNode]:
        return self._flow().before([reference.node])

    def _fields(self) -> Iterator[ColumnMention]:
        """The annotated fields of schema classes, such as pandera's and pydantic's."""
        for spelling, names in self._syntax.names.items():
            for name in names if self._columns.occur_in(spelling) else ():
                parent, *around = self._syntax.ancestors(name)
                is_field = isinstance(parent, cst.AnnAssign) and parent.target is name
                if is_field and any(isinstance(each, cst.ClassDef) for each in around[:3]):
                    yield ColumnMention(self._syntax.start(name), spelling)

    def _decorated_by(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The statements of the function or class that the node decorates."""
        if isinstance(decorator := self._syntax.parents[node], cst.Decorator):
            start, end = self._syntax.span(self._syntax.parents[decorator])
            statements = (n for n in self._syntax.parents if isinstance(n, cst.BaseSmallStatement))
            yield from (each for each in statements if start <= self._syntax.start(each) < end)

    def _is_in_sibling(self, reference: TableReference, mention: ColumnMention) -> bool:
        """Whether the mention is in another call or entry of the kind that names the table."""
        own = [reference.written, *self._syntax.ancestors(reference.written)]
        own += [reference.node, *self._syntax.ancestors(reference.node)]
        inner = self._syntax.node_at(mention.offset)
        for node in self._syntax.ancestors(inner):
            if node in own:
                return isinstance(node, _COLLECTIONS) and _are_alike(
                    own[own.index(node) - 1], inner
                )
            if isinstance(node, cst.Call) and self._gives_another_table(node, reference):
                return True
            inner = node
        return False

    def _gives_another_table(self, call: cst.Call, reference: TableReference) -> bool:
        texts = [text for each in call.args if (text := string_of(each.value))]
        is_same_kind = isinstance(reference.node, cst.Call) and last_name(call) == last_name(
            reference.node
        )
        return is_same_kind and not all(map(self._columns.occur_in, texts))

    def _problem(self, reference: cst.CSTNode, mention: ColumnMention) -> Problem:
        line = line_of(self._syntax.source, self._syntax.start(reference))
        how = "refers to the table in a way that"
        if isinstance(reference, cst.Call):
            how = f"gives the table to {last_name(reference) or 'a call'}, which"
        return Problem.unknown(
            FindingKind.UNSUPPORTED,
            mention.offset,
            f"Line {line} {how} tidegate cannot follow. If {mention.word} is its column, this use "
            f"affects {effect(self._syntax, mention)}. Check it by hand.",
        )

    def _moves_all_columns(self, call: Call) -> Iterator[Problem]:
        replaces = constant(call.keywords.get("if_exists", ())) == "replace"
        renames = self._request.renames
        is_updated = renames and all(each.new_name in self._syntax.source for each in renames)
        if _MOVES_ALL_COLUMNS.fullmatch(call.name) and not replaces and not is_updated:
            reason = f"{call.name} moves the table's columns by name, and they have changed."
            start = self._syntax.start(call.node)
            yield Problem.breaks(FindingKind.STAR, start, f"{reason} Check it by hand.")

    def _is_adapted(self) -> bool:
        return not self._request.additions and all(
            isinstance(change, Rename) and renames_back(change, self._syntax.source)
            for change in self._request.changes
        )


def _are_alike(one: cst.CSTNode, other: cst.CSTNode) -> bool:
    """Whether two elements of a collection are records of one kind, each about its own table."""
    if isinstance(one, cst.DictElement) and isinstance(other, cst.DictElement):
        return isinstance(one.key, cst.Call) or _shape(one.value) == _shape(other.value) != ()
    values = [getattr(each, "value", each) for each in (one, other)]
    return _shape(values[0]) == _shape(values[1]) != ()


def _shape(node: object) -> tuple[object, ...]:
    match node:
        case cst.Call():
            return (last_name(node),)
        case cst.Dict(elements=[cst.DictElement(key=first), *_]):
            return (string_of(first),)
        case cst.Tuple():
            return (len(node.elements),)
    return ()
