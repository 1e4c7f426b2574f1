"""A DataHub for tests: the stand-in, or a real server named by TIDEGATE_TEST_DATAHUB_URL.

`datahub` is shared by the whole run, so give entities names from `datahub.unique()`.
`fresh_datahub` is always an empty stand-in, and only a stand-in can inject faults.
"""

import os
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from urllib.parse import quote

import httpx
import pytest

STAMP = {"time": 1_700_000_000_000, "actor": "urn:li:corpuser:ingestion"}
TOKEN = "stand-in-token"


def dataset_urn(name, platform="postgres", env="PROD"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},{env})"


def field_urn(dataset, column):
    escaped = column.replace("(", "%28").replace(")", "%29").replace(",", "%2C")
    return f"urn:li:schemaField:({dataset},{escaped})"


def entity_type(urn):
    return urn.split(":")[2]


def schema_metadata(columns, platform="postgres"):
    """`columns` is a list of names, or a mapping from name to native type."""
    types = columns if isinstance(columns, dict) else dict.fromkeys(columns, "text")
    return {
        "schemaName": "schema",
        "platform": f"urn:li:dataPlatform:{platform}",
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": [_schema_field(name, native) for name, native in types.items()],
    }


def _schema_field(name, native="text"):
    numeric = native.lower().startswith(("int", "bigint", "num", "dec", "double", "float"))
    kind = f"com.linkedin.schema.{'Number' if numeric else 'String'}Type"
    return {"fieldPath": name, "nativeDataType": native, "type": {"type": {kind: {}}}}


def label_aspects(labels):
    """Tags and terms, given as URNs, in the two fields that hold them."""
    tags = [{"tag": urn} for urn in labels if entity_type(urn) == "tag"]
    terms = [{"urn": urn} for urn in labels if entity_type(urn) == "glossaryTerm"]
    return {"globalTags": {"tags": tags}, "glossaryTerms": {"terms": terms, "auditStamp": STAMP}}


def _millis(moment):
    return int(moment.timestamp() * 1000)


def _column_edge(downstream, upstreams):
    return {
        "upstreamType": "FIELD_SET",
        "upstreams": [field_urn(*upstream) for upstream in upstreams],
        "downstreamType": "FIELD",
        "downstreams": [field_urn(*downstream)],
    }


def _input_fields(fields):
    return {
        "fields": [
            {"schemaFieldUrn": field_urn(dataset, column), "schemaField": _schema_field(column)}
            for dataset, column in fields
        ]
    }


class DataHub:
    """Writes are synchronous. Builders return the URN, and take further aspects by name."""

    def __init__(self, url, token, *, is_standin):
        self.url = url
        self.token = token
        self.is_standin = is_standin
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=60)

    @staticmethod
    def unique(prefix="t"):
        return f"{prefix}_{uuid.uuid4().hex[:10]}"

    @cached_property
    def graph(self):
        """The SDK's `DataHubGraph`, which is also its emitter."""
        from datahub.ingestion.graph.client import DatahubClientConfig, DataHubGraph

        config = DatahubClientConfig(server=self.url, token=self.token, retry_max_times=0)
        return DataHubGraph(config)

    def emit(self, urn, *aspects):
        """Send the SDK's aspect objects through the SDK's emitter."""
        from datahub.emitter.mcp import MetadataChangeProposalWrapper
        from datahub.emitter.rest_emitter import EmitMode

        proposals = MetadataChangeProposalWrapper.construct_many(urn, aspects)
        self.graph.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)
        return urn

    def put(self, urn, **aspects):
        """Write aspects given as raw JSON."""
        self.put_many({urn: aspects})
        return urn

    def put_many(self, aspects_by_urn):
        body = {}
        for urn, aspects in aspects_by_urn.items():
            entity = {name: {"value": value} for name, value in aspects.items()}
            body.setdefault(entity_type(urn), []).append({"urn": urn, **entity})
        for kind, entities in body.items():
            for start in range(0, len(entities), 500):
                batch = entities[start : start + 500]
                reply = self.http.post(f"/openapi/v3/entity/{kind}?async=false", json=batch)
                assert reply.status_code == 200, reply.text

    def aspect(self, urn, name, version=0):
        """The aspect's value, or None."""
        return self._read(urn, name, version).get("value")

    def version(self, urn, name):
        """The aspect's latest version, or None."""
        found = self._read(urn, name, 0)
        return int(found["systemMetadata"]["version"]) if found else None

    def _read(self, urn, name, version):
        reply = self.http.post(
            f"/openapi/v3/entity/{entity_type(urn)}/batchGet?systemMetadata=true",
            json=[{"urn": urn, name: {"headers": {"If-Version-Match": str(version)}}}],
        )
        return next((entity.get(name, {}) for entity in reply.raise_for_status().json()), {})

    def tags(self, urn):
        return [entry["tag"] for entry in (self.aspect(urn, "globalTags") or {}).get("tags", ())]

    def incoming(self, urn, relationship):
        """Who points at `urn`: try IncidentOn, RelatedAsset or DownstreamOf."""
        reply = self.http.post(
            "/openapi/v3/relationship/scroll",
            params={"relationshipTypes": relationship, "count": 10_000},
            json={
                "destinationFilter": {"and": [{"criteria": [{"field": "urn", "values": [urn]}]}]}
            },
        )
        return sorted(edge["source"]["urn"] for edge in reply.raise_for_status().json()["results"])

    def soft_delete(self, urn):
        self.put(urn, status={"removed": True})

    def hard_delete(self, urn):
        path = f"/openapi/v3/entity/{entity_type(urn)}/{quote(urn, safe='')}"
        self.http.delete(path).raise_for_status()

    def dataset(
        self,
        name,
        columns=None,
        *,
        platform="postgres",
        upstreams=(),
        column_lineage=None,
        siblings=(),
        primary=False,
        properties=None,
        **aspects,
    ):
        """`column_lineage` maps a column to its sources: {"id": [(upstream_urn, "order_id")]}."""
        urn = dataset_urn(name, platform)
        built = {"datasetProperties": {"name": name, "customProperties": properties or {}}}
        if columns is not None:
            built["schemaMetadata"] = schema_metadata(columns, platform)
        lineage = column_lineage or {}
        tables = [*upstreams, *(table for sources in lineage.values() for table, _ in sources)]
        if tables:
            built["upstreamLineage"] = {
                "upstreams": [{"dataset": t, "type": "TRANSFORMED"} for t in dict.fromkeys(tables)],
                "fineGrainedLineages": [_column_edge((urn, c), s) for c, s in lineage.items()],
            }
        if siblings:
            built["siblings"] = {"siblings": list(siblings), "primary": primary}
        self._asset(urn, **built | aspects)
        for sibling in siblings:
            self.put(sibling, siblings={"siblings": [urn], "primary": not primary})
        return urn

    def chart(self, name, inputs=(), *, fields=(), platform="looker", **aspects):
        """`fields` lists the columns that it shows, as (dataset_urn, column)."""
        info = {"title": name, "description": "", "lastModified": {}}
        info["inputs"] = [{"string": urn} for urn in inputs]
        if fields:
            aspects["inputFields"] = _input_fields(fields)
        return self._asset(f"urn:li:chart:({platform},{name})", chartInfo=info, **aspects)

    def dashboard(self, name, charts=(), *, datasets=(), fields=(), platform="looker", **aspects):
        info = {"title": name, "description": "", "lastModified": {}}
        info |= {"charts": list(charts), "datasets": list(datasets)}
        if fields:
            aspects["inputFields"] = _input_fields(fields)
        return self._asset(f"urn:li:dashboard:({platform},{name})", dashboardInfo=info, **aspects)

    def job(self, name, inputs=(), outputs=(), *, column_lineage=None, flow="daily", **aspects):
        """`column_lineage` is {(output_urn, column): [(input_urn, column)]}."""
        edges = [_column_edge(*pair) for pair in (column_lineage or {}).items()]
        return self._asset(
            f"urn:li:dataJob:(urn:li:dataFlow:(airflow,{flow},prod),{name})",
            dataJobInfo={"name": name, "type": {"string": "COMMAND"}},
            dataJobInputOutput={
                "inputDatasets": list(inputs),
                "outputDatasets": list(outputs),
                "fineGrainedLineages": edges,
            },
            **aspects,
        )

    def user(self, name, *, email=None, groups=(), active=True, **aspects):
        info = {"active": active, "displayName": name, "email": email or f"{name}@example.com"}
        if groups:
            aspects["groupMembership"] = {"groups": list(groups)}
        return self.put(f"urn:li:corpuser:{name}", corpUserInfo=info, **aspects)

    def group(self, name, **aspects):
        """Members join through `user(groups=...)`, as in DataHub."""
        info = {"displayName": name, "admins": [], "members": [], "groups": []}
        return self.put(f"urn:li:corpGroup:{name}", corpGroupInfo=info, **aspects)

    def tag(self, name):
        return self.put(f"urn:li:tag:{self.unique()}", tagProperties={"name": name})

    def term(self, name):
        info = {"name": name, "definition": "", "termSource": "INTERNAL"}
        return self.put(f"urn:li:glossaryTerm:{self.unique()}", glossaryTermInfo=info)

    def label(self, dataset, path, *labels, where="edited"):
        """Set a column's tags and terms. `where` is `edited`, `ingested` or `field`."""
        held = label_aspects(labels)
        if where == "field":
            self.put(field_urn(dataset, path), **held)
        elif where == "ingested":
            schema = self.aspect(dataset, "schemaMetadata")
            next(field for field in schema["fields"] if field["fieldPath"] == path).update(held)
            self.put(dataset, schemaMetadata=schema)
        else:
            entries = [entry for entry in self._edited(dataset) if entry["fieldPath"] != path]
            entries.append({"fieldPath": path, **held})
            self.put(dataset, editableSchemaMetadata={"editableSchemaFieldInfo": entries})

    def edited_labels(self, dataset, path):
        entry = next((each for each in self._edited(dataset) if each["fieldPath"] == path), {})
        tags = [each["tag"] for each in entry.get("globalTags", {}).get("tags", ())]
        return tags + [each["urn"] for each in entry.get("glossaryTerms", {}).get("terms", ())]

    def _edited(self, dataset):
        edited = self.aspect(dataset, "editableSchemaMetadata") or {}
        return edited.get("editableSchemaFieldInfo", [])

    def domain(self, name, *assets):
        urn = self.put(f"urn:li:domain:{self.unique()}", domainProperties={"name": name})
        self.put_many({asset: {"domains": {"domains": [urn]}} for asset in assets})
        return urn

    def model(self, name, inputs=(), *, env="PROD", properties=None, **aspects):
        """An ML model, fed through one feature that comes from the `inputs`."""
        feature = self._asset(
            f"urn:li:mlFeature:({name},input)", mlFeatureProperties={"sources": list(inputs)}
        )
        return self._asset(
            f"urn:li:mlModel:(urn:li:dataPlatform:mlflow,{name},{env})",
            mlModelProperties={"mlFeatures": [feature], **(properties or {})},
            **aspects,
        )

    def assertion(self, dataset, *results, description="Ids are unique", name=None):
        """`results` are SUCCESS, FAILURE, ERROR or INIT, oldest first."""
        custom = {"type": "test", "entity": dataset}
        urn = self.put(
            f"urn:li:assertion:{name or self.unique()}",
            assertionInfo={"type": "CUSTOM", "description": description, "customAssertion": custom},
        )
        for number, result in enumerate(results):
            event = {"timestampMillis": STAMP["time"] + number, "runId": str(number)}
            event |= {"assertionUrn": urn, "asserteeUrn": dataset, "status": "COMPLETE"}
            self.put(urn, assertionRunEvent=event | {"result": {"type": result}})
        return urn

    def usage(self, dataset, days_ago, *, users=None, columns=None, **fields):
        """The same daily bucket for each of `days_ago`, where 0 is today in UTC.

        `users` and `columns` map names to queries. With neither, the table was idle.
        """
        users, columns = users or {}, columns or {}
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        bucket = {
            "eventGranularity": {"unit": "DAY", "multiple": 1},
            "totalSqlQueries": sum(users.values()) or max(columns.values(), default=0),
            "uniqueUserCount": len(users),
            "userCounts": [{"user": f"urn:li:corpuser:{u}", "count": n} for u, n in users.items()],
            "fieldCounts": [{"fieldPath": path, "count": n} for path, n in columns.items()],
        }
        for days in days_ago:
            start = {"timestampMillis": _millis(today - timedelta(days=days))}
            self.put(dataset, datasetUsageStatistics=bucket | start | fields)

    def playbook(self, urn, action=None, webhook=None):
        """Sets an incident playbook, or half of one, defining its properties if need be."""
        given = {"tidegate.businessAction": action, "tidegate.remediationWebhook": webhook}
        kinds = ("dataset", "dataJob", "dataFlow", "chart", "dashboard", "mlModel")
        entries = []
        for name, value in given.items():
            held = f"urn:li:structuredProperty:{name}"
            if self.aspect(held, "propertyDefinition") is None:
                definition = {
                    "qualifiedName": name,
                    "valueType": "urn:li:dataType:datahub.string",
                    "entityTypes": [f"urn:li:entityType:datahub.{kind}" for kind in kinds],
                }
                self.put(held, propertyDefinition=definition)
            if value is not None:
                entries.append({"propertyUrn": held, "values": [{"string": value}]})
        return self.put(urn, structuredProperties={"properties": entries})

    def _asset(self, urn, *, owners=(), **aspects):
        if owners:
            entries = [{"owner": owner, "type": "TECHNICAL_OWNER"} for owner in owners]
            aspects["ownership"] = {"owners": entries}
        return self.put(urn, **{"status": {"removed": False}} | aspects)

    def inject(self, **fault):
        """Takes the fields of a `Fault`."""
        self._control("POST", "faults", json=fault)

    def requests(self, **match):
        """Logged requests that match `method`, `path` and `body`."""
        return self._control("GET", "requests", params=match).json()

    def forget_requests(self):
        self._control("DELETE", "requests")

    def lag(self, **seconds):
        """Hold back the `graph`, `search` or `timeseries` index. No arguments: catch up."""
        self._control("PUT", "index-lag", json=seconds)

    def keep_versions(self, most):
        """Keep so many versions of each aspect. With 1, no earlier one is kept."""
        self._control("PUT", "retained-versions", params={"most": most})

    def collect_garbage(self, now=None, days=30):
        """Run datahub-gc at `now`: usage and operation points older than `days` are deleted."""
        before = (now or datetime.now(UTC)) - timedelta(days=days)
        self._control("POST", "gc", params={"before": _millis(before)})

    def token_with(self, policies):
        """Make a token that has only these policies, each with the fields of a `Policy`."""
        token = self.unique("token")
        self._control("PUT", f"tokens/{token}", json=list(policies))
        return token

    def _control(self, method, path, **options):
        if not self.is_standin:
            pytest.skip("only the stand-in injects faults and logs requests")
        return self.http.request(method, f"/_standin/{path}", **options).raise_for_status()


@contextmanager
def datahub_standin(token=TOKEN, state_file=None):
    from tests.fakes.datahub import create_app
    from tests.fakes.faults import install_faults
    from tests.fakes.serving import serve_in_thread

    app = create_app(token, state_file)
    install_faults(app)
    with serve_in_thread(app) as url:
        hub = DataHub(url, token, is_standin=True)
        try:
            yield hub
        finally:
            hub.http.close()


@pytest.fixture(scope="session")
def datahub():
    if url := os.environ.get("TIDEGATE_TEST_DATAHUB_URL"):
        hub = DataHub(url, os.environ.get("TIDEGATE_TEST_DATAHUB_TOKEN"), is_standin=False)
        yield hub
        hub.http.close()
    else:
        with datahub_standin() as hub:
            yield hub


@pytest.fixture
def fresh_datahub():
    with datahub_standin() as hub:
        yield hub
