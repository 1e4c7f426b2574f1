"""The OpenAPI v3 surface of the stand-in, over plain HTTP."""

import json
from urllib.parse import quote

import httpx
import pytest

from tests.support.datahub import STAMP, datahub_standin, dataset_urn, field_urn
from tidegate.core.errors import SetupError

ENTITY = "/openapi/v3/entity"
VERSIONED = "MetadataChangeLog_Versioned_v1"


@pytest.fixture(scope="module")
def hub():
    with datahub_standin() as standin:
        yield standin


@pytest.fixture
def table(hub):
    return hub.dataset(hub.unique(), ["id"])


def tags(*names):
    return {"tags": [{"tag": f"urn:li:tag:{name}"} for name in names]}


def write(hub, urn, aspect, value, version=None, query="?async=false"):
    headers = {} if version is None else {"If-Version-Match": str(version)}
    body = [{"urn": urn, aspect: {"value": value, "headers": headers}}]
    return hub.http.post(f"{ENTITY}/{urn.split(':')[2]}{query}", json=body)


def path_of(urn):
    return f"{ENTITY}/{urn.split(':')[2]}/{quote(urn, safe='')}"


def where(field, *values):
    return {"and": [{"criteria": [{"field": field, "values": list(values)}]}]}


def search(hub, query="*", **body):
    reply = hub.http.post(f"{ENTITY}/scroll", params={"query": query, "count": 100}, json=body)
    return [entity["urn"] for entity in reply.raise_for_status().json()["entities"]]


def test_versions_rise_only_on_change_and_twenty_are_kept(hub, table):
    for number in [1, 1, *range(2, 23)]:
        hub.put(table, globalTags=tags(number))
    assert hub.version(table, "globalTags") == 22
    assert hub.aspect(table, "globalTags", 3) == tags(3)
    assert hub.aspect(table, "globalTags", 2) is None


def test_compare_and_set(hub, table):
    assert write(hub, table, "globalTags", tags("a"), -1).status_code == 200
    stale = write(hub, table, "globalTags", tags("b"), -1)
    assert (stale.status_code, stale.json()["error"]) == (412, "Precondition Error")
    assert "Expected version -1, actual version 1" in stale.json()["message"]
    assert write(hub, table, "globalTags", tags("c"), 1).status_code == 200
    assert hub.aspect(table, "globalTags") == tags("c")


def test_a_write_is_async_by_default_and_then_hides_a_conflict(hub, table):
    assert write(hub, table, "globalTags", tags("a"), 7, query="").status_code == 202
    assert hub.tags(table) == []


def test_the_precondition_is_ignored_as_an_http_header(hub, table):
    body = [{"urn": table, "globalTags": {"value": tags("a")}}]
    hub.http.post(f"{ENTITY}/dataset?async=false", json=body, headers={"If-Version-Match": "7"})
    assert hub.tags(table) == ["urn:li:tag:a"]


def test_one_failure_rolls_back_the_batch(hub, table):
    new = dataset_urn(hub.unique())
    body = [
        {"urn": new, "globalTags": {"value": tags("a")}},
        {
            "urn": table,
            "status": {"value": {"removed": True}, "headers": {"If-Version-Match": "9"}},
        },
    ]
    assert hub.http.post(f"{ENTITY}/dataset?async=false", json=body).status_code == 412
    assert hub.aspect(new, "datasetKey") is None


def test_the_single_aspect_route_only_creates_unless_told_otherwise(hub, table):
    path = f"{path_of(table)}/globaltags"
    assert hub.http.post(path, json={"value": tags("a")}).status_code == 200
    assert hub.http.post(path, json={"value": tags("b")}).status_code == 400
    hub.http.post(f"{path}?createIfNotExists=false", json={"value": tags("c")})
    assert hub.http.get(path).json() == {"value": tags("c")}
    assert hub.http.get(f"{path}?version=1").json() == {"value": tags("a")}


def test_batch_get_omits_what_is_missing_and_gives_all_for_unknown_names(hub, table):
    body = {
        "dataset": [{"urn": table, "nonsense": {}}, {"urn": dataset_urn("ghost"), "status": {}}]
    }
    [found] = hub.http.post(f"{ENTITY}/generic/batchGet", json=body).json()["dataset"]
    assert set(found) == {"urn", "datasetKey", "status", "datasetProperties", "schemaMetadata"}
    assert "systemMetadata" not in found["status"]


def test_soft_and_hard_delete(hub):
    name = hub.unique()
    urn = hub.dataset(f"bucket/{name} é%2C", platform="s3")
    assert (hub.http.head(path_of(urn)).status_code, search(hub, name)) == (204, [urn])
    hub.soft_delete(urn)
    assert (hub.http.head(path_of(urn)).status_code, search(hub, name)) == (404, [])
    assert hub.http.get(path_of(urn)).json()["status"]["value"] == {"removed": True}
    hub.hard_delete(urn)
    gone = hub.http.get(path_of(urn))
    assert (gone.status_code, gone.content) == (404, b"")
    assert hub.version(hub.put(urn, status={}), "status") == 1


@pytest.mark.parametrize(
    ("urn", "aspect", "value", "complaint"),
    [
        ("urn:li:dataset:orders", "status", {}, "same length"),
        (dataset_urn("a", env="LIVE"), "status", {}, "not a valid origin"),
        (dataset_urn("a" * 500), "status", {}, "512 bytes"),
        (dataset_urn("a"), "status", {"removed": "yes"}, "/removed"),
        (dataset_urn("a"), "status", {"removed": None}, "/removed"),
        (dataset_urn("a"), "deprecation", {"deprecated": True}, "/note"),
        (dataset_urn("a"), "globalTags", {"tags": [{"tag": "pii"}]}, "Invalid urn"),
        (dataset_urn("a"), "globalTags", {"tags": [{"tag": "urn:li:corpuser:a"}]}, "TagUrn"),
        (dataset_urn("a"), "siblings", {"siblings": ["urn:li:tag:a"], "primary": True}, "destin"),
    ],
)
def test_invalid_writes_are_refused(hub, urn, aspect, value, complaint):
    reply = write(hub, urn, aspect, value)
    assert reply.status_code == 400
    assert complaint in reply.text


def test_unknown_fields_are_trimmed(hub, table):
    hub.put(table, status={"removed": True, "fromTheFuture": 1})
    assert hub.aspect(table, "status") == {"removed": True}


def test_error_shapes(hub):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        refused = httpx.post(f"{hub.url}{ENTITY}/scroll", json={}, headers=headers)
        assert refused.status_code == 401
        assert "html" in refused.headers["content-type"]
    assert "stand-in" in httpx.get(f"{hub.url}/config").json()["standIn"]
    assert hub.http.post("/api/graphql").json() == {"error": "No endpoint POST /api/graphql."}
    for body in (b"{", b"{}", b'[{"urn": 1}]', b'[{"urn": "urn:li:tag:a", "status": 1}]'):
        headers = {"Content-Type": "application/json"}
        reply = hub.http.post(f"{ENTITY}/tag/batchGet", content=body, headers=headers)
        assert (reply.status_code, list(reply.json())) == (400, ["error"])


def test_structured_properties_need_a_matching_definition(hub, table):
    urn = "urn:li:structuredProperty:shop.tier"

    def assign(*values):
        value = {"properties": [{"propertyUrn": urn, "values": list(values)}]}
        return write(hub, table, "structuredProperties", value).status_code

    assert assign({"string": "gold"}) == 400
    definition = {
        "qualifiedName": "shop.tier",
        "valueType": "urn:li:dataType:datahub.string",
        "entityTypes": ["urn:li:entityType:datahub.dataset"],
        "allowedValues": [{"value": {"string": "gold"}}, {"value": {"string": "tin"}}],
    }
    hub.put(urn, propertyDefinition=definition)
    assert assign({"double": 1}) == assign({"string": "lead"}) == 400
    assert assign({"string": "gold"}, {"string": "tin"}) == 400
    assert assign({"string": "gold"}) == 200
    assert search(hub, filter=where("structuredProperties.shop.tier", "gold")) == [table]
    clash = definition | {"qualifiedName": "shop_tier"}
    assert "collides" in write(hub, f"{urn}2", "propertyDefinition", clash).text


def test_search_by_words_wildcards_and_filters(fresh_datahub):
    hub = fresh_datahub
    orders, items = hub.dataset("shop.orders"), hub.dataset("shop.order_items", platform="dbt")
    analyst = hub.user("analyst", email="data@example.com")
    assert search(hub, "shop orders") == [orders]
    assert search(hub, "order*", entities=["dataset"]) == [items, orders]
    assert search(hub, "items OR analyst") == [analyst, items]
    assert search(hub, filter=where("platform", "urn:li:dataPlatform:dbt")) == [items]
    assert search(hub, filter=where("email", "data@example.com")) == [analyst]
    first = hub.http.post(f"{ENTITY}/scroll?count=2", json={}).json()
    rest = hub.http.post(f"{ENTITY}/scroll", params={"scrollId": first["scrollId"]}, json={}).json()
    assert rest == {"totalCount": 3, "entities": [{"urn": orders}]}


def test_edges_follow_the_aspects_that_declare_them(hub, table):
    view = hub.dataset(hub.unique(), column_lineage={"key": [(table, "id")]})
    chart = hub.chart(hub.unique(), [table], fields=[(table, "id")])
    job = hub.job(hub.unique(), [view], [table])
    assert hub.incoming(table, "DownstreamOf,Consumes,Produces") == [chart, job, view]
    columns = hub.incoming(field_urn(table, "id"), "DownstreamOf")
    assert {field_urn(view, "key"), field_urn(chart, "id")} <= set(columns)
    hub.soft_delete(view)
    assert hub.incoming(table, "DownstreamOf") == [view]
    hub.put(view, upstreamLineage={"upstreams": []})
    assert hub.incoming(table, "DownstreamOf") == []


def test_a_full_last_page_of_edges_is_followed_by_an_empty_one(hub, table):
    lineage = {"upstreamLineage": {"upstreams": [{"dataset": table, "type": "VIEW"}]}}
    views = [dataset_urn(hub.unique()) for _ in range(20)]
    hub.put_many(dict.fromkeys(views, lineage))
    pages, params = [], {}
    while params is not None:
        body = {"destinationFilter": where("urn", table)}
        page = hub.http.post("/openapi/v3/relationship/scroll", params=params, json=body).json()
        pages.append([edge["source"]["urn"] for edge in page["results"]])
        params = {"scrollId": page["scrollId"]} if "scrollId" in page else None
    assert pages == [sorted(views)[:10], sorted(views)[10:], []]


def test_index_lag_hides_edges_but_not_aspects(hub, table):
    hub.lag(graph=60, search=60)
    name = hub.unique()
    view = hub.dataset(name, upstreams=[table])
    seen = hub.version(view, "status"), hub.incoming(table, "DownstreamOf"), search(hub, name)
    hub.lag()
    assert seen == (1, [], [])
    assert (hub.incoming(table, "DownstreamOf"), search(hub, name)) == ([view], [view])


def test_the_sibling_hook_pairs_dbt_nodes_with_their_tables(hub, table):
    subtype = {"typeNames": ["Source"]}
    source = hub.dataset(hub.unique(), platform="dbt", upstreams=[table], subTypes=subtype)
    model = hub.dataset(hub.unique(), platform="dbt", upstreams=[source])
    built = hub.dataset(hub.unique(), upstreams=[model])
    assert hub.aspect(source, "siblings") == {"siblings": [table], "primary": True}
    assert hub.aspect(built, "siblings") == {"siblings": [model], "primary": False}
    assert hub.aspect(hub.dataset(hub.unique(), upstreams=[source, model]), "siblings") is None


def test_the_feed_starts_at_the_end_and_speaks_avro_json(hub, table):
    def poll(**params):
        params |= {"topic": VERSIONED, "pollTimeoutSeconds": 0}
        return hub.http.get("/openapi/v1/events/poll", params=params).json()

    start = poll()
    for _ in range(2):
        hub.put(table, datasetProperties={"name": "größe"})
    [event] = [json.loads(each["value"]) for each in poll(offsetId=start["offsetId"])["events"]]
    assert (start["count"], event["entityUrn"]) == (0, {"string": table})
    text = event["aspect"]["com.linkedin.pegasus2avro.mxe.GenericAspect"]["value"]
    assert json.loads(text.encode("latin-1")) == {"name": "größe"}
    before = event["previousSystemMetadata"]["com.linkedin.pegasus2avro.mxe.SystemMetadata"]
    assert before["version"] == {"string": "1"}
    assert poll(lookbackWindowDays=1, limit=2)["count"] == 2


def test_pages_show_text_as_text_and_need_no_token(hub, table):
    info = {"status": {"state": "PUBLISHED"}, "created": STAMP, "lastModified": STAMP}
    info |= {"contents": {"text": "<script>x</script>"}, "relatedAssets": [{"asset": table}]}
    document = hub.put("urn:li:document:<b>", documentInfo=info)
    for path in ("/", f"/dataset/{quote(table, safe='')}/Incidents", f"/document/{document}"):
        page = httpx.get(hub.url + path).raise_for_status().text
        assert "stand-in" in page
        assert "urn:li:document:&lt;b&gt;" in page
        assert "<script>" not in page
    assert httpx.get(f"{hub.url}/dataset/{dataset_urn('ghost')}").status_code == 404


def test_injected_faults(hub, table):
    hub.forget_requests()
    hub.inject(body="globalTags", status=429, retry_after=3)
    hub.inject(body="globalTags", lose_reply=True, delay=0.01)
    assert write(hub, table, "globalTags", tags("a")).headers["Retry-After"] == "3"
    with pytest.raises(httpx.RemoteProtocolError):
        write(hub, table, "globalTags", tags("b"), -1)
    assert hub.tags(table) == ["urn:li:tag:b"]
    assert [each["status"] for each in hub.requests(path="async=false")] == [429, 200]


def test_state_survives_a_restart_and_a_torn_last_write(tmp_path):
    state = tmp_path / "datahub" / "state.jsonl"
    with datahub_standin(state_file=state) as first:
        table = first.dataset("orders", ["id"])
        view = first.dataset("view", upstreams=[table])
    with state.open("ab") as file:
        file.write(b'[["urn:li:')
    with datahub_standin(state_file=state) as second:
        second.dataset("orders", ["order_id"])
    with datahub_standin(state_file=state) as third:
        assert third.version(table, "schemaMetadata") == 2
        assert third.aspect(table, "schemaMetadata", 1)["fields"][0]["fieldPath"] == "id"
        assert third.incoming(table, "DownstreamOf") == [view]


def test_somebody_elses_file_is_not_taken_for_state(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("keep me")
    with pytest.raises(SetupError, match="not a state file"), datahub_standin(state_file=notes):
        pass
    assert notes.read_text() == "keep me"


@pytest.mark.parametrize(
    ("condition", "status"),
    [("EQUAL", 200), ("STARTS_WITH", 200), ("IEQUAL", 400), ("START_WITH", 400), ("NEAR", 400)],
)
def test_v3_filters_have_fewer_conditions_than_restli(hub, condition, status):
    only = {
        "and": [
            {"criteria": [{"field": "urn", "values": ["urn:li:tag:a"], "condition": condition}]}
        ]
    }
    assert hub.http.post(f"{ENTITY}/scroll", json={"filter": only}).status_code == status
    edges = hub.http.post("/openapi/v3/relationship/scroll", json={"sourceFilter": only})
    assert edges.status_code == status


def test_without_history_the_version_still_rises(fresh_datahub):
    fresh_datahub.keep_versions(1)
    table = fresh_datahub.dataset("t", globalTags=tags("a"))
    fresh_datahub.put(table, globalTags=tags("b"))
    assert fresh_datahub.version(table, "globalTags") == 2
    assert fresh_datahub.aspect(table, "globalTags", 1) is None


def test_garbage_collection_takes_old_usage_and_leaves_profiles(hub, table):
    hub.usage(table, [1, 29, 31], columns={"größe": 1})
    hub.put(table, datasetProfile={"timestampMillis": 1, "rowCount": 5})
    hub.collect_garbage()
    query = {"urn": table, "entity": "dataset", "aspect": "datasetUsageStatistics"}
    reply = hub.http.post("/aspects?action=getTimeseriesAspectValues", json=query)
    texts = [each["aspect"]["value"] for each in reply.json()["value"]["values"]]
    assert ["größe".encode().decode("latin-1") in text for text in texts] == [True, True]
    assert hub.aspect(table, "datasetProfile")["rowCount"] == 5


def test_an_input_field_makes_a_column_edge_only_with_its_schema_field(hub, table):
    column = field_urn(table, "id")
    hub.chart(hub.unique(), inputFields={"fields": [{"schemaFieldUrn": column}]})
    assert hub.incoming(column, "DownstreamOf") == []
    chart = hub.chart(hub.unique(), fields=[(table, "id")])
    assert hub.incoming(column, "DownstreamOf") == [field_urn(chart, "id")]
