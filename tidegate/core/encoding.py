"""Turns bytes into text and back, so that everything outside an edit keeps its bytes."""

from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from tidegate.core.errors import BadInput

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# The likeliest first. Latin-1 gives every byte a character, so it preserves any one-byte encoding.
_RANKS = {"utf_32": 0, "utf_16": 0, "ascii": 1, "utf_8": 1, "cp1252": 2, "latin_1": 3}
_RANKS |= {"utf_16_le": 4, "utf_16_be": 4}  # with no byte-order mark


@dataclass(frozen=True)
class Encoding:
    """How a file's text is written: its codec, and whether a byte-order mark comes first."""

    codec: str = "utf_8"
    marked: bool = False

    def encode(self, text: str) -> bytes:
        return ("\ufeff" * self.marked + text).encode(self.codec)


def read_input(path: Path, limit: int, remedy: str) -> bytes:
    """Read a file that a user named, but only enough of it to tell that it exceeds `limit`."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read ({error.strerror}).", remedy) from None


def decode(data: bytes) -> tuple[str, Encoding]:
    """Return the text, with its line ends as they are, and the encoding that gives `data` back."""
    # Nearly every file is plain UTF-8, and needs no guessing.
    if b"\0" not in data and not data.startswith(BOM_UTF8):
        with suppress(UnicodeDecodeError):
            return data.decode(), Encoding()
    return _guess(data)


def _guess(data: bytes) -> tuple[str, Encoding]:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=[*_RANKS], threshold=inf, preemptive_behaviour=False)
    match = min(readings, key=_unlikeliness)
    codec = match.encoding
    if codec in ("utf_16", "utf_32"):  # Python would write these in the machine's byte order
        codec += "_le" if data[0] == 0xFF else "_be"
    return str(match), Encoding("utf_8" if codec == "ascii" else codec, match.bom)


def _unlikeliness(match: "CharsetMatch") -> tuple[bool, int]:
    """The library's own ranking is for prose: it takes code with one colour escape for UTF-16."""
    text = str(match)
    return text.count("\0") * 4 > len(text), _RANKS[match.encoding]  # UTF-16 read bytewise is last
