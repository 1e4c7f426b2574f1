"""Bytes to text and back, so that everything outside an edit keeps its bytes."""

import codecs
from dataclasses import dataclass

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec)


def decode(data: bytes) -> tuple[str, Encoding]:
    """The text, with its line ends as they are, and the encoding that gives `data` back."""
    mark, codec = next(
        ((mark, codec) for mark, codec in _MARKS if data.startswith(mark)),
        (b"", _unmarked_codec(data)),
    )
    body = data[len(mark) :]
    try:
        return body.decode(codec), Encoding(codec, mark)
    except UnicodeDecodeError:
        # Latin-1 gives every byte a character, so it also preserves other one-byte encodings.
        return body.decode("latin-1"), Encoding("latin-1", mark)


def _unmarked_codec(data: bytes) -> str:
    """Code is mostly ASCII, which UTF-16 pads with a zero in every other byte."""
    sample = data[:_SAMPLE_BYTES]
    if sample[1::2].count(0) * 4 > len(sample):
        return "utf-16-le"
    if sample[::2].count(0) * 4 > len(sample):
        return "utf-16-be"
    return "utf-8"
