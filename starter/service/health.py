"""What a supervisor and a load balancer ask."""

import asyncio
from datetime import timedelta

from fastapi import APIRouter

from starter.service.backend import TheBackend, TheDirectory

router = APIRouter(tags=["health"])


@router.get("/healthz", openapi_extra={"security": []})
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", openapi_extra={"security": []})
async def ready(backend: TheBackend, directory: TheDirectory) -> dict[str, str]:
    """Temporal and the store answer, which is all that an approval needs."""
    await directory.temporal.service_client.check_health(timeout=timedelta(seconds=3))
    await asyncio.to_thread(backend.store.tokens.by_secret, "")
    return {"status": "ok"}
