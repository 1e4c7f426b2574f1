from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from tests.support.datahub import dataset_urn
from tidegate.catalog.impact.assessment import assess
from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.snapshot import AssertionState, CatalogSnapshot, Domain, Label
from tidegate.catalog.usage import Usage
from tidegate.config.policies import RiskSettings
from tidegate.core.changes import Drop, Redefine, Rename, Retype
from tidegate.core.prose import Bullets, unfolded
from tidegate.core.urns import entity_type, platform_of, short_name
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import PatchRequest
from tidegate.reports.assessment import assessment_prose

NOW = datetime(2025, 1, 31, tzinfo=UTC)
TABLE, TWIN = dataset_urn("raw.orders"), dataset_urn("raw.orders", "dbt")
COLUMNS = {"id": "integer", "email": "text", "amount": "integer"}
RENAME = Rename(column="email", new_name="mail")
OWNER = ("urn:li:corpuser:owner",)
BOARD, MODEL = "urn:li:dashboard:(looker,board)", "urn:li:mlModel:(urn:li:dataPlatform:x,m,PROD)"


def urn(name):
    return name if name.startswith("urn:") else dataset_urn(name)


def consumer(name, *parents, **fields):
    parents = tuple(map(urn, parents)) or (TABLE,)
    defaults = {"precision": "dataset", "owners": OWNER}
    return parents, Consumer(
        urn=urn(name),
        entity_type=entity_type(urn(name)),
        name=short_name(urn(name)),
        platform=platform_of(urn(name)),
        route=(parents[0], urn(name)),
        direct=not {TABLE, TWIN}.isdisjoint(parents) and urn(name) != TWIN,
        **defaults | fields,
    )


def around(*consumers, gaps=(), owners=OWNER, **fields):
    return CatalogSnapshot(
        taken_at=NOW,
        dataset=Dataset(
            urn=TABLE, siblings=(TWIN,), table="raw.orders", platform="postgres", owners=owners
        ),
        schema_version=1,
        columns=tuple(Column(name=name, type=kind) for name, kind in COLUMNS.items()),
        impact=Impact(dataset=TABLE, consumers=[each for _, each in consumers], gaps=gaps),
        parents={each.urn: parents for parents, each in consumers},
        schemas={"raw.orders": COLUMNS},
        **fields,
    )


def judged(snapshot, *changes, reports=None, validation=(), **rules):
    return assess(snapshot, changes or (RENAME,), reports or {}, validation, RiskSettings(**rules))


def points(assessment):
    assert all(factor.evidence for factor in assessment.risk.factors)
    return {factor.name: factor.points for factor in assessment.risk.factors}


def verdicts(assessment):
    return {short_name(each.urn): each.verdict for each in assessment.consumers}


def usage(queries):
    return Usage(urn=TABLE, since=NOW.replace(day=1), until=NOW, days=30, queries=queries)


def label(name, column="email", key="opaque"):
    return Label(urn=f"urn:li:tag:{key}", name=name, column=column, holder=TWIN)


def domain(name):
    return (Domain(urn=f"urn:li:domain:{name}", name=name),)


@pytest.fixture
def searched(tmp_path):
    def search(files, change=RENAME):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        request = PatchRequest(
            table="raw.orders",
            changes=(change,),
            dialect="postgres",
            schemas={"raw.orders": COLUMNS},
        )
        return {"a/b": patch_folder(tmp_path, request)}

    return search


VIEWS = {
    "clean.sql": "create view clean as select id from raw.orders",
    "mail.sql": "create view mail as\nselect email from raw.orders",
}


@pytest.mark.parametrize(
    ("changes", "expected", "level"),
    [
        ([RENAME], 25, "low"),
        ([Drop(column="email")], 40, "medium"),
        ([Retype(column="amount", new_type="smallint")], 35, "medium"),
        ([Retype(column="amount", new_type="bigint")], 15, "low"),
        ([Redefine(column="amount")], 35, "medium"),
        ([RENAME, Drop(column="id"), Redefine(column="amount")], 40, "medium"),
    ],
)
def test_the_gravest_change_gives_the_points(changes, expected, level):
    assessment = judged(around(), *changes)
    assert points(assessment) == {"change": expected}
    assert (assessment.risk.level, assessment.risk.rules) == (level, "v1")
    assert len(assessment.risk.factors[0].evidence) == len(changes)


def test_every_factor_fires_with_its_urn_and_the_score_is_capped():
    snapshot = around(
        *(consumer(f"t{n}") for n in range(5)),
        consumer(BOARD, "t0", owners=()),
        consumer(MODEL, "t1"),
        labels=(label("PII"),),
        usage=usage(100),
        production_ml=(MODEL,),
        domains={TABLE: domain("Sales"), urn("t2"): domain("Finance")},
    )
    assessment = judged(snapshot)
    assert points(assessment) == {
        "change": 25,
        "downstream": 25,
        "dashboard": 15,
        "production_ml": 15,
        "governed_field": 10,
        "high_usage": 10,
        "cross_domain": 10,
        "missing_owner": 10,
    }
    assert (assessment.risk.score, assessment.risk.level) == (100, "critical")
    assert all("urn:li:" in text for each in assessment.risk.factors for text in each.evidence)
    assert {each.head: each.severity for each in assessment.concerns} == {
        "data integrity": "low",
        "privacy": "high",
        "operational continuity": "critical",
        "decision trust": "medium",
        "financial exposure": "medium",
        "organisation": "high",
    }
    assert all(each.evidence for each in assessment.concerns)


def test_a_dataset_that_is_a_report_counts_as_one():
    assert "dashboard" in points(judged(around(consumer("t"), subtypes={urn("t"): ("Report",)})))


def test_near_misses_fire_nothing():
    snapshot = around(
        consumer(MODEL),
        labels=(label("PII", column="id"),),
        usage=usage(99),
        domains={TABLE: domain("Sales"), MODEL: domain("Ads") + domain("Sales")},
    )
    assert points(judged(snapshot)) == {"change": 25, "downstream": 5}


@pytest.mark.parametrize(
    ("score", "level"),
    [(29, "low"), (30, "medium"), (59, "medium"), (60, "high"), (79, "high"), (80, "critical")],
)
def test_levels(score, level):
    assert judged(around(), points={"rename": score}).risk.level == level


@pytest.mark.parametrize(
    ("name", "key", "fires"),
    [
        *((name, "x", True) for name in ("pii", "PII_Data", "HasPII", "Highly Confidential")),
        ("Secrecy class", "Classification.Confidential", True),
        *((name, "x", False) for name in ("non-PII", "NotSensitive", "Philips", "Certified")),
    ],
)
def test_governed_names_match_by_whole_words(name, key, fires):
    assert ("governed_field" in points(judged(around(labels=(label(name, key=key),))))) is fires


def test_an_overridden_table_scores_differently_and_has_its_own_id():
    snapshot = around(consumer("t"), labels=(label("Tier 1"),))
    own = judged(snapshot, governed_names=["tier 1"], points={"downstream": 0})
    assert points(own) == {"change": 25, "governed_field": 10}
    assert len({own.risk.rules, judged(snapshot, high_usage_queries=5).risk.rules, "v1"}) == 3
    assert judged(snapshot, points={"rename": 25}).risk.rules == "v1"


@pytest.mark.parametrize(
    "rules", [{"levels": {"high": 20}}, {"points": {"drop": -1}}, {"governed_names": ["-"]}]
)
def test_a_senseless_table_is_refused(rules):
    with pytest.raises(ValidationError):
        RiskSettings(**rules)


def test_incomplete_lineage_is_never_low_and_proves_nothing(searched):
    snapshot = around(consumer("clean"), gaps=("The walk stopped.",))
    assessment = judged(snapshot, reports=searched(VIEWS), points={"rename": 1})
    assert points(assessment) == {"change": 1, "downstream": 5, "incomplete_lineage": 24}
    assert assessment.risk.level == "medium"
    assert "Lineage is incomplete" in assessment.risk.unknowns[0]
    assert verdicts(assessment) == {"clean": "unknown"}


def test_unaffected_needs_proof_on_every_route(searched):
    snapshot = around(
        consumer("clean"),
        consumer("mail"),
        consumer("outside"),
        consumer("mapped", precision="column"),
        consumer("behind_clean", "clean", "loop"),
        consumer("loop", "behind_clean"),
        consumer("two_routes", "clean", "outside"),
        consumer("behind_deleted", "clean", "deleted"),
        consumer("no_column_edge", "mail"),
        consumer("column_edge", "mail", precision="column"),
    )
    assessment = judged(
        snapshot, reports=searched(VIEWS | {"loose.sql": "select * from raw.orders"})
    )
    assert verdicts(assessment) == {
        **dict.fromkeys(("clean", "behind_clean", "loop"), "unaffected"),
        **dict.fromkeys(("mail", "mapped", "column_edge"), "breaks"),
        **dict.fromkeys(("outside", "two_routes", "behind_deleted", "no_column_edge"), "unknown"),
    }
    assert assessment.consumers[1].places == ("a/b:mail.sql:2",)
    assert assessment.uncatalogued == ("a/b:loose.sql:1",)


def test_what_is_proved_unaffected_adds_no_points_and_no_approval(searched):
    snapshot = around(
        consumer("clean", owners=()), consumer(BOARD, "clean", owners=("urn:li:x:y",))
    )
    assessment = judged(snapshot, reports=searched(VIEWS))
    assert points(assessment) == {"change": 25}
    assert [approval.owners for approval in assessment.seats] == [OWNER]


@pytest.mark.parametrize(
    "reader",
    [
        consumer("clean", precision="column"),
        consumer("clean", TABLE, "outside"),
        consumer("clean", source_path="elsewhere/other.sql"),
    ],
)
def test_clean_code_is_no_proof_against_other_evidence(searched, reader):
    snapshot = around(reader, consumer("outside"))
    assert verdicts(judged(snapshot, reports=searched(VIEWS)))["clean"] == "unknown"


@pytest.mark.parametrize(
    "change",
    [RENAME, Drop(column="id"), Retype(column="id", new_type="text"), Redefine(column="id")],
    ids=str,
)
def test_a_star_is_never_unaffected(searched, change):
    reports = searched({"all.sql": "create view every as select * from raw.orders"}, change)
    snapshot = around(consumer("every"), consumer("by_path", source_path="all.sql"))
    assert len(judged(snapshot, change, reports=reports).affected) == 2


@pytest.mark.parametrize(
    ("names", "affected"),
    [(["a.clean"], 0), (["a.clean", "b.clean"], 2), ([dataset_urn("clean", "powerbi")], 1)],
)
def test_a_name_proves_nothing_if_it_may_be_another_tables(searched, names, affected):
    snapshot = around(*map(consumer, names))
    assert len(judged(snapshot, reports=searched(VIEWS)).affected) == affected


def test_a_quoted_dot_in_code_matches_the_unquoted_name_in_datahub(searched):
    views = {path: text.replace("view ", 'view "my.db".') for path, text in VIEWS.items()}
    snapshot = around(consumer("my.db.clean"), consumer("my.db.mail"))
    assessment = judged(snapshot, reports=searched(views))
    assert verdicts(assessment) == {"my.db.clean": "unaffected", "my.db.mail": "breaks"}
    assert assessment.uncatalogued == ()


def test_a_model_that_breaks_through_a_macro_is_not_unaffected(searched):
    project = {
        "dbt_project.yml": "name: shop\n",
        "models/sources.yml": "sources:\n- name: raw\n  tables:\n  - name: orders\n",
        "macros/domain.sql": "{% macro domain() %}lower(email){% endmacro %}",
        "models/hosts.sql": "select {{ domain() }} as host from {{ source('raw', 'orders') }}",
    }
    snapshot = around(consumer("hosts", source_path="models/hosts.sql"))
    assert judged(snapshot, reports=searched(project)).affected == (urn("hosts"),)


def test_siblings_are_one_consumer_and_the_tables_own_is_none(searched):
    def pair(name):
        model = dataset_urn(name, "dbt")
        return (
            consumer(model, TWIN, siblings=(urn(name),), source_path=f"{name}.sql"),
            consumer(name, model, siblings=(model,)),
        )

    snapshot = around(consumer(TWIN, TABLE, siblings=(TABLE,)), *pair("mail"), *pair("clean"))
    assessment = judged(snapshot, reports=searched(VIEWS))
    assert [each.verdict for each in assessment.consumers] == ["breaks"] * 2 + ["unaffected"] * 2
    assert str(assessment_prose(assessment)).count("(breaks)") == 1
    assert points(assessment) == {"change": 25, "downstream": 5}
    assert set(assessment.seats[0].assets) == {TABLE, TWIN, urn("mail"), dataset_urn("mail", "dbt")}


def test_required_approvals():
    a, b = "urn:li:corpGroup:a", "urn:li:corpuser:b"
    owners = [(a,), (a,), (a, b), OWNER, ()]
    snapshot = around(*(consumer(f"t{n}", owners=each) for n, each in enumerate(owners)))
    assert [(approval.owners, len(approval.assets)) for approval in judged(snapshot).seats] == [
        (OWNER, 3),
        ((a,), 2),
        ((a, b), 1),
    ]
    [approval] = judged(snapshot, every_owner_from="critical").seats
    assert (approval.owners, len(approval.assets)) == ((a, b, *OWNER), 7)
    [approval] = judged(around(owners=()), every_owner_from="low").seats
    assert (approval.owners, approval.assets) == ((), (TABLE, TWIN))


@pytest.mark.parametrize(
    ("outcomes", "required", "blocked"),
    [
        ([], False, False),
        ([], True, True),
        (["passed"], True, False),
        (["passed", "inconclusive"], False, False),
        (["passed", "inconclusive"], True, True),
        (["passed", "failed"], False, True),
    ],
)
def test_validation_blocks(outcomes, required, blocked):
    checks = [ValidationCheck(name="cast of id", outcome=each, detail="so") for each in outcomes]
    assessment = judged(around(), validation=checks, require_validation=required)
    assert assessment.verdict == ("blocked" if blocked else "needs_approval")


def test_only_a_failing_assertion_blocks():
    states = [AssertionState(urn=f"urn:li:assertion:{n}", failing=n == 1) for n in range(2)]
    [block] = judged(around(assertions=states)).blocks
    assert "urn:li:assertion:1" in block


def test_a_measured_shift_of_money_is_critical():
    shift = ValidationCheck(
        name="shift of amount to net", outcome="failed", detail="the sum moves by 4%"
    )
    concerns = judged(around(), Redefine(column="amount"), validation=[shift]).concerns
    critical = [each.head for each in concerns if each.severity == "critical"]
    assert critical == ["data integrity", "financial exposure"]


def test_prose_stays_short_for_a_long_chain():
    names = [f"{'n' * 300}{n}" for n in range(2000)]
    chain = (
        consumer(name, parent, owners=(f"urn:li:corpuser:{name}",))
        for parent, name in zip([TABLE, *names], names, strict=False)
    )
    assessment = judged(around(*chain), Drop(column="id"))
    assert len(assessment.affected) == 2000
    prose = unfolded(assessment_prose(assessment))
    assert len(repr(prose)) < 25_000
    assert ("and 1,988 more",) in [b.items[-1] for b in prose if isinstance(b, Bullets)]


def test_views_in_a_migration_are_matched_by_their_statements(searched):
    views = (
        "create view mail as\nselect email from raw.orders;\n"
        "create view ids as select id from raw.orders;"
    )
    snapshot = around(consumer("mail"), consumer("ids"))
    assessment = judged(snapshot, reports=searched({"V2__views.sql": views}))
    assert verdicts(assessment) == {"mail": "breaks", "ids": "unknown"}
    assert assessment.consumers[0].places == ("a/b:V2__views.sql:2",)
    assert not assessment.uncatalogued
