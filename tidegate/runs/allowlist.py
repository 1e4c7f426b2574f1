"""Which datasets tidegate may write to."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from tidegate.catalog.model import Dataset


def may_write(dataset: Dataset, allowlist: Sequence[str]) -> bool:
    """A match lets the dataset's siblings pass too."""
    return any(
        urn == pattern or fnmatchcase(urn, pattern) for urn in dataset.urns for pattern in allowlist
    )
