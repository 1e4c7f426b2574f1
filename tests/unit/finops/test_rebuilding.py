"""Which tables get the warning that they cannot be rebuilt."""

import pytest

from tidegate.catalog.model import Aspect, Dataset
from tidegate.finops.model import Producer, UsageAssessment
from tidegate.finops.rebuilding import rebuild_warning
from tidegate.finops.rules import with_assessment
from tidegate.finops.table_graph import Table, Traits

DATASET = Dataset(urn="urn", table="shop.main.old", platform="postgres")


@pytest.mark.parametrize(
    ("nodes", "materialization", "says"),
    [
        (["model.shop.old"], "table", None),
        (["model.shop.old", "source.other.shop.old"], "view", None),
        (["seed.shop.old"], "seed", None),
        (["model.shop.old"], "incremental", "an incremental model"),
        (["snapshot.shop.old"], "snapshot", "a dbt snapshot"),
        (["source.shop.raw.old"], None, "it is a source"),
        ([], None, "no dbt node"),
    ],
)
def test_a_table_that_dbt_cannot_build_again_gets_a_warning(nodes, materialization, says):
    properties = {"customProperties": {"materialization": materialization}}
    traits = Traits.from_aspects({"datasetProperties": Aspect(value=properties, version=1)})
    table = Table(DATASET, live=True, traits=traits, producer=None, dbt_files=dict.fromkeys(nodes))

    warning = rebuild_warning(table)

    assert says in warning if says else warning is None


@pytest.mark.parametrize("warning", [None, "It is a snapshot."])
def test_the_warning_stays_as_it_was_once_datahub_forgets_the_disabled_node(warning):
    usage = UsageAssessment(dataset=DATASET, verdict="candidate", reasons=("Idle.",))
    first = usage.replace(producer=Producer(unique_id="model.shop.old"), rebuild_warning=warning)
    later = usage.replace(reasons=("Idle.", "No node."), rebuild_warning="No node.")

    judgement = with_assessment(with_assessment(None, first, None), later, None).judgement

    assert judgement.rebuild_warning == warning
    assert judgement.reasons == tuple(filter(None, ("Idle.", warning)))
