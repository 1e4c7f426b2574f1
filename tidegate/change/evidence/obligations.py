"""Works out what a change must prove, how far it has, and which tests would prove the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tidegate.catalog.assets import by_asset
from tidegate.catalog.impact.model import Assessment
from tidegate.catalog.model import Column
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.change.evidence.model import (
    EvidenceRequirements,
    Obligation,
    ObligationResult,
    ObligationStatus,
    Readiness,
    ResultHistory,
)
from tidegate.core.changes import Change, Rename
from tidegate.core.value import digest_of

_DBT_NODE = re.compile(r"(?:model|snapshot|seed)\.(\w+)\.(\w+)(?:\.v(\w+))?", re.ASCII)
_PYTEST = """\
import os


def test_{name}(record_property):
    record_property("tidegate.asset", {asset})
    record_property("tidegate.field", {field})
    for binding in ("schema_hash", "revision", "environment", "ci_run"):
        value = os.environ.get(f"TIDEGATE_{{binding.upper()}}", "")
        record_property(f"tidegate.{{binding}}", value)

    # Run the consumer against the changed table, and assert on what it returns.
    raise NotImplementedError("this test is not written yet")
"""
_DBT_TEST = """\
{{{{ config(meta={{'tidegate.asset': {asset}, 'tidegate.field': {field}}}) }}}}

-- Select the rows of {relation} that would be wrong if the change broke it.
select 'this test is not written yet' as problem
"""


class ProposedTest(NamedTuple):
    """A test that would meet an obligation. It fails until somebody writes its check."""

    path: str
    text: str


def obligations_of(
    assessment: Assessment, seen: CatalogSnapshot, changes: Sequence[Change]
) -> tuple[Obligation, ...]:
    """Make an obligation for each changing column and each consumer not proved unaffected."""
    affected = {each.urn: each for each in assessment.consumers if each.verdict != "unaffected"}
    tables = by_asset((e for e in seen.impact.consumers if e.urn in affected), seen.dataset.urns)
    new_names = {each.column: each.new_name for each in changes if isinstance(each, Rename)}
    obligations: list[Obligation] = []
    for asset, siblings in tables.items():
        verdict = affected[siblings[0].urn]
        urns = {urn for each in siblings for urn in (each.urn, *each.siblings)}
        obligations += (
            Obligation(
                id=digest_of((asset, column))[:12],
                asset=asset,
                name=siblings[0].name,
                field=column,
                new_field=new_names.get(column),
                siblings=tuple(sorted(urns - {asset})),
                dbt_unique_id=next(filter(None, (each.dbt_unique_id for each in siblings)), None),
                repositories=tuple(sorted({place.partition(":")[0] for place in verdict.places})),
                owners=tuple(sorted({owner for each in siblings for owner in each.owners})),
                why=verdict.why,
            )
            for column in sorted({each.column for each in changes})
        )
    return tuple(obligations)


def schema_hash(columns: Iterable[Column]) -> str:
    """Hash the columns' names and types alone, so that a new description voids no evidence."""
    return digest_of(sorted((each.name, each.type) for each in columns))[:16]


def obligation_statuses(
    history: ResultHistory, required: EvidenceRequirements
) -> tuple[ObligationStatus, ...]:
    """Work out each obligation's status from the results so far."""
    results: dict[str, list[ObligationResult]] = defaultdict(list)
    for result in history.results:
        results[result.obligation].append(result)
    return tuple(_status_of(each, results[each.id], required) for each in required.obligations)


def readiness(statuses: Sequence[ObligationStatus]) -> Readiness:
    """Count the obligations that are met, and those that failed."""
    counts = Counter(each.status for each in statuses)
    attested = sum(each.is_attested for each in statuses)
    return Readiness(
        met=counts["met"], total=len(statuses), failed=counts["failed"], attested=attested
    )


def is_current(result: ObligationResult, required: EvidenceRequirements) -> bool:
    """Whether a result is for the revision and the schema that are required now."""
    revision = required.revisions.get(result.obligation)
    return (result.revision, result.schema_hash) == (revision, required.schema_hash)


def proposed_test(obligation: Obligation) -> ProposedTest:
    """Draft a dbt test for a consumer that dbt knows, and a pytest for any other."""
    words = re.findall("[a-z0-9]+", f"{obligation.name[-40:]} {obligation.field[:40]}".lower())
    name = "_".join((*words, obligation.id[:6]))
    if node := obligation.dbt_unique_id:
        text = _DBT_TEST.format(
            asset=_jinja_string(node), field=_jinja_string(obligation.field), relation=_ref(node)
        )
        return ProposedTest(f"tests/evidence_{name}.sql", text)
    text = _PYTEST.format(name=name, asset=ascii(obligation.asset), field=ascii(obligation.field))
    return ProposedTest(f"tests/test_{name}.py", text)


def _status_of(
    obligation: Obligation, results: Sequence[ObligationResult], required: EvidenceRequirements
) -> ObligationStatus:
    """Met when the latest result of every test is a pass: one test cannot excuse another."""
    current = (each for each in results if is_current(each, required))
    latest = list({(each.test, each.is_attestation): each for each in current}.values())
    if failure := next((each for each in latest if not each.passed), None):
        return ObligationStatus(obligation=obligation, status="failed", result=failure)
    if latest:
        return ObligationStatus(obligation=obligation, status="met", result=latest[-1])
    if passed := next((each for each in reversed(results) if each.passed), None):
        return ObligationStatus(obligation=obligation, status="voided", result=passed)
    return ObligationStatus(obligation=obligation, status="missing")


def _ref(node: str) -> str:
    if not (found := _DBT_NODE.fullmatch(node)):
        return "the consumer's query"
    version = f", v='{found[3]}'" if found[3] else ""
    return f"{{{{ ref('{found[1]}', '{found[2]}'{version}) }}}}"


def _jinja_string(text: str) -> str:
    """dbt looks for blocks before Jinja reads strings, so no brace may stand in one."""
    return ascii(text).replace("{", r"\x7b").replace("}", r"\x7d")
