"""What the model is shown: names, numbers and tidegate's own words, never anybody's prose.

Descriptions, labels, comments, and the sentences that quote them, have no field here.
"""

import re

from tidegate.model.assessments import Assessment, Level
from tidegate.model.base import Value
from tidegate.model.changes import Change, Rename, Retype
from tidegate.model.runs import Run, State
from tidegate.model.urns import entity_type, platform_of, short_name

MOST_CONSUMERS = 20
WITHHELD = "(name withheld)"
_IDENTIFIER = re.compile(r"[\w$.-]{1,128}")
_TYPE = re.compile(r"\w{1,32}(\(\d{1,9}(, ?\d{1,9})?\))?")


class ChangeFact(Value):
    kind: str
    column: str
    becomes: str | None = None


class ConsumerFact(Value):
    name: str
    type: str
    platform: str | None
    verdict: str | None = None


class RiskFact(Value):
    score: int
    out_of: int = 100
    level: Level
    points_by_signal: dict[str, int]


class CheckFact(Value):
    outcome: str
    figures: dict[str, float]


class Facts(Value):
    table: str
    changes: tuple[ChangeFact, ...]
    consumers: tuple[ConsumerFact, ...] = ()


class DecisionFacts(Facts):
    kind: str
    outcome: State
    approved: bool
    affected_consumers: int | None
    lineage_complete: bool | None
    risk: RiskFact | None
    validation: tuple[CheckFact, ...]
    has_failing_assertion: bool


def of_decision(run: Run, assessment: Assessment | None) -> DecisionFacts:
    consumers = assessment.consumers if assessment else ()
    affected = [each for each in consumers if each.verdict != "unaffected"]
    planned = run.plan.consumers if run.plan else None
    return DecisionFacts(
        kind=run.key.kind,
        table=_name(run.dataset.table),
        changes=tuple(map(_change, run.changes)),
        outcome=run.ending.state if run.ending else run.state,
        approved=bool(run.all_approvals),
        affected_consumers=len(affected) if assessment else planned,
        consumers=tuple(_consumer(each.urn, each.verdict) for each in affected[:MOST_CONSUMERS]),
        lineage_complete=run.plan.lineage_complete if run.plan else None,
        risk=_risk(assessment) if assessment else None,
        validation=tuple(
            CheckFact(outcome=each.outcome, figures=each.figures)
            for each in (assessment.validation if assessment else ())
        ),
        has_failing_assertion=any(
            "(urn:li:assertion:" in block for block in (assessment.blocks if assessment else ())
        ),
    )


def of_gap(run: Run, consumer: str) -> Facts:
    return Facts(
        table=_name(run.dataset.table),
        changes=tuple(map(_change, run.changes)),
        consumers=(_consumer(consumer),),
    )


def _risk(assessment: Assessment) -> RiskFact:
    risk = assessment.risk
    points = {factor.name: factor.points for factor in risk.factors}
    return RiskFact(score=risk.score, level=risk.level, points_by_signal=points)


def _change(change: Change) -> ChangeFact:
    becomes = None
    if isinstance(change, Rename):
        becomes = _name(change.new_name)
    elif isinstance(change, Retype):
        becomes = _name(change.new_type, _TYPE)
    return ChangeFact(kind=change.kind, column=_name(change.column), becomes=becomes)


def _consumer(urn: str, verdict: str | None = None) -> ConsumerFact:
    """Named by its URN, because a display name is free text."""
    platform = platform_of(urn)
    return ConsumerFact(
        name=_name(short_name(urn)),
        type=_name(entity_type(urn)),
        platform=_name(platform) if platform else None,
        verdict=verdict,
    )


def _name(text: str, shape: re.Pattern[str] = _IDENTIFIER) -> str:
    """A quoted identifier can hold a whole sentence."""
    return text if shape.fullmatch(text) else WITHHELD
