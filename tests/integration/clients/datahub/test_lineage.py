"""The walk, through the client. Also part of the contract suite."""

import pytest

from tests.support.datahub import dataset_urn, field_urn, schema_metadata

V2_CITY = "[version=2.0].[type=struct].address.[type=string].city"


@pytest.fixture
def name(datahub):
    return datahub.unique()


@pytest.fixture
def table(datahub, name):
    return lambda suffix, *columns, **more: datahub.dataset(
        f"{name}.s.{suffix}", list(columns) or None, **more
    )


@pytest.fixture
def walk(catalog, eventually):
    """Checks who is reached, with which precision, and returns them by URN."""

    async def walk(root, expected, *columns, upstream=False):
        async def check():
            dataset = await catalog.resolve(root)
            found = catalog.upstream(dataset) if upstream else catalog.downstream(dataset, columns)
            impact = await found
            assert impact.complete
            assert {each.urn: each.precision for each in impact.consumers} == expected
            return {each.urn: each for each in impact.consumers}

        return await eventually(check)

    return walk


async def test_every_kind_of_consumer_in_both_directions(datahub, name, table, walk):
    root, output = table("root"), table("output")
    job = datahub.job(name, [root], [output])
    chart = datahub.chart(name, [output])
    dashboard = datahub.dashboard(name, [chart])
    feature = datahub.put(f"urn:li:mlFeature:({name},f)", mlFeatureProperties={"sources": [root]})
    group = f"urn:li:mlModelGroup:(urn:li:dataPlatform:mlflow,{name},PROD)"
    model = datahub.put(
        f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,{name},PROD)",
        mlModelProperties={"mlFeatures": [feature], "groups": [group]},
    )
    datahub.put(
        f"urn:li:mlFeatureTable:(urn:li:dataPlatform:feast,{name})",
        mlFeatureTableProperties={"mlFeatures": [feature]},
    )
    everything = [job, output, chart, dashboard, feature, model, group]
    found = await walk(root, dict.fromkeys(everything, "dataset"))
    assert found[dashboard].route == (root, job, output, chart, dashboard)
    assert {urn for urn in found if found[urn].direct} == {job, feature}
    assert {urn for urn in found if found[urn].ghost} == {group}
    await walk(output, {job: "dataset", root: "dataset"}, upstream=True)


async def test_a_cycle_ends_and_the_table_is_not_its_own_consumer(table, walk):
    root = table("root")
    middle = table("middle", upstreams=[root])
    table("root", upstreams=[middle, root])
    await walk(root, {middle: "dataset"})


async def test_what_lies_behind_a_soft_deleted_asset_is_found(datahub, table, walk):
    root = table("root")
    removed = table("removed", upstreams=[root])
    behind = table("behind", upstreams=[removed])
    datahub.soft_delete(removed)
    assert (await walk(root, {behind: "dataset"}))[behind].route == (root, removed, behind)


async def test_siblings_share_consumers_owners_and_code(datahub, name, table, walk):
    root = table("root")
    source = table("root", platform="dbt", siblings=[root], upstreams=[root])
    built = table("model")
    model = table(
        "model",
        platform="dbt",
        upstreams=[source],
        siblings=[built],
        owners=["urn:li:corpuser:analyst"],
        properties={"dbt_file_path": "models/model.sql"},
    )
    chart = datahub.chart(name, [built])
    found = await walk(root, dict.fromkeys([source, model, built, chart], "dataset"))
    assert [urn for urn in found if found[urn].direct] == [model]
    assert found[built].owners == ("urn:li:corpuser:analyst",)
    assert found[built].source_path == "models/model.sql"
    assert found[built].siblings == (model,)


async def test_columns_follow_mappings_and_never_names(datahub, name, table, walk):
    root = table("root", "email", "id")
    mapped = table("mapped", column_lineage={"contact": [(root, "EMAIL")]})
    other = table("other", column_lineage={"email": [(root, "id")]})
    unmapped = table("unmapped", "email", upstreams=[root])
    namesake = table("namesake", column_lineage={"email": [(unmapped, "email")]})
    output = table("output")
    job = datahub.job(
        name, [mapped], [output], column_lineage={(output, "to"): [(mapped, "contact")]}
    )
    chart = datahub.chart(name, [output], fields=[(output, "to")])
    dashboard = datahub.dashboard(name, [chart])
    expected = dict.fromkeys([mapped, job, output, chart], "column")
    expected |= dict.fromkeys([other, unmapped, namesake, dashboard], "dataset")
    found = await walk(root, expected, "email")
    assert found[output].columns == ("to",)
    assert found[chart].route == (root, mapped, job, output, chart)


async def test_a_step_without_a_mapping_makes_an_endpoint(datahub, name, table, walk):
    root, built = table("root", "email"), table("model")
    model = table(
        "model", platform="dbt", siblings=[built], column_lineage={"e": [(root, "email")]}
    )
    behind = table("behind", column_lineage={"x": [(built, "e")]})
    chart = datahub.chart(name, [root])
    dashboard = datahub.dashboard(name, [chart], fields=[(root, "email")])
    whole = dataset_urn(f"{name}.s.whole")
    entry = {"upstreamType": "DATASET", "upstreams": [root], "downstreamType": "FIELD"}
    lineage = {
        "upstreams": [{"dataset": root, "type": "TRANSFORMED"}],
        "fineGrainedLineages": [{**entry, "downstreams": [field_urn(whole, "row")]}],
    }
    table("whole", upstreamLineage=lineage)
    expected = dict.fromkeys([built, behind, dashboard, whole], "endpoint")
    found = await walk(root, {model: "column", chart: "dataset", **expected}, "email")
    assert found[dashboard].route == (root, chart, dashboard)


async def test_nested_fields_and_columns_that_differ_only_in_case(table, walk):
    root = table("root", "address", "address.city", "id", "ID")
    city = table("city", column_lineage={"city": [(root, V2_CITY)]})
    upper = table("upper", column_lineage={"key": [(root, "ID")]})
    await walk(root, {city: "column", upper: "dataset"}, "address", "id")
    await walk(root, {city: "dataset", upper: "column"}, "address.zip", "ID")


def mapping(source, target=None):
    entry = {"upstreamType": "FIELD_SET", "upstreams": [field_urn(*source)]}
    made = {"downstreams": [field_urn(*target)]} if target else {}
    return {**entry, **made, "downstreamType": "FIELD"}


def shows(*field):
    """Without a `schemaField`, DataHub indexes no edge between fields."""
    return {"fields": [{"schemaFieldUrn": field_urn(*field)}]}


def by_columns(datahub, job, **edges):
    inputs_and_outputs = {"inputDatasets": [], "outputDatasets": [], **edges}
    return datahub.put(datahub.job(job), dataJobInputOutput=inputs_and_outputs)


async def test_column_edges_alone_lead_to_every_kind_of_consumer(datahub, name, table, walk):
    root, view, output = (table(each, "a", "b") for each in ("root", "view", "output"))
    derived = [mapping((root, "a"), (view, "a"))]
    datahub.put(view, upstreamLineage={"upstreams": [], "fineGrainedLineages": derived})
    job = datahub.job(name, column_lineage={(output, "a"): [(view, "a")]})
    copy = table("copy", "a", upstreams=[output])
    chart = datahub.chart(name, fields=[(copy, "a")])
    dashboard = datahub.dashboard(name, inputFields=shows(root, "a"))
    export = by_columns(datahub, f"{name}.export", inputDatasetFields=[field_urn(root, "b")])
    audit = by_columns(datahub, f"{name}.audit", fineGrainedLineages=[mapping((root, "a"))])
    expected = dict.fromkeys([view, job, output, dashboard, audit], "column")
    found = await walk(root, expected | dict.fromkeys([copy, chart, export], "dataset"), "a")
    assert found[chart].route == (root, view, job, output, copy, chart)
    assert {urn for urn in found if found[urn].direct} == {view, dashboard, export, audit}
    await walk(copy, dict.fromkeys([output, job, view, root], "dataset"), upstream=True)


async def test_a_mapping_may_name_a_table_as_a_whole(datahub, table, walk):
    root, view = table("root", "a"), table("view", "a")
    whole = mapping((root, "a"), (view, "a")) | {"upstreamType": "DATASET", "upstreams": [root]}
    datahub.put(view, upstreamLineage={"upstreams": [], "fineGrainedLineages": [whole]})
    await walk(root, {view: "endpoint"}, "a")


async def test_a_mapping_that_the_search_index_lacks_is_found_in_the_graph(datahub, table, walk):
    root, wide = table("root", "a"), table("wide", "a")
    derived = [mapping((root, "a"), (wide, "a"))]
    datahub.lag(search=60)
    try:
        datahub.put(wide, upstreamLineage={"upstreams": [], "fineGrainedLineages": derived})
        await walk(root, {wide: "column"}, "a")
    finally:
        datahub.lag()


async def test_lineage_may_spell_a_column_as_the_schema_does_not(datahub, name, table, walk):
    root = table("root", "Dropped")
    datahub.put(root, schemaMetadata=schema_metadata(["Email", V2_CITY, "sum(a, b)", "caf\u00e9"]))
    spellings = ["email", "EMAIL", V2_CITY, "address.city", "sum(a, b)", "cafe\u0301", "Dropped"]
    charts = [
        datahub.chart(f"{name}.{number}", inputFields=shows(root, path))
        for number, path in enumerate(spellings)
    ]
    forgotten = datahub.chart(name, fields=[(root, "never_kept")])
    await walk(root, dict.fromkeys(charts, "dataset") | {forgotten: "column"}, "never_kept")


async def test_a_stale_column_edge_is_dropped(datahub, name, table, walk):
    root, other = table("root", "a"), table("other", "a")
    chart = datahub.chart(name, fields=[(root, "a")])
    job = datahub.job(name, column_lineage={(other, "a"): [(root, "a")]})
    await walk(root, dict.fromkeys([chart, job, other], "dataset"))
    datahub.lag(graph=60, search=60)
    try:
        datahub.chart(name, fields=[(other, "a")])
        datahub.job(name)
        await walk(root, {})
    finally:
        datahub.lag()


async def test_a_column_edge_alters_nothing_that_table_edges_reach(datahub, name, table, look):
    root = table("root", "a")
    chart = datahub.chart(name, [root])
    datahub.dashboard(name, [chart])
    before = await look(root, consumers=2)
    datahub.dashboard(name, [chart], fields=[(root, "a")])
    assert await look(root, consumers=2) == before


@pytest.fixture
def look(catalog, eventually):
    async def look(root, consumers):
        async def check():
            graph = await catalog.downstream_graph(await catalog.resolve(root), (), mappings=False)
            assert len(graph.reached_from) == consumers
            return graph.reached_from, graph.parents

        return await eventually(check)

    return look
