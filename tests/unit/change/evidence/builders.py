from datetime import UTC, datetime
from xml.sax.saxutils import quoteattr

from tidegate.change.evidence.judging import judge_report
from tidegate.change.evidence.model import EvidenceRequirements, Obligation, ResultHistory
from tidegate.change.evidence.obligations import obligation_statuses
from tidegate.change.evidence.reading import read_reports

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HEAD, OTHER = "a1" * 20, "b2" * 20


def urn(name, platform="snowflake"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"


REVENUE = Obligation(
    id="revenue",
    asset=urn("shop.marts.revenue"),
    name="shop.marts.revenue",
    field="amount",
    new_field="total",
    siblings=(urn("shop.marts.revenue", "dbt"),),
    dbt_unique_id="model.shop.revenue",
)
BOARD = Obligation(id="board", asset="urn:li:dashboard:(looker,7)", name="Board", field="amount")
DEMAND = EvidenceRequirements(
    obligations=(REVENUE, BOARD),
    schema_hash="5c4e",
    revisions={"revenue": HEAD, "board": HEAD},
    environments=("ci",),
)
BOUND = {
    "asset": REVENUE.asset,
    "field": "amount",
    "schema_hash": "5c4e",
    "revision": HEAD,
    "environment": "ci",
    "ci_run": "1",
}


def case(inside="", name="test_it", **bindings):
    properties = "".join(
        f'<property name="tidegate.{key}" value={quoteattr(value)}/>'
        for key, value in (BOUND | bindings).items()
        if value
    )
    return f'<testcase name="{name}"><properties>{properties}</properties>{inside}</testcase>'


def suite(*cases, hour=None):
    stamp = f' timestamp="2030-01-01T{hour:02}:00:00"' if hour else ""
    return f"<testsuite{stamp}>{''.join(cases)}</testsuite>"


def read(*texts):
    [report] = read_reports([("report", text.encode()) for text in texts])
    return report


class Desk:
    def __init__(self, demand=DEMAND):
        self.demand, self.ledger = demand, ResultHistory()

    def submit(self, text, **flags):
        claims = {key: (value,) for key, value in flags.items()}
        self.ledger, receipt = judge_report(
            self.ledger, self.demand, read(text), claims=claims, by="ada", at=NOW
        )
        return receipt

    @property
    def standings(self):
        return obligation_statuses(self.ledger, self.demand)

    @property
    def statuses(self):
        return [each.status for each in self.standings]
