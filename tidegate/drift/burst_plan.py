"""Makes one plan of the plans of a burst's tables, and says whose word counts for it."""

from collections.abc import Collection, Mapping

from tidegate.catalog.impact.model import RequiredApproval
from tidegate.catalog.lineage import Impact
from tidegate.core.value import digest_of
from tidegate.drift.burst import BurstRun
from tidegate.runs.approval import required_approvals
from tidegate.runs.messages import Action, Message
from tidegate.runs.plan import Plan

NAME_THE_TABLE = "This run has many tables. Name the column as TABLE.COLUMN, as `show` does."
OTHERS_FINDINGS = (
    "Some of those findings concern a table that has other owners. "
    "Name only your own, or ask a configured approver."
)


def joint_plan(burst: BurstRun, plans: Mapping[str, Plan]) -> Plan:
    """Join the open tables' plans. One that has ended stays in the digest, to void no approval."""
    earlier = burst.plan.tables if burst.plan else {}
    digests = {run_id: each.digest for run_id, each in earlier.items()}
    digests |= {run_id: each.digest for run_id, each in plans.items()}
    impacts = [each.impact for each in plans.values()]
    direct_last = sorted((c for each in impacts for c in each.consumers), key=lambda c: c.direct)
    return Plan(
        digest=digest_of([digests, burst.footing.shifts if burst.footing else 0]),
        impact=Impact(
            dataset=burst.dataset.urn,
            consumers=tuple({each.urn: each for each in direct_last}.values()),
            gaps=tuple(dict.fromkeys(gap for each in impacts for gap in each.gaps)),
        ),
        affected=tuple(sorted({urn for each in plans.values() for urn in each.affected})),
        covered=tuple(sorted({urn for each in plans.values() for urn in each.covered})),
        options=tuple(
            option.replace(column=f"{table.dataset.table}.{option.column}")
            for table in burst.open_tables
            for option in plans[table.id].options
        ),
        findings=tuple({f.id: f for each in plans.values() for f in each.findings}.values()),
    )


def approvals_by_table(
    burst: BurstRun,
    plans: Mapping[str, Plan],
    action: Action,
    message: Message,
    finding_ids: Collection[str],
) -> tuple[RequiredApproval, ...]:
    """Who could give this answer to each table that it concerns, if the table ran alone.

    An approval concerns the tables with edits, a waiver those with its findings, and a
    choice the one with its column.
    """
    tables = concerned = [each for each in burst.open_tables if each.id in plans]
    if action == "approve":
        concerned = [
            e for e in tables if e.pull_requests or any(r.latest.offer for r in e.proposals)
        ]
    elif action == "waive":
        concerned = [e for e in tables if any(f.id in finding_ids for f in plans[e.id].findings)]
    elif action == "choose" and (meant := burst.choice_in(message)):
        concerned = [each for each in tables if each.id == meant[0].id]
    return tuple(seat for e in concerned or tables for seat in required_approvals(e, plans[e.id]))
