"""Turns bytes into text and back, so that everything outside an edit keeps its bytes."""

from dataclasses import dataclass
from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from tidegate.core.errors import BadInput

# Latin-1 gives every byte a character, so it also preserves other one-byte encodings.
_PROMISED = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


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
    # Code is no prose, so no amount of punctuation may rule an encoding out.
    match = from_bytes(
        data, cp_isolation=_PROMISED, threshold=inf, preemptive_behaviour=False
    ).best()
    assert match is not None, "Latin-1 reads any bytes"
    codec = match.encoding
    if codec in ("utf_16", "utf_32"):  # Python would write these in the machine's byte order
        codec += "_le" if data[0] == 0xFF else "_be"
    return str(match), Encoding("utf_8" if codec == "ascii" else codec, match.bom)
