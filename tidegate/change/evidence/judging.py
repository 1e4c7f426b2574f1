"""Which cases of a report count, and why the others do not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tidegate.change.evidence.model import (
    BINDINGS,
    Artifact,
    Binding,
    Bindings,
    Case,
    CaseRuling,
    EvidenceRequirements,
    Obligation,
    ObligationResult,
    ReportSummary,
    ResultHistory,
    Ruling,
    TestReport,
)
from tidegate.change.evidence.obligations import is_current
from tidegate.core.urns import column_name, parse_field, short_name
from tidegate.core.wording import clipped, headline, listed

MOST_REMARKS = 20
"""Of each ruling."""
_LONGEST_NAME = 300
_SHORTEST_REVISION = 7
_RUN_BINDINGS: tuple[Binding, ...] = ("schema_hash", "revision", "environment", "ci_run")


class Assets:
    """Finds obligations by any name that means only one of the affected consumers."""

    def __init__(self, obligations: Iterable[Obligation]) -> None:
        self._by_id: dict[str, list[Obligation]] = defaultdict(list)
        self._by_name: dict[str, list[Obligation]] = defaultdict(list)
        for each in obligations:
            urns = (each.asset, *each.siblings)
            for key in filter(None, (*urns, each.dbt_unique_id)):
                self._by_id[key].append(each)
            for ending in {
                e for name in (each.name, *map(short_name, urns)) for e in _endings(name)
            }:
                self._by_name[ending].append(each)

    def named(self, names: Iterable[str]) -> list[Obligation]:
        found: dict[str, Obligation] = {}
        for name in names:
            matches = self._by_id.get(name) or self._by_name.get(name.casefold(), [])
            if len({each.asset for each in matches}) == 1:
                found |= {each.id: each for each in matches}
        return list(found.values())


@dataclass
class _Hearing:
    demand: EvidenceRequirements
    artifact: Artifact
    claims: Bindings
    by: str
    at: datetime
    results: list[ObligationResult] = field(default_factory=list)
    _by_test: dict[str, dict[str, list[ObligationResult]]] = field(default_factory=dict)

    def keep(self, result: ObligationResult) -> None:
        self.results.append(result)
        self._by_test.setdefault(result.test, {}).setdefault(result.obligation, []).append(result)

    def rule_on(self, case: Case, assets: Assets) -> Iterator[CaseRuling]:
        if case.outcome in ("skipped", "flaky"):
            yield _remark(case, "skipped" if case.outcome == "skipped" else "flaky", case.detail)
            return
        bindings = self.claims | case.bindings
        of_asset = assets.named(bindings.get("asset", ()))
        subjects = [each for each in of_asset if covers(bindings.get("field", ()), each)]
        if case.outcome == "failed":
            subjects += [each for each in self._once_covered(case) if each not in subjects]
        if not subjects:
            yield _without_subject(case, bindings, of_asset)
        for obligation in subjects:
            yield self._weigh(case, bindings, obligation).replace(obligation=obligation.id)

    def _once_covered(self, case: Case) -> list[Obligation]:
        """A test that dies early records no properties, and must still undo its own pass."""
        if (
            not (history := self._by_test.get(case.name))
            or {"asset", "field"} <= case.bindings.keys()
        ):
            return []
        return [
            each
            for each in self.demand.obligations
            if any(is_current(result, self.demand) for result in history.get(each.id, ()))
        ]

    def _weigh(self, case: Case, bindings: Bindings, obligation: Obligation) -> CaseRuling:
        if differing := differences(bindings, obligation, self.demand):
            return _remark(case, "refused", " ".join(differing.values()), tuple(differing))
        history = self._by_test.get(case.name, {}).get(obligation.id, [])
        current = [each for each in history if is_current(each, self.demand)]
        missing = [each for each in BINDINGS if each not in bindings]
        if missing and not (case.outcome == "failed" and current):
            return _unbound(case, missing)
        result = self._result(case, bindings, obligation)
        if objection := _repeat(case, result, history, current) or _stale(case, result, current):
            return objection
        self.keep(result)
        overruled = [key for key, values in self.claims.items() if bindings[key] != values]
        notes = (
            case.detail,
            f"Claimed by {self.by}: {listed(result.claimed)}." if result.claimed else "",
            f"The report's own {listed(overruled)} stood against the flag." if overruled else "",
        )
        return _remark(
            case, "accepted" if result.passed else "failed", " ".join(filter(None, notes))
        )

    def _result(self, case: Case, bindings: Bindings, obligation: Obligation) -> ObligationResult:
        return ObligationResult(
            obligation=obligation.id,
            test=case.name,
            passed=case.outcome == "passed",
            detail=case.detail,
            schema_hash=self.demand.schema_hash,
            revision=self.demand.revisions[obligation.id],
            environment=bindings.get("environment", ("",))[0],
            ci_run=bindings.get("ci_run", ("",))[0],
            claimed=tuple(e for e in BINDINGS if e in self.claims and e not in case.bindings),
            artifact=self.artifact,
            ran_at=case.ran_at,
            submitted_by=self.by,
            submitted_at=self.at,
        )


def judge(
    ledger: ResultHistory,
    demand: EvidenceRequirements,
    report: TestReport,
    *,
    claims: Bindings,
    by: str,
    at: datetime,
) -> tuple[ResultHistory, ReportSummary]:
    """`claims` fill the bindings that a case lacks, on the word of `by`."""
    stated = {key: kept for key, values in claims.items() if (kept := _stripped(values))}
    hearing = _Hearing(demand, report.artifact, stated, by, at)
    for result in ledger.results:
        hearing.keep(result)
    assets = Assets(demand.obligations)
    remarks: dict[Ruling, list[CaseRuling]] = defaultdict(list)
    # Failures first, so that a test which a file lists twice counts as its worse self.
    cases = _with_unloaded_tests(report.cases, ledger, demand)
    for case in sorted(cases, key=lambda each: each.outcome != "failed"):
        for remark in hearing.rule_on(case, assets):
            remarks[remark.ruling].append(remark)
    receipt = ReportSummary(
        artifact=report.artifact,
        counts={ruling: len(made) for ruling, made in remarks.items()},
        remarks=tuple(each for made in remarks.values() for each in made[:MOST_REMARKS]),
    )
    return ledger.replace(results=tuple(hearing.results)), receipt


def covers(fields: Iterable[str], obligation: Obligation) -> bool:
    """By the column's old name or its new one, alone or in a list with commas."""
    given = {
        (urn.column if (urn := parse_field(part)) else column_name(part.strip())).casefold()
        for field in fields
        for part in (field, *field.split(","))
    }
    return any(
        name.casefold() in given for name in (obligation.field, obligation.new_field) if name
    )


def differences(
    bindings: Bindings, obligation: Obligation, demand: EvidenceRequirements
) -> dict[Binding, str]:
    """A sentence for each binding that is given, and is not the one demanded."""
    revision = demand.revisions.get(obligation.id)
    wanted: dict[Binding, Sequence[str]] = {
        "schema_hash": (demand.schema_hash,),
        "revision": (revision,) if revision else (),
        "environment": demand.environments,
        "ci_run": (demand.ci_run,) if demand.ci_run else (),
    }
    found: dict[Binding, str] = {}
    for binding in _RUN_BINDINGS:
        given = bindings.get(binding, ())
        if binding == "revision" and not revision:
            found[binding] = "There is no revision to test yet."
        elif len(given) > 1:
            found[binding] = f"Its {binding} has several values: {quoted(given)}."
        elif given and wanted[binding] and not _among(binding, given[0], wanted[binding]):
            expected = " or ".join(map(repr, wanted[binding]))
            found[binding] = f"Its {binding} is {quoted(given)}, not {expected}."
    return found


def quoted(values: Sequence[str]) -> str:
    return clipped(", ".join(map(repr, values)), 200)


def _with_unloaded_tests(
    cases: Sequence[Case], ledger: ResultHistory, demand: EvidenceRequirements
) -> Iterator[Case]:
    """A module or class that fails to load is one case, which stands for all of its tests."""
    counted = {each.test for each in ledger.results if is_current(each, demand)}
    within: dict[str, list[str]] = defaultdict(list)
    for test in sorted(counted.difference(each.name for each in cases)):
        if "::" in test:
            owner = test.partition("::")[0]
            for name in (owner, owner.rpartition(".")[0]):
                within[name].append(test)
    for case in cases:
        tests = within.get(case.name) if case.outcome == "failed" else None
        yield from (case.replace(name=test) for test in tests) if tests else (case,)


def _repeat(
    case: Case,
    new: ObligationResult,
    history: Sequence[ObligationResult],
    current: Sequence[ObligationResult],
) -> CaseRuling | None:
    for old in history:
        if old.artifact.sha256 != new.artifact.sha256:
            continue
        if old.revision != new.revision:
            reason = f"This file was already given for revision {old.revision!r}."
            return _remark(case, "refused", reason, ("revision",))
        if old.schema_hash != new.schema_hash:
            reason = f"This file was already given for schema_hash {old.schema_hash!r}."
            return _remark(case, "refused", reason, ("schema_hash",))
        return _remark(case, "duplicate", "This test was already counted from this file.")
    # A failure is no repeat once a pass has followed it, or a second one could never undo that.
    rivals = current if new.passed else current[-1:]
    if any((e.ci_run, e.passed, e.ran_at) == (new.ci_run, new.passed, new.ran_at) for e in rivals):
        return _remark(case, "duplicate", "This test was already counted from this CI run.")
    return None


def _stale(
    case: Case, new: ObligationResult, current: Sequence[ObligationResult]
) -> CaseRuling | None:
    """Only a later run of a test can answer its failure."""
    for failure in (each for each in current if new.passed and not each.passed):
        if new.ran_at and failure.ran_at and new.ran_at != failure.ran_at:
            later = new.ran_at > failure.ran_at
        else:
            before = current[: current.index(failure) + 1]
            later = all(each.ci_run != new.ci_run for each in before)
        if not later:
            reason = f"It did not run after its failure in {failure.artifact.name}. Run it again."
            return _remark(case, "refused", reason, ("ci_run",))
    return None


def _without_subject(case: Case, bindings: Bindings, of_asset: Sequence[Obligation]) -> CaseRuling:
    if of_asset and "field" not in bindings:
        return _unbound(case, [each for each in BINDINGS if each not in bindings])
    if of_asset:
        wanted = quoted([each.field for each in of_asset])
        reason = f"Its field is {quoted(bindings['field'])}, not {wanted}."
        return _remark(case, "refused", reason, ("field",))
    reason = "It names no asset."
    if "asset" in bindings:
        reason = (
            f"Its asset, {quoted(bindings['asset'])}, does not single out an affected consumer."
        )
    return _remark(case, "unmapped", reason, ("asset",))


def _unbound(case: Case, missing: Sequence[Binding]) -> CaseRuling:
    return _remark(case, "refused", f"It does not give its {listed(missing)}.", tuple(missing))


def _remark(
    case: Case, ruling: Ruling, reason: str, bindings: tuple[Binding, ...] = ()
) -> CaseRuling:
    if case.outcome == "failed" and ruling in ("refused", "unmapped"):
        reason += " The test failed."
    test = headline(case.name, _LONGEST_NAME)
    return CaseRuling(test=test, ruling=ruling, reason=reason, bindings=bindings)


def _stripped(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, values)))


def _among(binding: Binding, given: str, wanted: Sequence[str]) -> bool:
    if binding == "revision" and len(given) >= _SHORTEST_REVISION:
        return wanted[0].lower().startswith(given.lower())
    return given.casefold() in (each.casefold() for each in wanted)


def _endings(name: str) -> Iterator[str]:
    parts = name.casefold().split(".")
    return (".".join(parts[start:]) for start in range(len(parts)))
