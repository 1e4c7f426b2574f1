"""What DataHub remembers of a change, long after its run is forgotten."""

from devstack.demo.stage import Json, Stage, expect
from devstack.demo.subject import DATASET, NEW, TABLE, TERM, TERM_NAME, dataset_urn
from tidegate.catalog.precedents import Precedent
from tidegate.reports.precedents import headline, points

_SIMILAR_TABLE, _SIMILAR_COLUMN = "shop.analytics.customer_value", "revenue"
_LABELS = "editableSchemaMetadata"


def play(stage: Stage, run_id: str) -> None:
    with stage.narrator.step("Months later: the run is forgotten, and somebody asks why"):
        _ask_why(stage, run_id)
    with stage.narrator.step("A fact changes, and the decision goes stale"):
        _remove_the_term(stage, run_id)
    with stage.narrator.step("A similar change, to another table, finds the precedent"):
        _propose_the_like(stage, run_id)


def _ask_why(stage: Stage, run_id: str) -> None:
    tell = stage.narrator.tell
    stage.forget_runs()
    tell("The demo stops Temporal and the worker, and deletes Temporal's data and the store.")
    decisions = stage.tidegate_afresh("why", TABLE)["decisions"]
    verdicts = [each["verdict"] for each in decisions]
    expect(verdicts == ["completed", "blocked"], f"`why` knows of {verdicts}.")
    expect(not _of_run(decisions, run_id)["stale"], "the decision is stale too early.")
    expect(not stage.data_folder.exists(), "`why` opened a store.")
    for decision in decisions:
        tell(f"{decision['title']}: {decision['verdict']}", "bold")
        tell(f"  {decision['rationale']}")
        for check in decision["evidence"]:
            if check["detail"] not in decision["rationale"]:
                tell(f"  {check['name']}: {check['detail']}")
    tell("A second process read that from DataHub alone.", "green")


def _remove_the_term(stage: Stage, run_id: str) -> None:
    tell = stage.narrator.tell
    expect(_review(stage, run_id)["outcome"] == "holds", "the decision is stale too early.")
    tell("The decision still holds.")
    labels = stage.aspect(DATASET, _LABELS)
    for field in labels["editableSchemaFieldInfo"]:
        if field["fieldPath"] == NEW:
            del field["glossaryTerms"]
    stage.edit_in_datahub(DATASET, _LABELS, labels)
    tell(f"Scripted step: the demo removes the glossary term {TERM_NAME} from {NEW}.")
    review = _review(stage, run_id)
    reasons = " ".join(review["reasons"])
    expect(review["outcome"] == "marked", f"the review's outcome is {review['outcome']}.")
    expect(TERM_NAME in reasons, f"the review does not name the term. {reasons}")
    tell(f"Marked stale: {reasons}", "yellow")
    tell("A running worker makes the same review on a schedule.")


def _propose_the_like(stage: Stage, run_id: str) -> None:
    tell = stage.narrator.tell
    field = {"fieldPath": _SIMILAR_COLUMN, "glossaryTerms": TERM}
    labels = {"editableSchemaFieldInfo": [field]}
    stage.edit_in_datahub(dataset_urn(_SIMILAR_TABLE), _LABELS, labels)
    tell(f"Scripted step: the demo puts the term {TERM_NAME} on {_SIMILAR_COLUMN} there.")
    rename = f"{_SIMILAR_COLUMN}:net_{_SIMILAR_COLUMN}"
    preview = stage.tidegate("change", _SIMILAR_TABLE, "--rename", rename, "--dry-run")
    precedent = Precedent.model_validate(_of_run(preview["precedents"], run_id))
    expect(precedent.stale, "the precedent is not cited as stale.")
    differs = any(fact.outcome == "changed" for fact in precedent.facts)
    expect(differs, "the precedent is cited with no difference.")
    tell(f"Precedent: {headline(precedent)}", "green")
    for word, text in points(precedent):
        tell(f"  {word}: {text}")


def _review(stage: Stage, run_id: str) -> Json:
    return _of_run(stage.tidegate("review", TABLE)["decisions"], run_id)


def _of_run(entries: list[Json], run_id: str) -> Json:
    found = [each for each in entries if each["run_id"] == run_id]
    expect(found, f"the answer says nothing of {run_id}.")
    return found[0]
