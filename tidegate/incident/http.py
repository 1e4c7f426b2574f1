"""Sends compensating controls: once each, to the granted address only, within one deadline."""

import asyncio
import logging
import ssl
import urllib.request
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx

from tidegate.config import Settings
from tidegate.config.incidents import Grant, is_loopback, query_values
from tidegate.core.errors import SetupError
from tidegate.incident.model import Control, Receipt, Window
from tidegate.incident.playbooks import grant_for
from tidegate.incident.receipts import (
    MOST_REPLY_BYTES,
    classify,
    idempotency_key,
    in_doubt,
    receipt_for,
    request_body,
)

Before = Callable[[Control], Awaitable[Receipt | None]]
"""Awaited just before a control is sent. A receipt that it returns stands, and nothing is sent."""
After = Callable[[Control, Receipt], Awaitable[None]]
"""Awaited with the outcome of each control that `Before` let through."""

_TOO_LATE = "The deadline came before it could be sent."
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_sending: ContextVar[bool] = ContextVar("sending a control", default=False)

# At debug level httpcore logs a reply's headers, and a redirect's Location repeats the query.
logging.getLogger("httpcore.http11").addFilter(lambda _: not _sending.get())


async def dispatch(
    settings: Settings,
    incident_id: str,
    controls: Sequence[Control],
    window: Window | None = None,
    *,
    before: Before | None = None,
    after: After | None = None,
) -> tuple[Receipt, ...]:
    """Send the controls and return their receipts, in order. The caller must obtain approval."""
    slots = asyncio.Semaphore(settings.incidents.concurrency)
    clock = asyncio.get_running_loop().time
    deadline = clock() + settings.incidents.deadline.total_seconds()

    async def one(control: Control) -> Receipt:
        grant = grant_for(control, settings.grants)
        if grant is None:
            reason = control.objection or "Its grant was withdrawn after the run had planned it."
            return receipt_for(incident_id, control, "skipped", reason)
        async with slots:
            if clock() >= deadline:
                return receipt_for(incident_id, control, "skipped", _TOO_LATE)
            if before and (earlier := await before(control)):
                return earlier
            receipt = await send(grant, incident_id, control, window, seconds=deadline - clock())
        if after:
            await after(control, receipt)
        return receipt

    # A hook that fails must not cut off the requests in flight, and so put them in doubt.
    tasks = [asyncio.ensure_future(one(control)) for control in controls]
    await asyncio.gather(*tasks, return_exceptions=True)
    return tuple(task.result() for task in tasks)


async def send(
    grant: Grant, incident_id: str, control: Control, window: Window | None, *, seconds: float
) -> Receipt:
    """Make one attempt, of `seconds` in all. Whatever the network does, it returns a receipt."""

    def never_sent(why: str) -> Receipt:
        return receipt_for(incident_id, control, "failed", f"It was never sent. {why}")

    if seconds <= 0:
        return receipt_for(incident_id, control, "skipped", _TOO_LATE)
    try:
        token = grant.token.require("the receiver") if grant.token else None
    except SetupError as error:
        return never_sent(str(error))
    headers = {
        "Accept": "application/json",
        "Accept-Encoding": "identity",
        "Idempotency-Key": idempotency_key(incident_id, control),
        "User-Agent": "tidegate",
        **({"Authorization": f"Bearer {token}"} if token else {}),
    }
    exchange = _Exchange()
    trouble = ""
    try:
        async with asyncio.timeout(seconds):
            await exchange.post(grant.endpoint, headers, request_body(incident_id, control, window))
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, zlib.error) as error:
        trouble = _trouble(error)
    if not exchange.started:
        return never_sent(trouble)
    sent = in_doubt(incident_id, control)
    if exchange.status is None:
        return sent.replace(reason=f"It may have been sent, and no reply came. {trouble}")
    secrets = query_values(grant.endpoint) | ({token} if token else set())
    receipt = classify(sent, exchange.status, exchange.body, secrets)
    return receipt.replace(reason=f"{receipt.reason} {trouble}".strip())


class _TooLong(ValueError):
    pass


@dataclass
class _Exchange:
    """How far one request got."""

    started: bool = False
    status: int | None = None
    body: bytes = b""
    """Empty unless it was read to its end."""

    async def post(self, endpoint: str, headers: Mapping[str, str], body: object) -> None:
        request = httpx.Request(
            "POST", endpoint, headers=headers, json=body, extensions={"trace": self._trace}
        )
        mark = _sending.set(True)
        try:
            # A bare transport logs no URL, follows no redirect and keeps no cookie. Its connection
            # is new, so an idle one that the receiver closed cannot put an outcome in doubt.
            async with httpx.AsyncHTTPTransport(
                verify=_trust(), proxy=_proxy_for(request.url)
            ) as transport:
                response = await transport.handle_async_request(request)
                self.status = response.status_code
                self.body = await _bounded_body(response)
        finally:
            _sending.reset(mark)

    async def _trace(self, event: str, details: Mapping[str, Any]) -> None:
        # A proxy's CONNECT passes here too, and tells the receiver nothing.
        if event.endswith("send_request_headers.started") and details["request"].method == b"POST":
            self.started = True


async def _bounded_body(response: httpx.Response) -> bytes:
    body = b""
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MOST_REPLY_BYTES:
            raise _TooLong
    if response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate"):
        body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, MOST_REPLY_BYTES + 1)
        if len(body) > MOST_REPLY_BYTES:
            raise _TooLong
    return body


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _proxy_for(url: httpx.URL) -> str | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get("https") or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _trouble(error: Exception) -> str:
    """Describe the error in our words, since its own may quote the URL or the reply."""
    match error:
        case TimeoutError():
            return "The deadline passed."
        case _TooLong():
            return "The reply was longer than 64 KiB."
        case httpx.ConnectError() if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "The receiver's certificate is not trusted; SSL_CERT_FILE can name its issuer."
        case httpx.ConnectError():
            return "The receiver could not be reached."
        case httpx.ProxyError():
            return "The proxy refused the connection."
        case _:
            return f"The exchange broke off ({type(error).__name__})."
