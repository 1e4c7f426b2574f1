"""The shop's CI, and what tidegate makes of its reports."""

import shutil
from pathlib import Path
from uuid import uuid4

from devstack.demo import scenes
from devstack.demo.stage import REPOSITORY, Json, Stage, expect
from devstack.demo.subject import OLD

_CONSUMERS = 4
_ONE_CONSUMER = "ledger_export"


def build(stage: Stage, revision: str, *options: str, schema_hash: str | None = None) -> list[str]:
    """Builds and tests that revision. Returns the report's files, from the shop's folder."""
    ci_run = uuid4().hex[:6]
    bindings = {"revision": revision, "field": OLD, "environment": "local", "ci_run": ci_run}
    if schema_hash:
        bindings["schema_hash"] = schema_hash
    scenes.build(stage, revision, *options, bindings=bindings)
    kept = Path("logs", ci_run)
    (stage.shop.folder / kept).mkdir()
    files = [kept / name for name in ("run_results.json", "manifest.json")]
    for file in files:
        shutil.copyfile(stage.shop.folder / "target" / file.name, stage.shop.folder / file)
    return [file.as_posix() for file in files]


def fall_short(stage: Stage, run: Json, earlier_report: list[str]) -> None:
    """Neither an approval, a partial test run nor a full one of another revision is enough."""
    tell = stage.narrator.tell
    expect(run["approval"], "the plan is not approved.")
    _expect_coverage(stage, run["readiness"], 0, "The plan is approved, but that proves nothing.")

    revision, schema_hash = _demanded(run)
    report = build(stage, revision, "--select", _ONE_CONSUMER, schema_hash=schema_hash)
    answer = stage.tidegate("evidence", run["run_id"], *report)
    _expect_coverage(stage, answer["readiness"], 1, f"Only {_ONE_CONSUMER} was built.")

    tell("The last phase's build passed for every consumer, so somebody hands that in.")
    claim = ("--schema-hash", schema_hash)
    answer = stage.tidegate("evidence", run["run_id"], *earlier_report, *claim)
    remarks = [remark for receipt in answer["receipts"] for remark in receipt["remarks"]]
    refused = [remark for remark in remarks if remark["ruling"] == "refused"]
    expect(refused, "evidence from another revision was not refused.")
    for remark in refused:
        expect(remark["bindings"] == ["revision"], f"the refusal says: {remark['reason']}")
    tell(f"Refused: {refused[0]['reason']}", "red")
    _expect_coverage(stage, answer["readiness"], 1, "It tested another revision.")
    _expect_commit_status(stage, revision, "pending")


def prove(stage: Stage, run: Json) -> None:
    revision, schema_hash = _demanded(run)
    report = build(stage, revision, schema_hash=schema_hash)
    answer = stage.tidegate("evidence", run["run_id"], *report)
    _expect_coverage(stage, answer["readiness"], _CONSUMERS, "Each passed at this revision.")
    _expect_commit_status(stage, revision, "success")


def _demanded(run: Json) -> tuple[str, str]:
    return run["bindings"]["revisions"][REPOSITORY], run["bindings"]["schema_hash"]


def _expect_coverage(stage: Stage, readiness: Json, met: int, why: str) -> None:
    coverage = f"{readiness['met']} of {readiness['total']}"
    expect(coverage == f"{met} of {_CONSUMERS}", f"the coverage is {coverage}.")
    stage.narrator.tell(f"Coverage: {coverage}. {why}", "green" if readiness["ready"] else "yellow")


def _expect_commit_status(stage: Stage, revision: str, state: str) -> None:
    def shown() -> bool:
        path = f"/repos/{REPOSITORY}/commits/{revision}/status"
        return bool(stage.stack.person.call("GET", path).json()["state"] == state)

    stage.await_that(shown, f"the commit status in Gitea is not {state}.")
    stage.narrator.tell(f"The pull request's commit status in Gitea is {state}.")
