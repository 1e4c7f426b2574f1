"""A list digest: a summary of fixed size that can still name the entries that changed.

Each entry falls into one cell, which holds the XOR of its entries. XOR the cells of two lists and
what they share cancels out. Where one entry is left it can be read, and its checksum says so.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence

_CELLS = 64
_CHECKSUM_BYTES = 8


def list_digest(entries: Iterable[bytes]) -> tuple[str, ...]:
    """Summarise the entries, which must be distinct and not end in a zero byte."""
    counts, cells = [0] * _CELLS, [0] * _CELLS
    for entry in entries:
        checksum = _checksum(entry)
        counts[checksum[0] % _CELLS] += 1
        cells[checksum[0] % _CELLS] ^= int.from_bytes(checksum + entry, "little")
    return tuple(
        f"{count}:{b64encode(_bytes(cell)).decode()}"
        for count, cell in zip(counts, cells, strict=True)
    )


def differing_entries(
    before: Sequence[str], after: Sequence[str]
) -> Iterator[tuple[bytes | None, bool]]:
    """Yield each entry that only one list has, and whether that is the later list.

    None stands for a cell in which several entries differ.
    """
    for old, new in zip(before, after, strict=True):
        if old != new:
            (old_count, old_cell), (new_count, new_cell) = _parsed(old), _parsed(new)
            left = _bytes(old_cell ^ new_cell)
            checksum, entry = left[:_CHECKSUM_BYTES], left[_CHECKSUM_BYTES:]
            yield entry if checksum == _checksum(entry) else None, new_count > old_count


def _checksum(entry: bytes) -> bytes:
    return hashlib.sha256(entry).digest()[:_CHECKSUM_BYTES]


def _bytes(cell: int) -> bytes:
    return cell.to_bytes((cell.bit_length() + 7) // 8, "little")


def _parsed(cell: str) -> tuple[int, int]:
    count, _, content = cell.partition(":")
    return int(count), int.from_bytes(b64decode(content), "little")
