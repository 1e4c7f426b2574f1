"""Times `tidegate finops scan` on 1,000 and on 10,000 datasets.

DataHub is a light mock in this process, which makes its answers up from each table's number and
counts the requests in flight. The command runs in a process of its own.

It holds what Snowflake's ingestion leaves by default: 30 days of usage, no bucket for an idle day,
and sampled profiles. The store has the days before those, as earlier scans would have left them.
"""

import json
import os
import re
import tempfile
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from tests.benchmarks.large_project import compare, measure
from tidegate.catalog.observed import Span
from tidegate.catalog.usage import DAY
from tidegate.catalog.usage_history import UsageHistory
from tidegate.store import Store

DAYS, DAY_MILLIS = 30, 86_400_000
TODAY = int(time.time() * 1000) // DAY_MILLIS * DAY_MILLIS
# Tables form chains of five. In every other chain the last one is read.
CHAIN = 5
COLUMNS = 100


def urn_of(number):
    return f"urn:li:dataset:(urn:li:dataPlatform:snowflake,db.mart.table_{number},PROD)"


def number_of(urn):
    return int(re.search(r"table_(\d+)", urn)[1])


def series(points):
    values = [{"aspect": {"value": json.dumps(point)}} for point in points]
    return json.dumps({"value": {"values": values}})


def usage(queries):
    users = [{"user": "urn:li:corpuser:analyst", "count": queries}]
    counts = {"totalSqlQueries": queries, "userCounts": users}
    return series({"timestampMillis": TODAY - ago * DAY_MILLIS, **counts} for ago in range(DAYS))


IDLE, BUSY = series([]), usage(7)
SAMPLE = {"timestampMillis": TODAY, "partitionSpec": {"type": "QUERY", "partition": "SAMPLE"}}
SCHEMA = {"fields": [{"fieldPath": f"column_{column}"} for column in range(COLUMNS)]}


def entity(urn, aspects):
    number = number_of(urn)
    found = {"urn": urn, "datasetKey": {"value": {}}}
    if "schemaMetadata" in aspects:
        found["schemaMetadata"] = {"value": SCHEMA, "systemMetadata": {"lastObserved": TODAY}}
    if number % CHAIN and "upstreamLineage" in aspects:
        parent = urn_of(number - 1)
        columns = [
            {
                "upstreams": [f"urn:li:schemaField:({parent},column_{column})"],
                "downstreams": [f"urn:li:schemaField:({urn},column_{column})"],
            }
            for column in range(COLUMNS)
        ]
        lineage = {"upstreams": [{"dataset": parent}], "fineGrainedLineages": columns}
        found["upstreamLineage"] = {"value": lineage}
    return found


def edges_into(urns):
    for urn in urns:
        if (child := number_of(urn) + 1) % CHAIN:
            ends = {"source": {"urn": urn_of(child)}, "destination": {"urn": urn}}
            yield {"relationshipType": "DownstreamOf", **ends}


def answer(path, query, body, size):
    if path == "/aspects":
        number = number_of(body["urn"])
        if body["aspect"] == "datasetProfile":
            return series([SAMPLE | {"sizeInBytes": number * 10**9}])
        return BUSY if number % (2 * CHAIN) == CHAIN - 1 else IDLE
    if path.endswith("/batchGet"):
        return json.dumps({"dataset": [entity(each["urn"], each) for each in body["dataset"]]})
    if path.endswith("/entity/scroll") and "filter" in body:
        fields = body["filter"]["and"][0]["criteria"][0]["values"]
        tables = {field.rpartition(",")[0] for field in fields if body["entities"] == ["dataset"]}
        return json.dumps({"entities": [edge["source"] for edge in edges_into(tables)]})
    if path.endswith("/entity/scroll"):
        start = int(query.get("scrollId", [0])[0])
        end = min(start + int(query["count"][0]), size)
        page = [{"urn": urn_of(number)} for number in range(start, end)]
        return json.dumps({"entities": page, "scrollId": str(end) if end < size else None})
    asked = "DownstreamOf" in query["relationshipTypes"]
    urns = body["destinationFilter"]["and"][0]["criteria"][0]["values"] if asked else []
    return json.dumps({"results": list(edges_into(urns))})


class Mock(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, size):
        super().__init__(("127.0.0.1", 0), Handler)
        self.size, self.lock = size, threading.Lock()
        self.requests = self.in_flight = self.most_in_flight = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        mock, url = self.server, urlsplit(self.path)
        with mock.lock:
            mock.requests += 1
            mock.in_flight += 1
            mock.most_in_flight = max(mock.most_in_flight, mock.in_flight)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = answer(url.path, parse_qs(url.query), body, mock.size).encode()
        time.sleep(0.005)  # so that requests overlap, as they do at a real server
        with mock.lock:
            mock.in_flight -= 1
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def fill_store(file, size):
    today = datetime.fromtimestamp(TODAY / 1000, UTC)
    watched = Span(today - 100 * DAY, today - 7 * DAY)
    history = UsageHistory(inferred=(watched,), first_active=watched.since)
    Store(f"sqlite:///{file}").usage.save(dict.fromkeys(map(urn_of, range(size)), history), today)


def scan(size):
    with Mock(size) as mock, tempfile.TemporaryDirectory() as name:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        configuration = Path(name, "tidegate.toml")
        configuration.write_text(f'data_dir = "{name}"\n[finops.prices]\nsnowflake = 23\n')
        fill_store(Path(name, "store.db"), size)
        os.environ["TIDEGATE_CONFIG"] = str(configuration)
        os.environ["DATAHUB_GMS_URL"] = f"http://127.0.0.1:{mock.server_port}"
        cost = measure(Path(name), "tidegate", "finops", "scan", "--json")
        mock.shutdown()
        stored = Path(name, "store.db").stat().st_size
    verdicts = Counter(each["verdict"] for each in json.loads(cost.output)["datasets"])
    assert verdicts == {"candidate": size // 2, "in_use": size // 2}, verdicts
    print(f"{size:,} datasets: {mock.requests:,} requests, at most {mock.most_in_flight} at once")
    print(f"  {cost.megabytes:.0f} MB of memory, and a store of {stored / 10**6:.1f} MB")
    return cost


if __name__ == "__main__":
    small, large = scan(1_000), scan(10_000)
    print(compare("10,000 datasets", large, "1,000", small))
    assert large.megabytes < 500
    assert large.cpu_seconds <= 12 * small.cpu_seconds
