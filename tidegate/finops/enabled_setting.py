"""Reads dbt's `enabled` in a template, in Python and in YAML, and proposes texts that change it.

A proposal is only a guess. `disabling` keeps the first that has the wanted effect.
"""

import ast
import re
from collections.abc import Iterator
from typing import Literal

from jinja2 import Environment, TemplateSyntaxError, nodes

from tidegate.code.dbt.yaml_nodes import MappingNode, Node, ScalarNode, as_scalar, child, span_of
from tidegate.code.edits import Splice, apply_splices, line_end

Setting = Literal["off", "maybe_on"]

_OFF = "{{ config(enabled=false) }}"
_PYTHON_OFF = "dbt.config(enabled=False)"
_LITERAL = re.compile(r"""\benabled["']?\s*[=:]\s*([Tt]rue|[Ff]alse)\b""")
_END_OF_LINE = re.compile(r"\r?\n|\Z")
_BLANK_REST = re.compile(r"[ \t]*(\r?\n|\Z)")
# Only ever parses.
_JINJA = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], autoescape=True)


def template_setting(text: str) -> Setting | None:
    """What a template says about `enabled`; None if nothing.

    Whatever depends on a variable or a branch may be on.
    """
    try:
        template = _JINJA.parse(text)
    except (TemplateSyntaxError, RecursionError):
        return "maybe_on"
    setting: Setting | None = None
    for statement in template.body:
        for call in statement.find_all(nodes.Call):
            for value in _values_of_enabled(call):
                always = isinstance(statement, nodes.Output) and call in statement.nodes
                is_false = isinstance(value, nodes.Const) and value.value is False
                setting = "off" if is_false and (always or setting == "off") else "maybe_on"
    return setting


def python_setting(text: str) -> Setting | None:
    """What a Python model says about `enabled`. dbt never runs it for that: the last call wins."""
    if (module := _parsed(text)) is None:
        return "maybe_on"
    calls = (each for each in ast.walk(module) if isinstance(each, ast.Call))
    values = [value for call in calls for value in _arguments_for_enabled(call)]
    if not values:
        return None
    last = max(values, key=lambda value: (value.lineno, value.col_offset))
    return "off" if isinstance(last, ast.Constant) and last.value is False else "maybe_on"


def templates_with(text: str, *, enabled: bool, is_block: bool = False) -> Iterator[str]:
    """A template with one word changed, or one line added or removed.

    The text of a block, such as a snapshot, begins with the rest of its opening tag's line.
    """
    if enabled:
        yield from _without_line(text, _OFF)
    yield from _flipped(text, str(enabled).lower())
    if not enabled:
        ending = line_end(text)
        rest = _BLANK_REST.match(text) if is_block else None
        at = rest.end() if rest else 0
        yield f"{text[:at]}{_OFF}{ending}{text[at:]}"
        # Of several calls, the last one wins.
        yield f"{text}{_OFF}{ending}" if text.endswith("\n") else f"{text}{ending}{_OFF}"


def python_with(text: str, *, enabled: bool) -> Iterator[str]:
    """A Python model with one word changed, or one line added or removed."""
    if enabled:
        yield from _without_line(text, _PYTHON_OFF)
    yield from _flipped(text, str(enabled))
    module = None if enabled else _parsed(text)
    for function in module.body if module else ():
        if isinstance(function, ast.FunctionDef) and function.name == "model":
            first = function.body[:2][-1] if ast.get_docstring(function) else function.body[0]
            lines = re.split(r"(?<=\n)", text)
            at = first.lineno - 1
            margin = lines[at][: first.col_offset]
            while lines[at - 1].lstrip().startswith("#"):  # a comment stays with its statement
                at -= 1
            if margin.isspace():
                yield "".join([*lines[:at], margin, _PYTHON_OFF, line_end(text), *lines[at:]])


def yaml_with(text: str, entry: Node, *, enabled: bool) -> Iterator[str]:
    """A YAML text with `enabled` removed from, changed in or added to an entry's config.

    There is none where other entries share the place through an anchor.
    """
    config = _own_pair(entry, "config")
    if entry.anchor or (config[1].anchor if config else child(entry, "config")):
        return
    word = str(enabled).lower()
    if config is None:
        splices = [_new_config(text, entry, word)]
    elif (setting := _own_pair(config[1], "enabled")) is None:
        splices = [_new_setting(text, entry, *config, word)]
    elif setting[1].anchor:
        return
    else:
        holder, pair = (entry, config) if len(config[1].value) == 1 else (config[1], setting)
        end = span_of(pair[1] if pair[1].flow_style else setting[1])[1]
        removal = _removal(text, holder, span_of(pair[0])[0], end) if enabled else None
        splices = [removal, Splice(*span_of(setting[1]), word)]
    yield from (apply_splices(text, [each]) for each in splices if each)


def new_yaml(kind: str, name: str, *, enabled: bool) -> str:
    """A YAML file that says of one node only whether it is enabled."""
    entry = f"  - name: {as_scalar(name)}\n    config:\n      enabled: {str(enabled).lower()}\n"
    return f"version: 2\n\n{kind}s:\n{entry}"


def _flipped(text: str, word: str) -> Iterator[str]:
    for found in _LITERAL.finditer(text):
        if found[1].lower() != word.lower():
            yield apply_splices(text, [Splice(*found.span(1), word)])


def _without_line(text: str, line: str) -> Iterator[str]:
    alone = rf"^[ \t]*{re.escape(line)}[ \t]*\r?\n|\r?\n{re.escape(line)}\Z"
    for found in re.finditer(alone, text, re.MULTILINE):
        yield text[: found.start()] + text[found.end() :]


def _values_of_enabled(call: nodes.Call) -> Iterator[nodes.Node]:
    """What a `config` call gives `enabled`. A computed argument may hold it, so it counts."""
    if not (isinstance(call.node, nodes.Name) and call.node.name == "config"):
        return
    for argument in filter(None, (*call.args, call.dyn_args, call.dyn_kwargs)):
        if not isinstance(argument, nodes.Dict):
            yield argument
            continue
        for pair in argument.items:
            if not isinstance(pair.key, nodes.Const):
                yield pair.key
            elif pair.key.value == "enabled":
                yield pair.value
    yield from (keyword.value for keyword in call.kwargs if keyword.key == "enabled")


def _parsed(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _arguments_for_enabled(call: ast.Call) -> Iterator[ast.expr]:
    match call.func:
        case ast.Attribute(value=ast.Name(id="dbt"), attr="config"):
            yield from (each.value for each in call.keywords if each.arg in ("enabled", None))
            for given in (each for each in call.args if isinstance(each, ast.Dict)):
                for key, value in zip(given.keys, given.values, strict=True):
                    if isinstance(key, ast.Constant) and key.value == "enabled":
                        yield value


def _own_pair(mapping: Node, name: str) -> tuple[Node, Node] | None:
    """A key and its value, unless `<<` merges them in."""
    own = mapping.value if isinstance(mapping, MappingNode) else ()
    return next((pair for pair in own if pair[0].value == name), None)


def _new_config(text: str, entry: Node, word: str) -> Splice | None:
    pair = _own_pair(entry, "name") or _own_pair(entry, "v")
    if pair is None or pair[1].anchor:
        return None
    end, margin = span_of(pair[1])[1], " " * pair[0].start_mark.column
    if entry.flow_style:
        return Splice(end, end, f", config: {{enabled: {word}}}")
    return _lines_after(text, end, f"{margin}config:", f"{margin}  enabled: {word}")


def _new_setting(text: str, entry: Node, key: Node, config: Node, word: str) -> Splice | None:
    if isinstance(config, ScalarNode):
        if config.value or entry.flow_style:
            return None
        column = key.start_mark.column + 2
    elif not isinstance(config, MappingNode):
        return None
    elif config.flow_style:
        at = span_of(config.value[0][0])[0] if config.value else span_of(config)[0] + 1
        return Splice(at, at, f"enabled: {word}{', ' if config.value else ''}")
    else:
        column = config.value[0][0].start_mark.column
    return _lines_after(text, span_of(key)[1], f"{' ' * column}enabled: {word}")


def _lines_after(text: str, offset: int, *lines: str) -> Splice:
    end = _END_OF_LINE.search(text, offset)
    assert end, "the text's end matches too"
    return Splice(end.start(), end.start(), "".join(line_end(text) + each for each in lines))


def _removal(text: str, holder: Node, start: int, end: int) -> Splice | None:
    """The edit that takes a key and its value out of a mapping, unless a comment would go too."""
    before = text[:start].rstrip()
    if "#" in text[start:end]:
        return None
    if not holder.flow_style:
        line = text.rfind("\n", 0, start)
        is_alone = text[line:start].isspace() and _BLANK_REST.match(text, end)
        return Splice(len(text[:line].removesuffix("\r")), end, "") if is_alone else None
    if comma := re.match(r"\s*,\s*", text[end:]):
        return Splice(start, end + comma.end(), "")
    return Splice(len(before) - 1, end, "") if before.endswith(",") else None
