"""Proxies on loopback: one that understands HTTP, and one that only carries bytes."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from devstack.processes import HOST, local_url

_HOP_BY_HOP = {"connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding"}


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    """The path and the query, as they were sent."""
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


def _end_to_end(headers):
    return {k.lower(): value for k, value in headers.items() if k.lower() not in _HOP_BY_HOP}


@asynccontextmanager
async def listening(answer):
    """Yields a URL. `answer` turns a Request into a Reply, or into None to cut the connection."""

    async def handle(incoming):
        try:
            body = await incoming.read()
        except ConnectionError:  # the sender was killed in mid-request
            return web.Response(status=400)
        headers = _end_to_end(incoming.headers)
        reply = await answer(Request(incoming.method, incoming.raw_path, headers, body))
        if reply is None and incoming.transport:
            incoming.transport.abort()
        reply = reply or Reply(502)
        return web.Response(status=reply.status, headers=reply.headers, body=reply.body)

    server = web.Server(handle, access_log=None, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, HOST, 0).start()
    try:
        yield local_url(runner.addresses[0][1])
    finally:
        await runner.cleanup()


def new_session():
    return aiohttp.ClientSession(
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type"),
    )


async def forward(session, base_url, request):
    url = URL(base_url + request.target, encoded=True)
    options = {"headers": request.headers, "data": request.body or None, "allow_redirects": False}
    async with session.request(request.method, url, **options) as reply:
        return Reply(reply.status, _end_to_end(reply.headers), await reply.read())


class Cable:
    """Carries TCP connections to a port, and can be pulled out."""

    def __init__(self, to_port):
        self._to_port = to_port
        self._ends = set()
        self._plugged_in = True

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, HOST, 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.pull_out()

    def pull_out(self):
        self._plugged_in = False
        while self._ends:
            self._ends.pop().transport.abort()

    def plug_in(self):
        self._plugged_in = True

    async def _connect(self, near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection(HOST, self._to_port)
        self._ends |= {near_writer, far_writer}
        if not self._plugged_in:
            self.pull_out()
        await asyncio.gather(_carry(near_reader, far_writer), _carry(far_reader, near_writer))


async def _carry(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()
