"""The parts of a file in which a name can be a use: no comments, descriptions or declarations."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from ruamel.yaml.nodes import Node, ScalarNode

from tidegate.code.dbt import yaml_nodes as yaml
from tidegate.code.dbt.manifest import NODE_SECTIONS
from tidegate.code.file_kinds import FileKind, is_sql, kind_of
from tidegate.finops.disabling import inline_setting


class Passage(NamedTuple):
    """A part of a file to search, and the line on which it starts."""

    text: str
    line: int = 1
    defines: str = ""
    """The dbt node (`project:path`, `project/name`) or the table that the passage builds."""


_SQL_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'?|"[^"\n]*+"|`[^`\n]*+`"""
    r"""|(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z)|\{\#.*?(?:\#\}|\Z))""",
    re.S,
)
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#(?!\{)|//).*", re.M)
_STATEMENT = re.compile(r".*?(?:;|^go\s*?$|\Z)", re.S | re.M)
_NAME = r"""(?P<name>[\w$."`\[\]-]+)"""
_SUBJECT = re.compile(
    r"\s*+(?:(?P<creates>create(?:\s+(?:or|replace|alter|temp|temporary|transient|unlogged"
    r"|external|materialized|secure|dynamic|recursive))*\s+(?:table|view))"
    r"|(?:alter|drop)\s+(?:materialized\s+)?(?:table|view)|comment\s+on\s+\w+"
    r"|(?:grant|revoke|create(?:\s+unique)?\s+index)\s[^;]{0,300}?\son(?:\s+(?:table|view))?)"
    rf"(?:\s+if(?:\s+not)?\s+exists|\s+only)?\s+{_NAME}"
)
_BLOCK = re.compile(r"\{%-?\s*(?:macro|snapshot|test)\b")
_CONDITION = re.compile(r"\{%-?\s*if\b")
_MODEL_TOKEN = re.compile(
    r"""'[^']*+'?|"[^"]*+"?|\{[{%].*?(?:[}%]\}|\Z)|[();]|\.\w+|(?P<cte>\w++)\s++as\s*+\("""
    r"|(?P<alias>as[ \t]++\w+)|(?P<word>\w+)(?P<qualifies>(?=\.))?",
    re.S,
)
_DBT_PROPERTIES = re.compile(r"^(models|sources|seeds|snapshots|exposures) *:", re.M)
_DESCRIPTIVE = frozenset({"name", "description", "label", "tags", "schema", "database"})


def passages(text: str, path: PurePosixPath, project: str | None) -> Iterator[Passage]:
    """Split a file's lower-case text into passages. In a dbt `project`, `path` is within it."""
    model = f"{project}:{path}" if project else ""
    if is_sql(path):
        code = _SQL_TOKEN.sub(_without_comment, text)
        if not project or "{" not in code:
            yield from _statements(code, model)
        elif len(_BLOCK.findall(code)) > 1:
            # Of several nodes in one file, one being disabled or retired says nothing of the rest.
            yield Passage(code)
        elif "enabled" not in code or inline_setting(code) != "off":
            yield Passage(_without_local_names(code), defines=model)
    elif project and kind_of(path) is FileKind.YAML and _DBT_PROPERTIES.search(text):
        yield from _properties(text, project)
    else:
        yield Passage(_COMMENT_LINE.sub("", text), defines=model)


def _without_local_names(model: str) -> str:
    """Blank out a model's CTEs and aliases, which are often named after tables."""
    if _BLOCK.search(model) or _CONDITION.search(model):
        return model  # What is in scope where depends on how it is rendered.
    aliases = set(re.findall(r"\bas\s+(\w+)", model))
    ctes: set[str] = set()
    opened: list[str] = []

    def visit(token: re.Match[str]) -> str:
        if token["cte"] or token[0] == "(":
            opened.append(token["cte"] or "")
        elif token[0] == ")" and opened and (name := opened.pop()) and not opened:
            ctes.add(name)
        elif token[0] == ";":
            ctes.clear()
        is_qualifier = token["qualifies"] is not None and token["word"] in aliases
        is_local = token["cte"] or token["alias"] or token["word"] in ctes or is_qualifier
        return re.sub(r"\w", " ", token[0]) if is_local else token[0]

    return _MODEL_TOKEN.sub(visit, model)


def _without_comment(token: re.Match[str]) -> str:
    comment = token["comment"]
    # dbt renders Jinja inside a SQL comment, as in `-- depends_on: {{ ref('x') }}`.
    if comment is None or (not comment.startswith("{#") and re.search(r"\{[{%]", comment)):
        return token[0]
    if not comment.startswith("--") and not comment.endswith(("*/", "#}")):
        return comment
    return "\n" * comment.count("\n") or " "


def _statements(code: str, model: str) -> Iterator[Passage]:
    """Each statement without its subject: to create, alter or grant a table is not to use it."""
    line = 1
    for statement in _STATEMENT.findall(code):
        if subject := _SUBJECT.match(statement):
            created = subject["name"] if subject["creates"] else ""
            yield Passage(statement[subject.end() :], line + subject[0].count("\n"), created)
        else:
            yield Passage(statement, line, model)
        line += statement.count("\n")


def _properties(text: str, project: str) -> Iterator[Passage]:
    try:
        root = yaml.compose(text)
    except yaml.InvalidYaml:
        yield Passage(text)
        return
    for key, section in yaml.pairs(root):
        for entry in yaml.items(section):
            if key.value == "sources" and not yaml.child(entry, "tables"):
                # Other tools use the key too, for the tables that they read.
                yield from _values(entry, "", frozenset({"description"}))
            elif key.value == "sources":
                for table in yaml.items(yaml.child(entry, "tables")):
                    name = yaml.text_of(table, "name")
                    # Under a name of its own, a source hides the table from the search.
                    renamed = yaml.text_of(table, "identifier") not in ("", name)
                    skip = _DESCRIPTIVE if renamed else _DESCRIPTIVE | {"identifier"}
                    yield from _values(
                        table, f"{project}/{yaml.text_of(entry, 'name')}.{name}", skip
                    )
            elif key.value in NODE_SECTIONS:
                yield from _values(entry, f"{project}/{yaml.text_of(entry, 'name')}", _DESCRIPTIVE)
            elif key.value not in _DESCRIPTIVE:
                yield from _values(entry, "", _DESCRIPTIVE)


def _values(entry: Node, defines: str, skip: frozenset[str]) -> Iterator[Passage]:
    for _, node in yaml.descendants(entry, skip):
        if isinstance(node, ScalarNode):
            yield Passage(str(node.value), node.start_mark.line + 1, defines)
