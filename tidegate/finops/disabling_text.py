"""Reads and sets `enabled` in the text of a dbt node."""

import re
from collections.abc import Iterator
from typing import Literal

from jinja2 import Environment, TemplateSyntaxError, nodes

from tidegate.assurance.migration.patches import line_end

Setting = Literal["off", "maybe_on"]

_OFF = "{{ config(enabled=false) }}"
_LITERALLY_ON = re.compile(r"""(\benabled["']?\s*[=:]\s*)[Tt]rue\b""")
_ANY_SETTING = re.compile(r"""\benabled["']?\s*[=:]\s*([Ff]alse(?=\s*[,)}]))?""")
_COMMENT = re.compile(r"(?s:{#.*?#})|#.*")
# Only ever parses.
_JINJA = Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"], autoescape=True)


def inline_setting(text: str, *, is_sql_model: bool = True) -> Setting | None:
    """None if the text says nothing. Whatever depends on a variable or a branch may be on."""
    if not is_sql_model:
        values = _ANY_SETTING.findall(_COMMENT.sub("", text))
        return ("off" if all(values) else "maybe_on") if values else None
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


def disabled(text: str) -> str | None:
    """A SQL model with one word changed or one line added, or None if neither disables it."""
    return next((each for each in _attempts(text) if inline_setting(each) == "off"), None)


def _attempts(text: str) -> Iterator[str]:
    ending = line_end(text)
    for found in _LITERALLY_ON.finditer(text):
        yield f"{text[: found.end(1)]}false{text[found.end() :]}"
    yield f"{_OFF}{ending}{text}"
    # Of several calls, the last one wins.
    yield f"{text}{_OFF}{ending}" if text.endswith("\n") else f"{text}{ending}{_OFF}"


def _values_of_enabled(call: nodes.Call) -> Iterator[nodes.Node]:
    """A computed argument may hold the setting, so it counts as one."""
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
