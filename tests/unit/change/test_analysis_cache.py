"""What a polled change reuses of its last appraisal, and when it may not."""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from activities.changes import AnalysisCaches
from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.lineage import Impact
from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.catalog.validation.probes import Probes
from tidegate.change import service
from tidegate.change.analysis import ChangeAnalysis, earlier_if_unchanged
from tidegate.change.model import ChangeAnalysisSummary, Migration
from tidegate.config import Settings
from tidegate.core.changes import Drop
from tidegate.kinds import RunRequest
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.plan import PlanSummary

NOW = datetime(2026, 3, 1, tzinfo=UTC)
SEEN = CatalogSnapshot(
    taken_at=NOW,
    dataset=Dataset(urn="urn:li:dataset:(urn:li:dataPlatform:db,t,PROD)", table="t", platform="db"),
    schema_version=1,
    columns=(Column(name="a", type="int"), Column(name="b", type="int")),
    impact=Impact(dataset="t", columns=("a",)),
    schemas={"t": {"a": "int", "b": "int"}},
)


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """Stand-ins for one repository and the warehouse, which count how often they are read."""
    (tmp_path / "report.sql").write_text("select a from t")
    state = SimpleNamespace(head="one", outcome="passed", checkouts=0, measurements=0)

    def checkout(commit):
        state.checkouts += 1
        return nullcontext(tmp_path)

    async def measure(*_):
        state.measurements += 1
        return (ValidationCheck(name="nulls", outcome=state.outcome, detail=""),)

    async def base_branch():
        return "main"

    git = SimpleNamespace(head=lambda _: state.head, checkout=checkout)
    monkeypatch.setattr("tidegate.clients.git.analyzer.git_repository", lambda *_: git)
    forge = SimpleNamespace(base_branch=base_branch)
    monkeypatch.setattr(service, "forge_for", lambda *_: forge)
    monkeypatch.setattr(service, "_validation", measure)
    return state


async def appraise(known, seen=SEEN):
    repository = {"name": "a/b", "forge": "gitea", "url": "http://forge.invalid"}
    settings = Settings(repositories=[repository])
    return await service.analyze_change(settings, None, seen, [Drop(column="a")], Probes(), known)


async def test_code_is_studied_again_only_if_the_head_or_the_schemas_moved(outside):
    known = service.AnalysisCache()
    stored = ChangeAnalysis.model_validate_json((await appraise(known)).model_dump_json())
    later = await appraise(known, SEEN.replace(taken_at=NOW + timedelta(minutes=15)))
    assert (outside.checkouts, outside.measurements) == (1, 1)
    assert earlier_if_unchanged(stored, later) is stored

    outside.head = "two"
    await appraise(known)
    reordered = await appraise(known, SEEN.replace(schemas={"t": {"b": "int", "a": "int"}}))
    assert outside.checkouts == 3
    assert earlier_if_unchanged(stored, reordered) is reordered


async def test_the_warehouse_is_asked_until_every_check_passes(outside):
    known, outside.outcome = service.AnalysisCache(), "failed"
    failed = await appraise(known)
    outside.outcome = "passed"
    mended = await appraise(known)
    await appraise(known)
    assert outside.measurements == 2
    assert failed.assessment.blocks
    assert not earlier_if_unchanged(failed, mended).assessment.blocks


def test_nothing_is_reused_for_a_release_or_after_six_hours():
    key = RunKey(kind="change", name="t", fingerprint="f", version=1)
    new = RunRequest(key=key, dataset_urn="urn", table="t").new_run(NOW)
    outlook = ChangeAnalysisSummary(appraisal="", score=1, level="low")
    run = new.replace(
        migration=Migration(outlook=outlook, phases=("migrate",)),
        plan=PlanSummary.model_construct(
            digest="d", lineage_findings=1, open_findings=1, awaited_findings=1
        ),
    )
    approval = JudgedMessage(action="approve", message=Message(principal="p"), at=NOW)
    hours = 0
    cache = AnalysisCaches(clock=lambda: hours * 3600)
    assert cache.of(new) is not cache.of(new)
    kept = cache.of(run)
    hours += 5
    assert cache.of(run) is kept
    assert cache.of(run.replace(approval=approval)) is not kept
    kept = cache.of(run)
    hours += 7
    assert cache.of(run) is not kept
