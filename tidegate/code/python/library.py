"""What well-known functions and methods do to strings, lists and dicts."""

from tidegate.code.embedded.text import HOLE, VALUE, generated
from tidegate.code.python import strings
from tidegate.code.python.recognition import is_statement
from tidegate.code.python.trace import Trace
from tidegate.code.python.values import (
    AnyValue,
    Call,
    DictValue,
    ListValue,
    Text,
    Values,
    constant,
    is_unknown,
    union,
    unknown,
)

_WRAPPERS = {"dedent", "cleandoc", "text", "SQL", "Template", "str", "list", "tuple", "frozenset"}
_UNCHANGING = {"strip", "lstrip", "rstrip", "copy", "encode", "as_string", "bindparams"}
_VALUE_MAKERS = {"int", "float", "len", "round", "repr", "isoformat", "strftime", "Placeholder"}
_STYLES = {
    "format": "format",
    "format_map": "format",
    "substitute": "substitute",
    "safe_substitute": "substitute",
}


def call_function(trace: Trace, call: Call, callee: str, offset: int) -> Values | None:
    """The result of a well-known function; None for any other."""
    if call.name in _WRAPPERS and len(call.args) == 1 and not call.keywords:
        is_sql = call.name != "text" or callee in ("text", "sa.text", "db.text") or "sql" in callee
        return call.args[0] if is_sql else None
    if call.name in _VALUE_MAKERS or callee.endswith("sql.Literal"):
        trace.escape(union(call.args))
        return unknown(offset, VALUE)
    if callee == "dict" and not call.args:
        pairs = call.keywords.items()
        return (DictValue(tuple(((Text(generated(key, offset)),), value) for key, value in pairs)),)
    if call.name == "Identifier" and call.args:
        dotted = strings.join(
            trace, Text(generated('"."', offset)), (ListValue(tuple(call.args)),), offset
        )
        quote = generated('"', offset)
        return trace.build(quote + name + quote for name in trace.consume(dotted, offset))
    if callee.endswith(("getenv", "environ.get", "Variable.get")):
        default = call.argument(1, "default", "default_var")
        trace.escape(call.argument(0, "key"), "key")
        return tuple(as_setting(trace, value) for value in default) or None
    return None


def as_setting(trace: Trace, default: AnyValue) -> AnyValue:
    """Mark a default that may be overridden: neither it nor its field can be edited."""
    if not isinstance(default, Text):
        return default
    [chars] = trace.consume((default,), 0)
    return Text(tuple(char._replace(quoting=None, kind="item") for char in chars))


def call_method(trace: Trace, receiver: AnyValue, call: Call, offset: int) -> Values | None:
    """The result of a well-known method; None for any other."""
    if is_unknown(receiver):
        return None
    if call.name in _UNCHANGING:
        return (receiver,)
    if isinstance(receiver, Text):
        return _string_method(trace, receiver, call, offset)
    if not isinstance(receiver, DictValue):
        return None
    if call.name == "items":
        return (ListValue(tuple((ListValue(entry),) for entry in receiver.entries)),)
    if call.name in ("keys", "values"):
        return (ListValue(tuple(entry[call.name == "values"] for entry in receiver.entries)),)
    if call.name == "get" and call.args:
        trace.escape(call.args[0], "key")
        return union([look_up(receiver, call.args[0], offset), *call.args[1:]])
    return None


def _string_method(trace: Trace, text: Text, call: Call, offset: int) -> Values | None:
    first = call.argument(0)
    if call.name in _STYLES:
        keywords = call.keywords if call.name == "format" else strings.keywords_of(first)
        return strings.fill(trace, text, _STYLES[call.name], call.args, keywords | call.keywords)
    if call.name == "join":
        return strings.join(trace, text, first, offset)
    if call.name in ("upper", "lower"):
        return strings.recased(trace, text, call.name)
    old = constant(first)
    if call.name == "replace" and len(call.args) == 2 and old and HOLE not in old:
        trace.escape(first, "key")
        return strings.replace(trace, text, old, call.args[1], offset)
    if call.name == "split" and len(call.args) < 2 and not is_statement(text.string):
        return (strings.split(trace, text, old),)
    return None


def look_up(container: AnyValue, keys: Values, offset: int) -> Values:
    """What `container[key]` may be."""
    key = constant(keys) or HOLE
    if isinstance(container, DictValue):
        found = container.get(key) if HOLE not in key else ()
        is_open = HOLE in key or any(HOLE in (constant(k) or HOLE) for k, _ in container.entries)
        options = union(item for _, item in container.entries) if is_open else ()
        return found or options or unknown(offset)
    if isinstance(container, ListValue):
        if key.isdecimal() and int(key) < len(container.items):
            return container.items[int(key)]
        return union(container.items) or unknown(offset)
    return unknown(offset)


def grown(container: AnyValue, method: str, added: Values, offset: int) -> Values:
    """A list or a dict after `append`, `extend` or `update`."""
    if isinstance(container, DictValue):
        extra = tuple(e for each in added if isinstance(each, DictValue) for e in each.entries)
        return (DictValue(container.entries + (extra or ((unknown(offset), unknown(offset)),))),)
    if not isinstance(container, ListValue):
        return (container,)
    if method in ("extend", "update"):
        return tuple(ListValue((*container.items, *strings.elements((v,), offset))) for v in added)
    return (ListValue((*container.items, added)),)
