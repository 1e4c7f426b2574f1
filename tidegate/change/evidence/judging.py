"""Matches a report's cases with obligations, and rules which count and why others do not."""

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
from tidegate.core.table_name import name_endings
from tidegate.core.urns import column_name, parse_field, short_name
from tidegate.core.wording import clipped, headline, listed

MOST_RULINGS = 20
"""Of each ruling."""
_LONGEST_NAME = 300
_SHORTEST_REVISION = 7


class ObligationIndex:
    """Finds obligations by any name that means only one of the affected consumers."""

    def __init__(self, obligations: Iterable[Obligation]) -> None:
        self._by_id: dict[str, list[Obligation]] = defaultdict(list)
        self._by_name: dict[str, list[Obligation]] = defaultdict(list)
        for each in obligations:
            urns = (each.asset, *each.siblings)
            for key in filter(None, (*urns, each.dbt_unique_id)):
                self._by_id[key].append(each)
            names = (each.name, *map(short_name, urns))
            for ending in {ending for name in names for ending in name_endings(name.casefold())}:
                self._by_name[ending].append(each)

    def named(self, names: Iterable[str]) -> list[Obligation]:
        found: dict[str, Obligation] = {}
        for name in names:
            matches = self._by_id.get(name) or self._by_name.get(name.casefold(), [])
            if len({each.asset for each in matches}) == 1:
                found |= {each.id: each for each in matches}
        return list(found.values())


@dataclass
class _ReportJudge:
    """Rules on the cases of one report, in the light of the results so far."""

    required: EvidenceRequirements
    artifact: Artifact
    claims: Bindings
    by: str
    at: datetime
    by_requester: bool
    results: list[ObligationResult] = field(default_factory=list)
    _by_test: dict[str, dict[str, list[ObligationResult]]] = field(default_factory=dict)

    def keep(self, result: ObligationResult) -> None:
        self.results.append(result)
        self._by_test.setdefault(result.test, {}).setdefault(result.obligation, []).append(result)

    def rule_on(self, case: Case, assets: ObligationIndex) -> Iterator[CaseRuling]:
        if case.outcome in ("skipped", "flaky"):
            yield _ruling(case, "skipped" if case.outcome == "skipped" else "flaky", case.detail)
            return
        bindings = self.claims | case.bindings
        of_asset = assets.named(bindings.get("asset", ()))
        subjects = [each for each in of_asset if _covers(bindings.get("field", ()), each)]
        if case.outcome == "failed":
            subjects += [each for each in self._once_covered(case) if each not in subjects]
        if not subjects:
            yield _without_subject(case, bindings, of_asset)
        for obligation in subjects:
            yield self._rule_for(case, bindings, obligation).replace(obligation=obligation.id)

    def _once_covered(self, case: Case) -> list[Obligation]:
        """A test that dies early records no properties, and must still undo its own pass."""
        history = self._by_test.get(case.name)
        if not history or {"asset", "field"} <= case.bindings.keys():
            return []
        return [
            each
            for each in self.required.obligations
            if any(is_current(result, self.required) for result in history.get(each.id, ()))
        ]

    def _rule_for(self, case: Case, bindings: Bindings, obligation: Obligation) -> CaseRuling:
        if self.by_requester and obligation.is_attestable and case.outcome == "passed":
            reason = (
                f"No report from the requester counts for {obligation.name}. "
                "Ask its owner for `tidegate attest`."
            )
            return _ruling(case, "refused", reason, ("asset",))
        if differing := _differences(bindings, obligation, self.required):
            return _ruling(case, "refused", " ".join(differing.values()), tuple(differing))
        history = self._by_test.get(case.name, {}).get(obligation.id, [])
        current = [each for each in history if is_current(each, self.required)]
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
        return _ruling(
            case, "accepted" if result.passed else "failed", " ".join(filter(None, notes))
        )

    def _result(self, case: Case, bindings: Bindings, obligation: Obligation) -> ObligationResult:
        return ObligationResult(
            obligation=obligation.id,
            test=case.name,
            passed=case.outcome == "passed",
            detail=case.detail,
            schema_hash=self.required.schema_hash,
            revision=self.required.revisions[obligation.id],
            environment=bindings.get("environment", ("",))[0],
            ci_run=bindings.get("ci_run", ("",))[0],
            claimed=tuple(e for e in BINDINGS if e in self.claims and e not in case.bindings),
            artifact=self.artifact,
            ran_at=case.ran_at,
            submitted_by=self.by,
            submitted_at=self.at,
        )


def judge_report(
    history: ResultHistory,
    required: EvidenceRequirements,
    report: TestReport,
    *,
    claims: Bindings,
    by: str,
    at: datetime,
    by_requester: bool = False,
) -> tuple[ResultHistory, ReportSummary]:
    """Add a report's results to the history. `claims` fill missing bindings, on `by`'s word."""
    stripped = {key: tuple(filter(None, map(str.strip, values))) for key, values in claims.items()}
    stated = {key: values for key, values in stripped.items() if values}
    judge = _ReportJudge(required, report.artifact, stated, by, at, by_requester)
    for result in history.results:
        judge.keep(result)
    assets = ObligationIndex(required.obligations)
    rulings: dict[Ruling, list[CaseRuling]] = defaultdict(list)
    # Failures first, so that a test which a file lists twice counts as its worse self.
    cases = _with_unloaded_tests(report.cases, history, required)
    for case in sorted(cases, key=lambda each: each.outcome != "failed"):
        for ruled in judge.rule_on(case, assets):
            rulings[ruled.ruling].append(ruled)
    summary = ReportSummary(
        artifact=report.artifact,
        counts={ruling: len(made) for ruling, made in rulings.items()},
        remarks=tuple(each for made in rulings.values() for each in made[:MOST_RULINGS]),
    )
    return history.replace(results=tuple(judge.results)), summary


def is_revision(given: str, revision: str) -> bool:
    """Whether the text is the revision, or enough of its start."""
    is_enough = len(given) >= min(_SHORTEST_REVISION, len(revision))
    return is_enough and revision.lower().startswith(given.lower())


def _covers(fields: Iterable[str], obligation: Obligation) -> bool:
    """Whether the fields name the obligation's column, old or new, alone or in a list."""
    given = {
        (urn.column if (urn := parse_field(part)) else column_name(part.strip())).casefold()
        for field in fields
        for part in (field, *field.split(","))
    }
    return any(
        name.casefold() in given for name in (obligation.field, obligation.new_field) if name
    )


def _differences(
    bindings: Bindings, obligation: Obligation, required: EvidenceRequirements
) -> dict[Binding, str]:
    """A sentence for each binding that is given, and is not the one demanded."""
    revision = required.revisions.get(obligation.id)
    found: dict[Binding, str] = {}
    for binding, wanted in required.bindings_at(revision).items():
        given = bindings.get(binding, ())
        if binding == "revision" and not revision:
            found[binding] = "There is no revision to test yet."
        elif len(given) > 1:
            found[binding] = f"Its {binding} has several values: {_quoted(given)}."
        elif given and wanted and not _among(binding, given[0], wanted):
            expected = " or ".join(map(repr, wanted))
            found[binding] = f"Its {binding} is {_quoted(given)}, not {expected}."
    return found


def _quoted(values: Sequence[str]) -> str:
    return clipped(", ".join(map(repr, values)), 200)


def _with_unloaded_tests(
    cases: Sequence[Case], history: ResultHistory, required: EvidenceRequirements
) -> Iterator[Case]:
    """A module or class that fails to load is one case, which stands for all of its tests."""
    counted = {each.test for each in history.results if is_current(each, required)}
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
            return _ruling(case, "refused", reason, ("revision",))
        if old.schema_hash != new.schema_hash:
            reason = f"This file was already given for schema_hash {old.schema_hash!r}."
            return _ruling(case, "refused", reason, ("schema_hash",))
        return _ruling(case, "duplicate", "This test was already counted from this file.")
    # A failure is no repeat once a pass has followed it, or a second one could never undo that.
    rivals = current if new.passed else current[-1:]
    if any((e.ci_run, e.passed, e.ran_at) == (new.ci_run, new.passed, new.ran_at) for e in rivals):
        return _ruling(case, "duplicate", "This test was already counted from this CI run.")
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
            return _ruling(case, "refused", reason, ("ci_run",))
    return None


def _without_subject(case: Case, bindings: Bindings, of_asset: Sequence[Obligation]) -> CaseRuling:
    if of_asset and "field" not in bindings:
        return _unbound(case, [each for each in BINDINGS if each not in bindings])
    if of_asset:
        wanted = _quoted([each.field for each in of_asset])
        reason = f"Its field is {_quoted(bindings['field'])}, not {wanted}."
        return _ruling(case, "refused", reason, ("field",))
    reason = "It names no asset."
    if "asset" in bindings:
        reason = (
            f"Its asset, {_quoted(bindings['asset'])}, does not single out an affected consumer."
        )
    return _ruling(case, "unmapped", reason, ("asset",))


def _unbound(case: Case, missing: Sequence[Binding]) -> CaseRuling:
    return _ruling(case, "refused", f"It does not give its {listed(missing)}.", tuple(missing))


def _ruling(
    case: Case, ruling: Ruling, reason: str, bindings: tuple[Binding, ...] = ()
) -> CaseRuling:
    if case.outcome == "failed" and ruling in ("refused", "unmapped"):
        reason += " The test failed."
    test = headline(case.name, _LONGEST_NAME)
    return CaseRuling(test=test, ruling=ruling, reason=reason, bindings=bindings)


def _among(binding: Binding, given: str, wanted: Sequence[str]) -> bool:
    if binding == "revision":
        return is_revision(given, wanted[0])
    return given.casefold() in (each.casefold() for each in wanted)
