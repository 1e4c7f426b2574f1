"""Reads a SQLMesh file into its header and its statements, as plain SQL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tidegate.code.embedded.jinja import expand
from tidegate.code.embedded.text import Chars, generated, text_of, verbatim
from tidegate.code.sqlmesh.macros import MacroExpander, Variables
from tidegate.code.sqlmesh.syntax import after_gap, inside, pieces, written

_HEADER = re.compile(r"(model|audit)\s*\(", re.I)
_PROPERTY = re.compile(r"(\w+)\s*")
_DEFINITION = re.compile(r"@def\s*\(", re.I)
_JINJA = re.compile(r"\bJINJA_(?:QUERY|STATEMENT)_BEGIN\s*;(.*?)\bJINJA_END\b", re.I | re.S)
_MARKER = re.compile(r"ON_VIRTUAL_UPDATE_(BEGIN|END)\b", re.I)
_QUERY = re.compile(r"\(|(select|with|from)\b", re.I)
_ASSIGNMENT = re.compile(r"(\w+)\s*:=\s*('[^']*'|[^,()]+)")


@dataclass
class SqlMeshFile:
    """A model with its audits, or audits alone."""

    properties: dict[str, range] = field(default_factory=dict)
    """Where the model's header gives each of its properties."""
    name: str = ""
    """Empty for a file of audits."""
    dialect: str = ""
    statements: list[list[Chars]] = field(default_factory=list)
    """Each text that each statement can give."""

    @property
    def query(self) -> list[Chars]:
        """The texts of the first query, which gives the model its rows."""
        return next((each for each in self.statements if each and _is_query(each[0])), [])


def is_sqlmesh(text: str) -> bool:
    """Whether SQL begins with `MODEL (` or `AUDIT (`."""
    return _HEADER.match(text, after_gap(text, 0)) is not None


def read_sqlmesh(text: str, default_name: str, variables: Variables) -> SqlMeshFile:
    """Read a file, given the project's variables. Raises Unparsable and TooComplex."""
    file, macros, known = SqlMeshFile(), MacroExpander(text), dict(variables)
    for span, is_jinja in _statements(text):
        if is_jinja:
            file.statements.append(expand(verbatim(text[span.start : span.stop], span.start), {}))
        elif header := _HEADER.match(text, span.start):
            properties = _properties(text, inside(text, header.end() - 1))
            dialect = written(text, properties.get("dialect", range(0)))
            file.dialect = file.dialect or dialect.strip("'\"")
            if header[1].lower() == "model":
                known |= _blueprints(text, properties.get("blueprints", range(0)))
                names = macros.expand(properties["name"], known) if "name" in properties else []
                spelt = [re.sub(r"""['"`]|\s.*""", "", text_of(e), flags=re.S) for e in names]
                file.properties, file.name = properties, next(iter(spelt), default_name)
                known["this_model"] = [generated(each, 0) for each in spelt or [default_name]]
        elif definition := _DEFINITION.match(text, span.start):
            name, *value = [*pieces(text, inside(text, definition.end() - 1), ","), range(0)]
            known[written(text, name).lower()] = macros.expand(value[0], known) if value else []
        elif not _MARKER.match(text, span.start):
            file.statements.append(macros.expand(span, known))
    return file


def _statements(text: str) -> Iterator[tuple[range, bool]]:
    """The span of each statement, and whether it is a Jinja block."""
    position = 0
    for block in _JINJA.finditer(text):
        yield from ((each, False) for each in pieces(text, range(position, block.start()), ";"))
        yield range(*block.span(1)), True
        position = block.end()
    yield from ((each, False) for each in pieces(text, range(position, len(text)), ";"))


def _properties(text: str, header: range) -> dict[str, range]:
    keys = ((_PROPERTY.match(text, each.start), each) for each in pieces(text, header, ","))
    return {key[1].lower(): range(key.end(), each.stop) for key, each in keys if key}


def _blueprints(text: str, span: range) -> dict[str, list[Chars]]:
    """The values that the copies of a model give each variable."""
    found: dict[str, list[Chars]] = {}
    for each in _ASSIGNMENT.finditer(text, span.start, span.stop):
        found.setdefault(each[1].lower(), []).append(generated(each[2].strip(), 0))
    return found


def _is_query(chars: Chars) -> bool:
    sql = text_of(chars)
    return _QUERY.match(sql, after_gap(sql, 0)) is not None
