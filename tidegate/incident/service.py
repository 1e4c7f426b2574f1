"""Sends each compensating control once, however often its activity is retried or killed."""

import asyncio
import uuid
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import select

from tidegate.config import Settings
from tidegate.core.value import Value
from tidegate.incident.http import dispatch
from tidegate.incident.model import Control, ControlStep, ControlsView, Receipt
from tidegate.incident.playbooks import grant_for
from tidegate.incident.receipts import idempotency_key, in_doubt, latest, may_send, receipt_for
from tidegate.store import Store
from tidegate.store.tables import claims


class ControlNote(Value):
    """The store's record of one attempt to send a control."""

    format_version: int = 1
    receipt: Receipt
    execution: str
    """Tells a retry, which sends no failed control again, from a replay, which does."""
    nonce: str
    """Tells apart two attempts that note the same at the same moment."""


class ControlSender:
    """Sends a run's controls, and notes each in the store before and after."""

    def __init__(self, settings: Settings, store: Store, run: ControlsView) -> None:
        self._settings = settings
        self._store = store
        self._run = run
        self._report = run.response.alarm
        self._execution = f"{run.id} {run.started_at.isoformat()}"
        self._known = {step.key: step.receipt for step in run.response.steps if step.receipt}
        self._in_flight: dict[str, ControlNote] = {}

    async def recall(self, keys: Iterable[str], known: Mapping[str, Receipt]) -> dict[str, Receipt]:
        """Add to `known` what the store has noted under these keys."""
        notes = await asyncio.to_thread(lambda: {key: self._read(key) for key in keys})
        noted = {key: latest(known.get(key), note.receipt) for key, note in notes.items() if note}
        return {**known, **noted}

    async def send(self, steps: Sequence[ControlStep]) -> tuple[Receipt, ...]:
        """Send the controls that may be sent, and return a receipt for each step."""
        # A retry may skip a control, for its deadline or its grant, that the first attempt sent.
        self._known = await self.recall((step.key for step in steps), self._known)
        receipts = await dispatch(
            self._settings,
            self._report.incident_id,
            [step.control for step in steps],
            self._report.window,
            before=self._note_dispatch,
            after=lambda _, receipt: self.note_outcome(receipt),
        )
        return tuple(latest(self._known.get(each.idempotency_key), each) for each in receipts)

    async def note_outcome(self, receipt: Receipt) -> None:
        """Save a receipt, unless the store has one that proves more."""
        key = receipt.idempotency_key
        while True:
            noted = await asyncio.to_thread(self._read, key)
            # The outcome ends our own doubt, and no other attempt's.
            is_ours = noted is None or noted == self._in_flight.get(key)
            earlier = noted.receipt if noted and not is_ours else self._known.get(key)
            if written := await asyncio.to_thread(self._write, latest(earlier, receipt), noted):
                self._known[key] = written.receipt
                return

    async def _note_dispatch(self, planned: Control) -> Receipt | None:
        """None once the store says that the control may have been sent; else why it is not."""
        incident_id, control = self._report.incident_id, self._as_granted_now(planned)
        key = idempotency_key(incident_id, control)
        if self._run.is_held(control):
            why = "Its grant has come to ask for approval since the run planned it."
            return receipt_for(incident_id, control, "skipped", why)
        while True:
            noted = await asyncio.to_thread(self._read, key)
            if noted:
                self._known[key] = latest(self._known.get(key), noted.receipt)
            earlier = self._known.get(key)
            is_over = noted and noted.execution == self._execution and not noted.receipt.unsettled
            if is_over or not may_send(control, earlier):
                return earlier
            doubt = latest(earlier, in_doubt(incident_id, control))
            if written := await asyncio.to_thread(self._write, doubt, noted):
                self._in_flight[key] = written
                return None

    def _as_granted_now(self, control: Control) -> Control:
        grant = grant_for(control, self._settings.grants)
        assert grant, "only granted controls are dispatched"
        return control.replace(
            requires_approval=grant.requires_approval, honours_key=grant.honours_key
        )

    def _read(self, key: str) -> ControlNote | None:
        """A control is a claim: its idempotency key is held by the address of its latest note."""
        address = self._store.database.scalar(select(claims.c.run_id).filter_by(subject=key))
        return self._store.blobs.get(address, ControlNote) if address else None

    def _write(self, receipt: Receipt, replacing: ControlNote | None) -> ControlNote | None:
        """Save a note, unless another attempt has written since `replacing` was read."""
        note = ControlNote(receipt=receipt, execution=self._execution, nonce=uuid.uuid4().hex)
        blobs = self._store.blobs
        address, former = blobs.put(note), blobs.put(replacing) if replacing else None
        holder = self._store.claims.claim(receipt.idempotency_key, address, instead_of=former)
        return note if holder == address else None
