"""What a set of LookML files define: constants, views and the tables behind them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from tidegate.code.lookml.inheritance import Inheritance, LookmlDefinition, nearest
from tidegate.code.lookml.syntax import LookmlNode, LookmlSyntaxError
from tidegate.code.lookml.template import TABLE, UNKNOWN, render
from tidegate.core.table_name import TableName

Source = Literal["target", "other", "unknown"]
"""Which table a view reads."""

_DERIVED = "looker_derived"
_MAX_INDIRECTION = 10
_MAX_CONSTANT_LENGTH = 100_000
_COMMENT = re.compile(r"--[^\r\n]*|/\*.*?\*/", re.S)
_NAME = re.compile(r'(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w$*.:-])+')


class LookmlProject:
    """The views, explores and constants, and which views read one table, the target."""

    def __init__(
        self, roots: Sequence[LookmlNode], table: str, is_target: Callable[[str], bool]
    ) -> None:
        self._table = TableName.parse(table).folded()
        self._is_target = is_target
        self.top_level: dict[str, list[LookmlNode]] = defaultdict(list)
        for root in roots:
            for node in root.children:
                self.top_level[node.key].append(node)
        self.views = list(Inheritance(self.top_level["view"]).definitions())
        self.explores = list(Inheritance(self.top_level["explore"]).definitions())
        self._views: dict[str, list[LookmlDefinition]] = defaultdict(list)
        for view in self.views:
            self._views[view.name].append(view)
        self._constants: dict[str, list[LookmlNode]] = defaultdict(list)
        for constant in self.top_level["constant"]:
            self._constants[constant.value] += [c for c in constant.children if c.key == "value"]
        self._substitutions: dict[tuple[str, LookmlNode], str] = {}

    def views_called(self, name: str, user: LookmlNode) -> list[LookmlDefinition]:
        """The views of that name that lie nearest to `user`, with every refinement."""
        views = [view for view in self._views.get(name, ()) if view.is_final]
        origins = nearest([view.origin for view in views], user)
        return [view for view in views if view.origin in origins]

    def constants_in(self, text: str, user: LookmlNode) -> list[str]:
        """The values of the `@{constants}` that the text names."""
        names = re.findall(r"@\{\s*(\w+)\s*\}", text)
        return [c.value for name in names for c in nearest(self._constants.get(name, ()), user)]

    def parameter_values(self, name: str) -> list[str]:
        """What an unquoted Liquid parameter can write into SQL. UNKNOWN stands for anything."""
        found = [
            v.block.parts[key] for v in self.views if (key := ("parameter", name)) in v.block.parts
        ]
        values = []
        for parameter in found:
            if parameter.value("type") == "unquoted":
                nodes = [node for layer in parameter.layers for node in layer.descendants()]
                if not any(node.key == "allowed_value" for node in nodes):
                    values.append(UNKNOWN)
                values += [node.value for node in nodes if node.key in ("value", "default_value")]
        return values if found else [UNKNOWN]

    def substitute(self, reference: str, user: LookmlNode, depth: int = 0) -> str:
        """The SQL that stands for `${…}` or `@{…}`."""
        if (reference, user) not in self._substitutions:
            texts = self._meanings(reference, user, depth) if depth < _MAX_INDIRECTION else set()
            text = texts.pop() if len(texts) == 1 else UNKNOWN
            is_modest = len(text) <= _MAX_CONSTANT_LENGTH
            self._substitutions[reference, user] = text if is_modest else UNKNOWN
        return self._substitutions[reference, user]

    def sources(self, view: LookmlDefinition) -> set[Source]:
        """The tables that a view may read."""
        return {self._source(name) for name in self._table_names(view, 0)}

    def sources_named_by(self, sql_table_name: LookmlNode) -> set[Source]:
        """The tables that a `sql_table_name` may name."""
        return {self._source(name) for name in self._names_in(sql_table_name, 0)}

    def may_be_target(self, name: str) -> bool:
        """Whether some value for the unknown parts of a table's name makes it the target."""
        pairs = zip(TableName.parse(name).folded()[::-1], self._table[::-1], strict=False)
        return all(
            re.fullmatch(".*".join(map(re.escape, part.split(UNKNOWN))), wanted)
            for part, wanted in pairs
            if part and wanted
        )

    def _meanings(self, reference: str, user: LookmlNode, depth: int) -> set[str]:
        name = reference[2:-1].strip()
        if reference.startswith("@"):
            values = self.constants_in(reference, user)
            return {text for value in values for text in self._texts(value, user, depth + 1)}
        if name == "TABLE":
            return {TABLE}
        view, _, field = name.rpartition(".")
        if field != "SQL_TABLE_NAME":
            return {"looker_field"}
        if not view:
            return {_DERIVED}
        views = self.views_called(view, user)
        names = {name for each in views for name in self._table_names(each, depth + 1)}
        is_elsewhere = names and all(self._source(name) == "other" for name in names)
        return {f"{_DERIVED}_{view}"} if is_elsewhere else names

    def _texts(self, text: str, user: LookmlNode, depth: int) -> list[str]:
        try:
            renderings = render(text, lambda reference: self.substitute(reference, user, depth))
        except LookmlSyntaxError:
            return [UNKNOWN]
        return [rendering.text for rendering in renderings]

    def _table_names(self, view: LookmlDefinition, depth: int) -> set[str]:
        source = view.block.parameters.get("source")
        if source is None:
            return {UNKNOWN if view.missing else view.name}
        return {_DERIVED} if source.key == "derived_table" else self._names_in(source, depth)

    def _names_in(self, sql_table_name: LookmlNode, depth: int) -> set[str]:
        names = set()
        for text in self._texts(sql_table_name.value, sql_table_name, depth):
            code = re.sub(r"\s*\.\s*", ".", _COMMENT.sub(" ", text)).strip()
            name = _NAME.match(code)
            if re.search(r"\bselect\b", code, re.I):
                names.add(_DERIVED)
            elif code:
                names.add(name[0] if name else UNKNOWN)
        return names or {UNKNOWN}

    def _source(self, name: str) -> Source:
        if self._is_target(name.replace(":", ".")):
            return "target"
        return "unknown" if UNKNOWN in name and self.may_be_target(name) else "other"
