"""What happens in more than one story."""

import shlex
from collections.abc import Mapping

from devstack.demo.stage import REPOSITORY, Json, Stage, expect
from devstack.demo.warehouse import Rows, differences
from devstack.gitea import PERSON
from devstack.projects.pushing import BRANCH
from tidegate.core.wording import count, listed


def approve(stage: Stage, run: Json) -> None:
    stage.tidegate("approve", run["run_id"], "--plan", run["plan_digest"][:12], "--as", PERSON)


def show_edits(stage: Stage, pull_request: Json) -> None:
    """New files are only named."""
    path = f"/repos/{REPOSITORY}/pulls/{pull_request['number']}.diff"
    for file in f"\n{stage.stack.person.call('GET', path).text}".split("\ndiff --git ")[1:]:
        header, _, hunks = file.partition("\n@@")
        name = header.partition("\n")[0].rpartition(" b/")[2]
        if whole := next((w for w in ("new", "deleted") if f"\n{w} file mode" in header), None):
            stage.narrator.tell(f"{name} ({whole})", "bold")
            continue
        stage.narrator.tell(name, "bold")
        for line in hunks.splitlines():
            if style := {"-": "red", "+": "green"}.get(line[:1]):
                stage.narrator.tell(f"  {line[0]} {line[1:].strip()}", style)


def merge(stage: Stage, pull_request: Json) -> str:
    """Returns the commit that it landed as."""
    number = pull_request["number"]
    commit = stage.stack.person.merge(REPOSITORY, number)
    stage.narrator.tell(
        f"{PERSON} merged {REPOSITORY}#{number} as {commit[:10]}. tidegate never merges."
    )
    return commit


def build(
    stage: Stage, revision: str = BRANCH, *options: str, bindings: Mapping[str, str] | None = None
) -> None:
    stage.pull(revision)
    command = shlex.join(["dbt", "build", *options])
    stage.narrator.tell(f"$ git checkout {revision[:10]} && {command}", "cyan")
    built = stage.shop.build(*options, bindings=bindings)
    expect(not built.failed, f"`{command}` fails at {revision}. {built.complaint}")
    stage.narrator.tell(f"Models and tests that passed: {len(built.passed)}.", "green")


def expect_same_rows(stage: Stage, before: dict[str, Rows], after: dict[str, Rows]) -> None:
    changed = differences(before, after)
    expect(not changed, f"the columns or rows of {listed(changed)} differ from before.")
    rows = count(sum(result.rows.total() for result in after.values()), "row")
    stage.narrator.tell(
        f"All {rows} of {len(after)} models and reports are identical to before.", "green"
    )


def await_completion(stage: Stage, run: Json) -> Json:
    return stage.await_run(run["run_id"], lambda run: run["state"] == "completed")


def verify_record(stage: Stage, run: Json) -> None:
    document = stage.aspect(run["document_urn"], "documentInfo")
    expect(document, "DataHub has no document about the run.")
    stage.narrator.tell(f"Document: {document['title']}")
    audit = stage.tidegate("audit", "verify", run["run_id"])
    expect(audit["valid"], "the audit chain does not verify.")
    stage.narrator.tell("The audit chain is intact.", "green")
