"""What Python's operators and well-known functions do to strings, lists and dicts."""

import re
from collections.abc import Mapping, Sequence

from tidegate.code.embedded.masking import is_statement
from tidegate.code.embedded.text import (
    HOLE,
    VALUE,
    Chars,
    concatenations,
    generated,
    has_hole,
    substitute,
    text_of,
)
from tidegate.code.python.values import (
    AnyValue,
    Call,
    DictValue,
    ListValue,
    Namespace,
    Text,
    Trace,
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
_BRACES = re.compile(r"(?P<escape>\{\{|\}\})|\{(?P<name>[^{}!:]*)(?P<spec>[!:][^{}]*)?\}")
_PERCENT = re.compile(
    r"(?P<escape>%%)|%(?:\((?P<name>\w+)\))?(?P<spec>[-+#0]*\d*(?:\.\d+)?[sdifrg])"
)
_DOLLAR = re.compile(r"(?P<escape>\$\$)|\$\{?(?P<name>\w+)(?P<spec>)(?:(?<=\w)\})?")
FIELDS = {"format": _BRACES, "%": _PERCENT, "substitute": _DOLLAR}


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
    if call.name == "MetaData":
        return (Namespace("instance", names={"schema": call.keywords.get("schema", ())}),)
    if call.name == "declarative_base":
        bases = tuple(each for each in call.keywords.get("cls", ()) if isinstance(each, Namespace))
        names = {name: values for base in bases for name, values in base.names.items()}
        names["metadata"] = call.keywords.get("metadata", ())
        return (Namespace("class", names=names, bases=bases),)
    if call.name == "Identifier" and call.args:
        dotted = join(trace, Text(generated('"."', offset)), (ListValue(tuple(call.args)),), offset)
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
        keywords = call.keywords if call.name == "format" else keywords_of(first)
        return fill(trace, text, _STYLES[call.name], call.args, keywords | call.keywords)
    if call.name == "join":
        return join(trace, text, first, offset)
    if call.name in ("upper", "lower"):
        [chars] = trace.consume((text,), 0)
        change = str.upper if call.name == "upper" else str.lower
        return trace.build([tuple(char._replace(value=change(char.value)[0]) for char in chars)])
    old = constant(first)
    if call.name == "replace" and len(call.args) == 2 and old and HOLE not in old:
        trace.escape(first, "key")
        [chars] = trace.consume((text,), offset)
        fills = [trace.consume(call.args[1], offset)] * text.string.count(old)
        return trace.build(substitute(chars, re.compile(re.escape(old)), fills))
    if call.name == "split" and len(call.args) < 2 and not is_statement(text.string):
        return (split(trace, text, old),)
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
        return tuple(ListValue((*container.items, *elements((v,), offset))) for v in added)
    return (ListValue((*container.items, added)),)


def formatted(options: Sequence[Chars], spec: str, offset: int) -> Sequence[Chars]:
    """A field's text under a conversion or a format such as `!r`, `d` or `%Y-%m-%d`."""
    if spec.endswith("r"):
        quote = generated("'", offset)
        return [
            generated(VALUE, offset) if has_hole(text_of(o)) else quote + o + quote for o in options
        ]
    return [generated(VALUE, offset)] if re.search(r"[difg,]$|%", spec) else options


def fill(
    trace: Trace, template: Text, style: str, args: Sequence[Values], keywords: Mapping[str, Values]
) -> Values:
    """Fill a template's fields, in one of the styles of `FIELDS`."""
    [chars] = trace.consume((template,), 0)
    positional = iter(args)
    fills: list[Sequence[Chars]] = []
    for field in FIELDS[style].finditer(template.string):
        first, name = chars[field.start()], field["name"] or ""
        if field["escape"]:
            fills.append([(first._replace(end=chars[field.end() - 1].end),)])
            continue
        if name.isdecimal():
            values = args[int(name)] if int(name) < len(args) else ()
        else:
            values = keywords.get(name, ()) if name else next(positional, ())
        options = trace.consume(values, first.start)
        fills.append(formatted(options, field["spec"] or "", first.start))
    return trace.build(substitute(chars, FIELDS[style], fills))


def percent(trace: Trace, template: Text, operands: Values) -> Values:
    """Evaluate `template % operands`."""
    results: Values = ()
    for operand in operands:
        args = operand.items if isinstance(operand, ListValue) else [(operand,)]
        results += fill(trace, template, "%", args, keywords_of((operand,)))
    return results


def keywords_of(values: Values) -> dict[str, Values]:
    """The keyword arguments that `**values` gives."""
    keywords: dict[str, Values] = {}
    for value in values:
        for keys, item in value.entries if isinstance(value, DictValue) else ():
            name = constant(keys) or ""
            keywords[name] = keywords.get(name, ()) + item
    return keywords


def join(trace: Trace, separator: Text, sequences: Values, offset: int) -> Values:
    """Evaluate `separator.join(sequence)`."""
    [between] = trace.consume((separator,), offset)
    # An edit of the separator would land between all the items.
    between = tuple(char._replace(quoting=None) for char in between)
    variants: list[Chars] = []
    for sequence in sequences:
        if isinstance(sequence, Text):
            # `",".join("?" * n)`
            variants.append(sequence.chars if sequence.string == "?" else generated(HOLE, offset))
            continue
        parts: list[Sequence[Chars]] = []
        for item in elements((sequence,), offset):
            options = trace.consume(item, offset)
            parts += ([between], [_as_item(chars) for chars in options])
        variants += concatenations(parts[1:])
    return trace.build(variants)


def _as_item(chars: Chars) -> Chars:
    return tuple(c._replace(kind="item") if c.kind == "name" and not c.field else c for c in chars)


def split(trace: Trace, text: Text, separator: str | None) -> ListValue:
    """Evaluate `text.split(separator)`."""
    [chars] = trace.consume((text,), 0)
    pattern = rf"(?:(?!{re.escape(separator)}).)+" if separator else r"\S+"
    spans = (found.span() for found in re.finditer(pattern, text.string, re.S))
    return ListValue(tuple(trace.build([chars[start:end]]) for start, end in spans))


def elements(values: Values, offset: int) -> list[Values]:
    """What a loop over any of the values goes through."""
    found: list[Values] = []
    for value in values:
        if isinstance(value, ListValue):
            found += value.items
        elif isinstance(value, DictValue):
            found += [keys for keys, _ in value.entries]
        else:
            found.append(unknown(offset))
    return list(dict.fromkeys(found))
