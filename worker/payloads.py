"""Keeps every payload small: a large one is compressed, and a very large one goes to the store."""

import asyncio
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import structlog
from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    ExternalStorage,
    PayloadCodec,
    StorageDriver,
    StorageDriverClaim,
    StorageDriverRetrieveContext,
    StorageDriverStoreContext,
)

from tidegate.core.errors import TidegateError
from tidegate.core.value import digest_of
from tidegate.runs.sizes import FOR_SHOWING, LARGEST_PAYLOAD, LARGEST_PLAIN

if TYPE_CHECKING:
    from tidegate.store import Store

_COMPRESSED = b"binary/zlib"
_LARGEST_EXPANDED = 64 * 1024 * 1024
_PATIENCE_SECONDS = 3
"""Well within the time that Temporal gives a workflow task."""


class CompressingCodec(PayloadCodec):
    """Compresses large payloads before `encryption` gets them, since ciphertext does not shrink."""

    def __init__(self, encryption: PayloadCodec) -> None:
        self._encryption = encryption

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        encoded = await self._encryption.encode([_compressed(each) for each in payloads])
        for before, after in zip(payloads, encoded, strict=True):
            if FOR_SHOWING in before.metadata:
                after.metadata[FOR_SHOWING] = b"true"
        return encoded

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [_expanded(each) for each in await self._encryption.decode(payloads)]


class StoreDriver(StorageDriver):
    """Keeps payloads among the store's blobs, as the codec left them, so encrypted if need be."""

    def __init__(self, store_url: str) -> None:
        self._store_url = store_url

    def name(self) -> str:
        return "tidegate-store"

    async def store(
        self, context: StorageDriverStoreContext, payloads: Sequence[Payload]
    ) -> list[StorageDriverClaim]:
        return [StorageDriverClaim({"address": await self._put(each)}) for each in payloads]

    async def retrieve(
        self, context: StorageDriverRetrieveContext, claims: Sequence[StorageDriverClaim]
    ) -> list[Payload]:
        return [await asyncio.to_thread(self._get, each.claim_data["address"]) for each in claims]

    @cached_property
    def _store(self) -> "Store":
        from tidegate.store import Store  # slow to import, and seldom needed

        return Store(self._store_url)

    async def _put(self, payload: Payload) -> str:
        data = payload.SerializeToString(deterministic=True)
        writing = asyncio.to_thread(self._store.blobs.put_bytes, data)
        if FOR_SHOWING not in payload.metadata:
            return await writing
        try:
            await asyncio.wait_for(writing, _PATIENCE_SECONDS)
        except (TidegateError, TimeoutError) as error:
            structlog.get_logger().warning("run_shown_in_outline", reason=str(error))
        return digest_of(data)

    def _get(self, address: str) -> Payload:
        return Payload.FromString(self._store.existing().blobs.get_bytes(address))


def external_storage(store_url: str) -> ExternalStorage:
    """Have the SDK put in the store the payloads that are too large, or only for showing."""
    driver = StoreDriver(store_url)

    def select(_context: object, payload: Payload) -> StorageDriver | None:
        is_stored = FOR_SHOWING in payload.metadata or payload.ByteSize() > LARGEST_PAYLOAD
        return driver if is_stored else None

    return ExternalStorage(drivers=[driver], driver_selector=select, payload_size_threshold=0)


def _compressed(payload: Payload) -> Payload:
    if len(payload.data) <= LARGEST_PLAIN:
        return payload
    data = zlib.compress(payload.SerializeToString(deterministic=True))
    return Payload(metadata={"encoding": _COMPRESSED}, data=data)


def _expanded(payload: Payload) -> Payload:
    """One that is corrupt, or absurdly large, is left to fail as any unreadable payload does."""
    if payload.metadata.get("encoding") != _COMPRESSED:
        return payload
    expander = zlib.decompressobj()
    try:
        data = expander.decompress(payload.data, _LARGEST_EXPANDED)
        return Payload.FromString(data) if expander.eof else payload
    except (zlib.error, DecodeError):
        return payload
