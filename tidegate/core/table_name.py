"""The name of a table, split into its parts."""

import re
from collections.abc import Sequence
from typing import Self

_PART = re.compile(r'\s*(?:"((?:[^"]|"")*)"|\[([^\]]*)\])\s*(?=\.|$)|([^.]*)')


class TableName(tuple[str, ...]):
    """A table's name as its unquoted parts: database, schema and table, as far as they are known.

    Parts keep their case, and T-SQL's `db..t` has an empty one, since a dialect gives both meaning.
    """

    __slots__ = ()

    @classmethod
    def parse(cls, dotted: str) -> Self:
        """Split at the dots outside quotes. Backticks hide none, as in BigQuery's `a.b.c`.

        >>> TableName.parse('"my.db".Orders')
        ('my.db', 'Orders')
        """
        parts, position = [], 0
        while position <= len(dotted) and (found := _PART.match(dotted, position)):
            quoted, bracketed, bare = found.groups()
            parts.append(
                quoted.replace('""', '"') if quoted else bracketed or (bare or "").strip(' "`[]')
            )
            position = found.end() + 1
        return cls(parts)

    @property
    def table(self) -> str:
        """The last part."""
        return self[-1] if self else ""

    def folded(self) -> Self:
        """The same name in lower case."""
        return type(self)(part.lower() for part in self)

    def matches(self, other: Sequence[str]) -> bool:
        """Whether both may name one table: they agree, in any case, as far as both go."""
        pairs = zip(reversed(self), reversed(other), strict=False)
        return all(a.lower() == b.lower() or not a or not b for a, b in pairs)

    def is_written_as(self, written: Sequence[str]) -> bool:
        """Like `matches`, for a name from DataHub: its `my.db.orders` may be `"my.db".orders`."""
        unquoted = ".".join(written).split(".")
        return self.matches(written) or (len(unquoted) <= len(self) and self.matches(unquoted))

    def __str__(self) -> str:
        """The dotted name, which `parse` reads back."""
        return ".".join('"' + p.replace('"', '""') + '"' if "." in p else p for p in self)


def name_endings(dotted: str) -> list[str]:
    """List a name with ever fewer qualifiers, split at every dot: `a.b.c`, `b.c` and `c`."""
    parts = dotted.split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]
