"""The operations by which Python puts strings together."""

import re
from collections.abc import Mapping, Sequence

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
from tidegate.code.python.trace import Trace
from tidegate.code.python.values import DictValue, ListValue, Text, Values, constant, unknown

_BRACES = re.compile(r"(?P<escape>\{\{|\}\})|\{(?P<name>[^{}!:]*)(?P<spec>[!:][^{}]*)?\}")
_PERCENT = re.compile(
    r"(?P<escape>%%)|%(?:\((?P<name>\w+)\))?(?P<spec>[-+#0]*\d*(?:\.\d+)?[sdifrg])"
)
_DOLLAR = re.compile(r"(?P<escape>\$\$)|\$\{?(?P<name>\w+)(?P<spec>)(?:(?<=\w)\})?")
FIELDS = {"format": _BRACES, "%": _PERCENT, "substitute": _DOLLAR}


def formatted(options: Sequence[Chars], spec: str, offset: int) -> Sequence[Chars]:
    """A field's text under a conversion or a format such as `!r`, `d` or `%Y-%m-%d`."""
    if spec.endswith("r"):
        quote = generated("'", offset)
        return [
            generated(VALUE, offset) if has_hole(text_of(o)) else quote + o + quote for o in options
        ]
    return [generated(VALUE, offset)] if re.search(r"[difg,]$|%", spec) else options


def fill(
    trace: Trace,
    template: Text,
    style: str,
    args: Sequence[Values],
    keywords: Mapping[str, Values],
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


def replace(trace: Trace, text: Text, old: str, new: Values, offset: int) -> Values:
    """Evaluate `text.replace(old, new)`."""
    [chars] = trace.consume((text,), offset)
    fills = [trace.consume(new, offset)] * text.string.count(old)
    return trace.build(substitute(chars, re.compile(re.escape(old)), fills))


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


def recased(trace: Trace, text: Text, method: str) -> Values:
    """Evaluate `text.upper()` or `text.lower()`."""
    [chars] = trace.consume((text,), 0)
    change = str.upper if method == "upper" else str.lower
    return trace.build([tuple(char._replace(value=change(char.value)[0]) for char in chars)])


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
