"""Which phases need evidence, and for which revision."""

from datetime import UTC, datetime

import pytest

from tidegate.change import rules
from tidegate.change.evidence.model import EvidenceSummary, Obligation, PhaseEvidence, Readiness
from tidegate.change.model import ChangeAnalysisSummary, Migration
from tidegate.change.rules import blocked, conflict_reason
from tidegate.config.policies import EvidencePolicy
from tidegate.kinds import RunRequest
from tidegate.reports.kinds import presenter_of
from tidegate.runs.forge import PullRequest
from tidegate.runs.keys import RunKey
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange
from tidegate.runs.state import Policy


def change(phase="migrate", level="high", kind="drop", proposals=(), **policy):
    key = RunKey(kind="change", name="t", fingerprint="f", version=1)
    changes = [{"kind": kind, "column": "a"}]
    request = RunRequest(key=key, dataset_urn="urn", table="t", changes=changes)
    outlook = ChangeAnalysisSummary(appraisal="", score=1, level=level, builder="z/builder")
    return request.new_run(datetime.now(UTC)).replace(
        migration=Migration(outlook=outlook, phases=(phase,)),
        policy=Policy(evidence=EvidencePolicy(**policy)),
        proposals=proposals,
    )


def proposal(name, state=None, *, merged_head=None, **fields):
    found = {"files_to_patch": 0, "files_for_people": 0, "offer": fields.pop("offer", None)}
    latest = RepoAnalysisSummary(base="main", commit=f"base of {name}", examination="", **found)
    if state:
        pull = PullRequest(number=1, url="", state=state, head=merged_head)
        fields |= {"pull_request": pull, "head": f"ours in {name}"}
    return RepoChange(repository=name, branch="b", latest=latest, **fields)


@pytest.mark.parametrize(
    ("facts", "demanded"),
    [
        ({}, True),
        ({"phase": "contract", "level": "critical"}, True),
        ({"phase": "expand"}, False),
        ({"level": "medium"}, False),
        ({"level": "medium", "from_level": "medium"}, True),
        ({"level": "low", "kind": "redefine", "phases": ()}, True),
    ],
)
def test_policy_says_which_phases_need_evidence(facts, demanded):
    assert change(**facts).is_ready is not demanded


def test_each_obligation_is_bound_to_the_pull_request_that_holds_its_code():
    proposals = (
        proposal("a/pushed", "open", their_head="theirs"),
        proposal("b/merged", "merged", merged_head="pushed just before the merge"),
        proposal("c/idle"),
        proposal("z/builder", "open"),
    )
    heads = rules.revisions(change(proposals=proposals))
    obligation = Obligation(id="o", asset="urn", name="n", field="a")

    assert [
        rules.revision_for(obligation.replace(repositories=(each.repository,)), heads)
        for each in proposals
    ] == ["theirs", "pushed just before the merge", "ours in z/builder", "ours in z/builder"]


def test_the_base_stands_in_only_if_no_pull_request_is_coming():
    idle = proposal("c/idle")
    assert rules.revisions(change(proposals=(idle,))) == {"c/idle": "base of c/idle"}
    assert rules.revisions(change(proposals=(idle, proposal("d/due", offer="edits")))) == {}
    assert rules.revisions(change()) != rules.revisions(change("contract"))


def test_a_blocked_change_is_told_in_sentences_and_lists_no_obligations():
    lacking = Readiness(met=0, total=2, failed=0)
    coverage = EvidenceSummary(
        dossier="", basis="", readiness=lacking, schema_hash="", revisions={}
    )
    run = change().with_evidence(PhaseEvidence(coverage=coverage))
    outlook = run.migration.outlook.replace(blocks=("A check failed: one differs", "So did two."))
    run = run.replace(migration=run.migration.replace(outlook=outlook))

    assert rules.blocks_of(run) == ("A check failed: one differs.", "So did two.")
    assert "differs. So did two. For what" in blocked(run).reason
    assert presenter_of(run).evidence() == ()
    assert len(presenter_of(run.replace(published=True)).evidence()) == 1


def test_a_rival_is_named_with_the_column():
    assert "run other is already changing a." in conflict_reason("other", change().changes)
