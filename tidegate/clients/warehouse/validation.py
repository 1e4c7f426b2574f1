"""Measures a change in the warehouse: only aggregates, of allowed relations, in limited time."""

import asyncio
from collections.abc import Callable, Sequence

from sqlglot import exp

from tidegate.catalog.impact.model import Check
from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.validation.measures import Counts, Measure, inconclusive
from tidegate.catalog.validation.planning import Step, steps_for, successions
from tidegate.catalog.validation.probes import Probes
from tidegate.catalog.validation.relations import (
    Relation,
    catalog_query,
    relation_in,
    why_off_limits,
)
from tidegate.clients.warehouse import Fault, Session, Unanswered, connect
from tidegate.config.warehouse import WarehouseSettings
from tidegate.core.changes import Change, Rename
from tidegate.core.errors import Unavailable


class _OutOfReach(Exception):
    """Why nothing about the relation can be measured."""


async def validate(
    warehouse: WarehouseSettings,
    dataset: Dataset,
    columns: Sequence[Column],
    changes: Sequence[Change],
    probes: Probes,
) -> tuple[Check, ...]:
    def plan(relation: Relation) -> list[Step]:
        return steps_for(relation, columns, changes, probes, warehouse.tolerance)

    try:
        return await asyncio.to_thread(_measure, warehouse, dataset, plan)
    except _OutOfReach as reason:
        return (inconclusive("access to the table", str(reason)),)


async def confirm_renames(
    warehouse: WarehouseSettings, dataset: Dataset, renames: Sequence[Rename]
) -> tuple[Check, ...]:
    """One check for each rename whose old and new columns are both seen in the warehouse."""

    def plan(relation: Relation) -> list[Step]:
        return successions(relation, renames, warehouse.tolerance)

    try:
        return await asyncio.to_thread(_measure, warehouse, dataset, plan) if renames else ()
    except _OutOfReach:
        return ()


def check_login(warehouse: WarehouseSettings) -> str:
    """For `doctor`. It reads no relation."""
    with connect(warehouse) as session:
        try:
            session.rows(exp.select("1"))
        except Unanswered as reason:
            raise Unavailable(f"The login works, but {reason}.") from None
    return f"{warehouse.platform} accepts the login and answers."


def _measure(
    warehouse: WarehouseSettings, dataset: Dataset, plan: Callable[[Relation], list[Step]]
) -> tuple[Check, ...]:
    if reason := why_off_limits(dataset, warehouse):
        raise _OutOfReach(reason)
    with connect(warehouse) as session:
        relation = _find(session, dataset.table, warehouse.platform)
        return tuple(
            _take(session, relation, step) if isinstance(step, Measure) else step
            for step in plan(relation)
        )


def _find(session: Session, table: str, dialect: str) -> Relation:
    try:
        relation = relation_in(session.rows(catalog_query(table, dialect)), table, dialect)
    except Unanswered as reason:
        raise _OutOfReach(str(reason)) from None
    if relation is None:
        raise _OutOfReach(f"the warehouse shows this account no single relation {table}")
    return relation


def _take(session: Session, relation: Relation, measure: Measure) -> Check:
    try:
        return measure.judge(session.rows(relation.select(measure.aggregates()))[0])
    except Unanswered as reason:
        verdict = measure.judge_bad_value() if reason.fault is Fault.BAD_VALUE else None
        # A view can fail on a value by itself, which says nothing about the change.
        if verdict and _take(session, relation, Counts("", measure.column)).outcome == "passed":
            return verdict
        return inconclusive(measure.name, str(reason))
