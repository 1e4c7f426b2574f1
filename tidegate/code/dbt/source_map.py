"""Makes a source map from the origins that dbt's rendered SQL carries."""

from functools import partial

from tidegate.code.dbt.instrument import Excerpt
from tidegate.code.dbt.traced import Origin, plain, traced_spans
from tidegate.code.source_map import Escape, Slice, SourceMap


def source_map_of(template: Excerpt, rendered: str) -> SourceMap:
    """Map rendered SQL to one template. What other templates wrote has no place in it."""
    slices = []
    for start, end, origin in traced_spans(rendered):
        offset = origin.start - template.start
        if origin.file == template.file and 0 <= offset < len(template.text):
            escape: Escape = str
            if origin.kind == "string":
                escape = partial(_escaped, quote=template.text[offset - 1])
            is_tag = origin.kind == "expression"
            slices.append(
                Slice(start, end, origin.start, origin.end, "tag" if is_tag else "text", escape)
            )
    return SourceMap(plain(rendered), slices)


def foreign_origin(template: Excerpt, rendered: str, offset: int) -> Origin | None:
    """The place in another file, such as a macro's, that wrote the character at `offset`."""
    for start, end, origin in traced_spans(rendered):
        if start <= offset < end and origin.file not in (template.file, ""):
            return origin._replace(start=origin.start + offset - start)
    return None


def _escaped(text: str, quote: str) -> str:
    return text.replace("\\", "\\\\").replace(quote, "\\" + quote)
