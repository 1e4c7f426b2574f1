"""The names under which a report says what its tests were run against."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from tidegate.change.evidence.model import Binding, Bindings, EvidenceRequirements
from tidegate.core.wording import headline

_SPELLINGS: dict[Binding, tuple[str, ...]] = {
    "asset": ("asset", "asseturn", "consumer", "consumerurn"),
    "field": ("field", "fields", "fieldpath", "column", "columns"),
    "schema_hash": ("schemahash",),
    "revision": ("revision", "sourcerevision", "commit", "commitsha", "gitsha"),
    "environment": ("environment", "env"),
    "ci_run": ("cirun", "cirunid"),
}
_BY_SPELLING = {name: binding for binding, names in _SPELLINGS.items() for name in names}
_PREFIX = "tidegate"


def bindings_in(properties: Iterable[tuple[str, str]]) -> Bindings:
    """Case and punctuation in a name do not matter. One with our prefix beats one without."""
    ours: dict[Binding, list[str]] = {}
    bare: dict[Binding, list[str]] = {}
    for name, value in properties:
        letters = re.sub(r"[\W_]", "", name).lower()
        if (binding := _BY_SPELLING.get(letters.removeprefix(_PREFIX))) and value.strip():
            found = ours if letters.startswith(_PREFIX) else bare
            found.setdefault(binding, []).append(value.strip())
    return {binding: tuple(dict.fromkeys(values)) for binding, values in (bare | ours).items()}


def variables(demand: EvidenceRequirements, revision: str) -> dict[str, str]:
    """The environment for a test command. dbt copies its own variables into its report."""
    known = {
        "TIDEGATE_FIELD": ",".join(sorted({each.field for each in demand.obligations})),
        "TIDEGATE_SCHEMA_HASH": demand.schema_hash,
        "TIDEGATE_REVISION": revision,
        "TIDEGATE_ENVIRONMENT": next(iter(demand.environments), None),
        "TIDEGATE_CI_RUN": demand.ci_run,
    }
    return {
        prefix + name: value
        for prefix in ("", "DBT_ENV_CUSTOM_ENV_")
        for name, value in known.items()
        if value
    }


_LONGEST_DETAIL = 200


def moment(text: str | None) -> datetime | None:
    """A time with no zone is taken as UTC, which is what jest-junit means by it."""
    try:
        read = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return read if read.tzinfo else read.replace(tzinfo=UTC)


def detail(message: str | None) -> str:
    """The first line alone: a trace is long, and may quote rows of data."""
    return headline((message or "").strip().partition("\n")[0], _LONGEST_DETAIL)
