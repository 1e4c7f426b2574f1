"""The four kinds of run together: a workflow's input, and decoding a run as its own kind."""

from datetime import datetime, timedelta
from typing import Annotated, Self, cast

from pydantic import BeforeValidator, Field, SerializeAsAny, TypeAdapter
from typing_extensions import TypeAliasType

from tidegate.catalog.model import Dataset
from tidegate.catalog.validation.probes import Probes
from tidegate.change.direct.model import Intent
from tidegate.change.model import ChangeRun
from tidegate.core.changes import Ambiguity, Change
from tidegate.core.place import Place
from tidegate.core.value import Value
from tidegate.drift.burst import BurstRun
from tidegate.drift.rules import DriftRun
from tidegate.finops.model import FinOpsRun
from tidegate.incident.model import IncidentReport, IncidentRun, IncidentState
from tidegate.runs.chat import ChatState
from tidegate.runs.keys import Kind, RunKey
from tidegate.runs.state import Run

_CLASSES: dict[Kind, type[Run]] = {
    "drift": DriftRun,
    "change": ChangeRun,
    "finops": FinOpsRun,
    "incident": IncidentRun,
}


def _as_its_kind(value: object) -> object:
    if isinstance(value, dict):
        if "tables" in value:
            return BurstRun.model_validate(value)
        return _CLASSES[RunKey.model_validate(value.get("key")).kind].model_validate(value)
    return value


# A plain alias would not do: Temporal strips `Annotated` from the type of an argument.
AnyRun = TypeAliasType("AnyRun", Annotated[SerializeAsAny[Run], BeforeValidator(_as_its_kind)])
"""A `Run` that is decoded as the class of its kind, and encoded with all of that class's fields."""

_ADAPTER = TypeAdapter(cast(type[Run], AnyRun))


def read_run(text: str) -> Run:
    """Decode a stored run as the class of its kind."""
    return _ADAPTER.validate_json(text)


class RunRequest(Value):
    """A workflow's input. It says what happened, never what is allowed."""

    key: RunKey
    attempt: int = 1
    dataset_urn: str
    table: str
    changes: tuple[Change, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()
    place: Place | None = None
    """Of a drift: where the table is, if it has moved or gone."""
    stated_in: int | None = None
    """The schema version of a drift's changes, if a person stated them."""
    survey: str | None = None
    """Where the store has schema versions that DataHub has not kept."""
    probes: Probes = Probes()
    intent: Intent = Intent()
    """Of a change: its strategy, and the requester's reason."""
    requested_by: str | None = None
    alarm: IncidentReport | None = None
    """The incident report, for an incident run."""
    tables: tuple["RunRequest", ...] = Field(default=(), exclude_if=lambda tables: not tables)
    """Of a burst: the requests with which its tables would have run alone."""
    carried: AnyRun | None = None
    """The state so far. Believed only after continue-as-new."""
    said_in_chat: ChatState = ChatState()
    """Likewise."""
    poll_interval: timedelta | None = None
    """Likewise."""

    @classmethod
    def about(cls, dataset: Dataset, key: RunKey, requested_by: str | None = None) -> Self:
        """A request for the run with this key, as yet with no changes."""
        return cls(key=key, dataset_urn=dataset.urn, table=dataset.table, requested_by=requested_by)

    def new_run(self, now: datetime) -> Run:
        """The state in which a run of this request begins."""
        run = _CLASSES[self.key.kind](
            key=self.key,
            attempt=self.attempt,
            dataset=Dataset(urn=self.dataset_urn, table=self.table, platform=""),
            changes=self.changes,
            ambiguities=self.ambiguities,
            survey=self.survey,
            probes=self.probes,
            requested_by=self.requested_by,
            started_at=now,
            updated_at=now,
            **({"intent": self.intent} if self.key.kind == "change" else {}),
            **({"place": self.place} if self.place else {}),
            **({"response": IncidentState(alarm=self.alarm)} if self.alarm else {}),
        )
        if not self.tables:
            return run
        tables = tuple(each.new_run(now).replace(burst=run.id) for each in self.tables)
        return BurstRun(**dict(run), tables=tables).with_tables(())
