"""What a change run says about itself when it makes the change in one pull request."""

from typing import Any

from tidegate.change.model import migration_of
from tidegate.core.prose import Code, Heading, Line, Prose, folded, paragraph
from tidegate.core.wording import count, some_of
from tidegate.reports import sections
from tidegate.reports.assessment import assessment_prose, precedent_prose
from tidegate.reports.kinds.change import ChangePresenter
from tidegate.reports.kinds.presenter import PullRequestText, Rows
from tidegate.reports.summary.consumers import settled_consumers
from tidegate.runs.plan import Plan

_MOST_NAMED = 8


class DirectPresenter(ChangePresenter):
    """Words a change run whose strategy is `direct`."""

    _last_step = (
        "Once it is merged, deploy it and let DataHub ingest the tables that change. "
        "The run ends when DataHub shows that."
    )

    def subject(self) -> Prose:
        move = self.run.intent.move
        moved = [paragraph("The table moves to ", Code(move.new_table), ".")] if move else []
        return (*super().subject(), *moved)

    def rows(self) -> Rows:
        direct = migration_of(self.run).direct
        assert direct, "only a direct run has this presenter"
        kept = f"{count(direct.boundaries, 'place')}; the pull request says where and why"
        return [
            *(row for row in super().rows() if row[0] != "Phases"),
            ("Tables", [some_of([each.table for each in direct.tables], _MOST_NAMED)]),
            ("Stops at", [kept] if direct.boundaries else []),
        ]

    def pull_request_text(self) -> PullRequestText:
        return PullRequestText(
            f"Refactor {self.run.title}",
            "Make the change where the table is defined, and carry it through the code downstream.",
            "once it is deployed and DataHub shows that, tags, terms and descriptions are carried "
            "over, and the decision is recorded.",
            "the run ends, and nothing has changed.",
        )

    def details(self, plan: Plan) -> Prose:
        run, migration = self.run, migration_of(self.run)
        tables = migration.direct.tables if migration.direct else ()
        boundaries = [
            (Code(each.name), f" ({each.kind}): {each.reason} ", *_with_code(each.to_go_further))
            for each in plan.boundaries
        ]
        changed = [(sections.asset(run, e.new_urn or e.urn, e.table),) for e in tables]
        review = "Whoever may approve can also do so by merging the pull request."
        breaks = "What it would break if the readers were not edited"
        if migration.direct and migration.direct.leaves_readers:
            breaks = "What it would break: not every reader is edited"
        return (
            *([paragraph(review)] if run.awaits_approval else []),
            *sections.section("What stands against it", [(each,) for each in migration.blocks]),
            Heading("Why one pull request"),
            paragraph(migration.choice.why if migration.choice else ""),
            *folded(sections.section("Tables that change", changed)),
            *sections.section("Where the change stops", boundaries),
            *self._evidence_prose(plan),
            *(
                assessment_prose(
                    plan.assessment,
                    breaks,
                    name=self._naming(plan),
                    settled=settled_consumers(run, plan),
                )
                if plan.assessment
                else ()
            ),
            *precedent_prose(run, migration.outlook.precedents),
        )

    def grounds(self, plan: Plan) -> list[str]:
        said, direct = super().grounds(plan), self.run.direct
        # What "would break" is what the pull request has edited, unless it leaves readers out.
        return said if direct and (direct.leaves_readers or direct.late_readers) else said[:1]

    def status(self) -> dict[str, Any]:
        direct = migration_of(self.run).direct
        return super().status() | {"tables": direct.tables if direct else ()}


def _with_code(text: str) -> Line:
    """Set what stands between backticks as code."""
    return tuple(Code(part) if at % 2 else part for at, part in enumerate(text.split("`")) if part)
