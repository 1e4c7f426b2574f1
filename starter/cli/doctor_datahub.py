"""Tries on DataHub each kind of read and write that runs make, for `tidegate doctor`."""

import asyncio
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

from starter.cli.doctor_results import Check, checked, failed
from tidegate.catalog.labels import field_urn
from tidegate.catalog.properties import LAST_VERDICT
from tidegate.clients.datahub import ABSENT, DataHubClient, DataHubReader
from tidegate.clients.datahub.reader import read_tables
from tidegate.clients.datahub.schema_history import TO_KEEP_VERSIONS
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json, edit_aspect
from tidegate.config import Settings
from tidegate.core.errors import Conflict, Refused, SetupError, TidegateError
from tidegate.core.prose import paragraph
from tidegate.core.urns import tag_urn
from tidegate.core.wording import count, listed
from tidegate.runs.approval import approver_urns

SCRATCH = "urn:li:dataset:(urn:li:dataPlatform:tidegate,tidegate_doctor,TEST)"
# Edit Entity implies the right to read, so reads are tried on a dataset that no policy lists.
_UNEDITED = "urn:li:dataset:(urn:li:dataPlatform:tidegate,tidegate_absent,TEST)"
_INCIDENT = "urn:li:incident:tidegate-doctor"
_DOCUMENT = "urn:li:document:tidegate-doctor"
_ASSERTION = "urn:li:assertion:tidegate-doctor"
_QUERY = "urn:li:query:tidegate-doctor"
_COLUMN = "scratch"
_NOTE = "A trial by tidegate doctor."
_OLDEST_VERSION = (1, 6)
_CLOUD_VERSIONS = (0, 3)
_NO_SUCH_VERSION = 2**31 - 1
_DEFAULT_RETENTION = timedelta(days=30)
_TIMESERIES = {
    "usage": ("datasetUsageStatistics", "`finops`, and usage in `change`"),
    "profiles": ("datasetProfile", "sizes in `finops`, and profiles in `drift`"),
    "operations": ("operation", "`finops`"),
}


async def check_server(settings: Settings, client: DataHubClient) -> str:
    """Check DataHub's version, and that the token can read."""
    version = await client.server_version()
    numbers = re.match(r"v?(\d+)\.(\d+)", version)
    release = (int(numbers[1]), int(numbers[2])) if numbers else None
    is_comparable = release not in (None, _CLOUD_VERSIONS)
    if release and is_comparable and release < _OLDEST_VERSION:
        raise SetupError(
            f"DataHub at {settings.datahub.url} is {version}, and tidegate needs 1.6 or later.",
            "Upgrade it.",
        )
    await _batch_read(client)
    await _relationships(client)
    await DataHubReader(client, settings.datahub).members(
        approver_urns(settings.approval.approvers)
    )
    doubt = "" if is_comparable else " Only `doctor --write` can tell whether it is new enough."
    return f"{version} at {settings.datahub.url}; aspects and lineage can be read.{doubt}"


def retention_note(settings: Settings) -> Check:
    """Name the setting by which DataHub deletes usage, and say what that means for FinOps."""
    kept, window = _DEFAULT_RETENTION.days, settings.finops.window.days
    meaning = (
        f"Scans keep their own daily summaries, so scan at least that often to fill finops.window "
        f"({count(window, 'day')})."
        if window >= kept
        else f"finops.window ({count(window, 'day')}) fits within that default."
    )
    setting = f"datahub-gc deletes usage after truncate_indices_retention_days, {kept} by default."
    return Check(name="Usage retention", status="ok", detail=f"{setting} {meaning}")


async def try_reads(client: DataHubClient) -> list[Check]:
    """Make each kind of read once."""
    return await asyncio.gather(
        checked("Read aspects", _batch_read(client)),
        checked("Read lineage", _relationships(client)),
        checked("Search", _search(client)),
        checked("Read test results", _timeseries(client, _ASSERTION, "assertionRunEvent")),
        *(
            checked(f"Read {name}", _timeseries(client, _UNEDITED, aspect), only_for=feature)
            for name, (aspect, feature) in _TIMESERIES.items()
        ),
        checked(
            "Read query counts",
            _timeseries(client, _QUERY, "queryUsageStatistics"),
            only_for="usage in `change`",
        ),
        checked("Read change feed", _change_feed(client), only_for="`watch`"),
    )


async def _batch_read(client: DataHubClient) -> str:
    others = (_INCIDENT, _DOCUMENT, _ASSERTION, _QUERY, "urn:li:corpuser:tidegate-doctor")
    await client.read_values((_UNEDITED, LAST_VERDICT.urn, *others), "status")
    return "Entities of several types can be read in one batch."


async def _relationships(client: DataHubClient) -> str:
    await anext(client.relationships(["DownstreamOf"], [SCRATCH]), None)
    return "Relationships can be scrolled."


async def _search(client: DataHubClient) -> str:
    await anext(client.search("dataset", "tidegate_doctor"), None)
    await anext(client.having("corpuser", "email", "doctor@tidegate.invalid"), None)
    return "Datasets can be found by name, and users by e-mail address."


async def _timeseries(client: DataHubClient, urn: str, aspect: str) -> str:
    try:
        await client.timeseries(urn, aspect, most=1)
    except Refused as error:
        raise SetupError(str(error)) from None
    return f"The {aspect} timeseries can be read."


async def _change_feed(client: DataHubClient) -> str:
    await client.changes(None)
    return "The metadata change log can be polled."


class WriteTrial:
    """Makes each kind of write on a soft-deleted scratch dataset, and takes it back."""

    def __init__(self, settings: Settings, client: DataHubClient) -> None:
        self._settings = settings.datahub
        self._client = client
        self._now = datetime.now(UTC)
        self._stamp = edits.stamp(self._now, settings.datahub.actor)

    async def run(self) -> list[Check]:
        """Try compare-and-set, and then, if that works, everything else."""
        first = await checked("Compare-and-set", self._compare_and_set())
        if first.status != "ok":
            return [first.replace(detail=f"{first.detail} No other write was tried.")]
        rest = await asyncio.gather(
            checked("Schema history", self._history()),
            checked("Write tag", self._tag()),
            checked("Write link", self._link()),
            checked("Write deprecation", self._deprecation(SCRATCH, "dataset")),
            self._property(),
            checked("Write column tag", self._column_tag()),
            checked("Write column notice", self._column_deprecation(), only_for="`change`"),
            checked("Write incident", self._incident()),
            checked("Write Document", self._document()),
            checked("Write assertion", self._assertion(), only_for="evidence in `change`"),
        )
        patterns = self._settings.write_allowlist
        allowed = [await self._allow_list(patterns)] if patterns else []
        return [first, *rest, *allowed]

    async def _compare_and_set(self) -> str:
        await self._edit(SCRATCH, "status", edits.set_removed(True))
        found = await self._client.read(SCRATCH, "schemaMetadata")
        stale = await self._write_schema(found.version if found else ABSENT)
        await self._write_schema(stale)
        with suppress(Conflict):
            await self._write_schema(stale)
            raise SetupError(
                "DataHub accepted a write with a stale version, so a write could land twice.",
                "Upgrade it, or remove the proxy that drops If-Version-Match from request bodies.",
            )
        return f"A stale write to the soft-deleted {SCRATCH} was refused with 412."

    async def _write_schema(self, if_version: int) -> int:
        """Make a new version. Its column stays the same, so that no watcher sees drift."""
        text: Json = {"type": {"com.linkedin.schema.StringType": {}}}
        schema = {
            "schemaName": "tidegate_doctor",
            "platform": "urn:li:dataPlatform:tidegate",
            "version": 0,
            "hash": uuid.uuid4().hex,
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
            "fields": [{"fieldPath": _COLUMN, "nativeDataType": "text", "type": text}],
        }
        return await self._client.write(SCRATCH, "schemaMetadata", schema, if_version)

    async def _history(self) -> str:
        latest = await self._client.read(SCRATCH, "schemaMetadata")
        if latest and await self._client.read(SCRATCH, "schemaMetadata", latest.version - 1):
            return "Earlier schema versions are kept, and can be read."
        raise SetupError(
            "DataHub keeps no earlier schema versions, so `drift` cannot see what changed.",
            f"On its server, {TO_KEEP_VERSIONS}",
        )

    async def _tag(self) -> str:
        tag = tag_urn(self._settings.pending_tag)
        await self._edit(SCRATCH, "globalTags", edits.add_tag(tag), edits.remove_tag(tag))
        return "A tag was put on, and taken off."

    async def _link(self) -> str:
        link = edits.add_link("https://tidegate.invalid", _NOTE, self._stamp)
        await self._edit(SCRATCH, "institutionalMemory", link, _replace({"elements": []}))
        return "A link was added, and removed."

    async def _deprecation(self, urn: str, kind: str) -> str:
        notice = edits.deprecation(paragraph(_NOTE), self._settings.actor, self._now)
        await self._edit(
            urn, "deprecation", _replace(notice), edits.undo_deprecation(lambda _: True)
        )
        return f"A {kind} was deprecated, and that was withdrawn."

    async def _column_deprecation(self) -> str:
        column = field_urn(SCRATCH, _COLUMN)
        await self._edit(column, "status", edits.set_removed(True))
        return await self._deprecation(column, "column")

    async def _property(self) -> Check:
        async def assign() -> str:
            if not await self._client.read(LAST_VERDICT.urn, "propertyDefinition"):
                return ""
            on, off = (edits.assign({LAST_VERDICT: value}) for value in ("trial", None))
            await self._edit(SCRATCH, "structuredProperties", on, off)
            return "A structured property was set, and removed."

        line = await checked("Write property", assign())
        untried = "Not tried, since ours are not defined. Run `tidegate init --datahub` first."
        return line if line.detail else line.replace(status="warning", detail=untried)

    async def _column_tag(self) -> str:
        on = edits.add_field_labels({_COLUMN: [tag_urn(self._settings.pending_tag)]}, self._stamp)
        off = _replace({"editableSchemaFieldInfo": []})
        await self._edit(SCRATCH, "editableSchemaMetadata", on, off)
        return "A column was tagged, and the tag taken off."

    async def _incident(self) -> str:
        raised = edits.raise_incident(_NOTE, _NOTE, [SCRATCH], "", self._stamp)(None)
        # Born resolved, so that it alerts nobody.
        resolved = edits.settle_incident(resolved=True, message=_NOTE, when=self._stamp)(raised)
        await self._edit(_INCIDENT, "incidentInfo", _replace(resolved))
        return "A resolved incident was written."

    async def _document(self) -> str:
        document = edits.publish_document(_NOTE, _NOTE, [SCRATCH], {}, self._stamp)(None)
        await self._edit(_DOCUMENT, "status", edits.set_removed(True))
        await self._edit(_DOCUMENT, "documentSettings", edits.unlist_document())
        await self._edit(_DOCUMENT, "documentInfo", _replace(document))
        return "A soft-deleted Document was written."

    async def _assertion(self) -> str:
        info = {
            "type": "CUSTOM",
            "customAssertion": {"type": "tidegate doctor", "entity": SCRATCH},
            "lastUpdated": self._stamp,
        }
        result = {
            "timestampMillis": self._stamp["time"],
            "runId": "doctor",
            "assertionUrn": _ASSERTION,
            "asserteeUrn": SCRATCH,
            "status": "COMPLETE",
            "result": {"type": "SUCCESS"},
        }
        await self._edit(_ASSERTION, "status", edits.set_removed(True))
        await self._edit(_ASSERTION, "assertionInfo", _replace(info))
        await self._client.add_point(_ASSERTION, "assertionRunEvent", result)
        return "A soft-deleted assertion and its result were written."

    async def _allow_list(self, patterns: Sequence[str]) -> Check:
        """A pattern without a match only warns, since it may be for tables that are yet to come."""
        name = "Write allow-list"
        try:
            samples = await _one_for_each(self._client, patterns)
        except TidegateError as error:
            return failed(name, error)
        line = await checked(name, self._may_edit(sorted(set(samples.values()))))
        unmatched = [repr(each) for each in patterns if each not in samples]
        if line.status != "ok" or not unmatched:
            return line
        detail = f"No dataset matches {listed(unmatched)}. Correct that, or ingest those datasets."
        return line.replace(status="warning", detail=f"{line.detail} {detail}")

    async def _may_edit(self, samples: Sequence[str]) -> str:
        """Ask to write to real tables at a version that they lack: 412 means that we may."""
        tables = await read_tables(self._client, samples)
        urns = [asset.urn for table in tables for asset in table if asset.live]
        for urn, held in (await self._client.read_values(urns, "globalTags")).items():
            with suppress(Conflict):
                unchanged = held["globalTags"] or {"tags": []}
                await self._client.write(urn, "globalTags", unchanged, _NO_SUCH_VERSION)
        if not urns:
            raise SetupError(
                "datahub.write_allowlist matches no dataset in DataHub.",
                "Correct it, or ingest those datasets.",
            )
        return f"The token may edit the {count(len(urns), 'dataset')} tried. None was changed."

    async def _edit(self, urn: str, aspect: str, *steps: AspectEdit) -> None:
        for edit in steps:
            await edit_aspect(self._client, urn, aspect, edit)


def _replace(value: Json | None) -> AspectEdit:
    return lambda _: value


async def _one_for_each(client: DataHubClient, patterns: Sequence[str]) -> dict[str, str]:
    """Find the first dataset that each pattern matches, for those that match any."""
    found: dict[str, str] = {}
    async for urn in client.search("dataset"):
        found = {each: urn for each in patterns if urn == each or fnmatchcase(urn, each)} | found
        if found.keys() >= set(patterns):
            break
    return found
