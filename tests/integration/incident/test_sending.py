"""Each outcome of a control, over a real socket."""

import asyncio
import gzip
import json
import logging
import socket
from contextlib import asynccontextmanager

import pytest

from tests.fakes.order_system import OrderSystem
from tests.fakes.serving import serve_in_thread
from tests.unit.incident.builders import JOB, granted, receipt
from tidegate.incident.http import dispatch
from tidegate.incident.model import Window
from tidegate.incident.receipts import in_doubt, preview

SUCCESS, FAILURE = receipt("succeeded"), receipt("failed")


def reply(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


@asynccontextmanager
async def receiver(answer):
    """Answers with these bytes, or lets this function write. Yields its URL and what it got."""
    got, tasks = [], []

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        try:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines)
            body = await reader.readexactly(int(headers.get("Content-Length", 0)))
            got.append((first, headers, body))
            await answer(writer) if callable(answer) else writer.write(answer)
        except (ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", got
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


async def outcome(url, window=None, **options):
    settings, controls = granted(url, **options)
    [result] = await dispatch(settings, "INC-1", controls, window)
    return result


async def silent(writer):
    await asyncio.Event().wait()


async def dripping(writer):
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + SUCCESS)
    while True:
        writer.write(b" ")
        await asyncio.sleep(0.01)


async def endless(writer):
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + SUCCESS)
    while True:
        writer.write(b" " * 8192)
        await writer.drain()


ANSWERS = {
    "succeeded": {
        **{f"success on {code}": reply(code, SUCCESS) for code in (200, 201, 202, 408, 500, 503)},
        "compressed": reply(200, gzip.compress(SUCCESS), "Content-Encoding: gzip"),
        "with a byte order mark": reply(200, b"\xef\xbb\xbf" + SUCCESS),
        "exactly 64 KiB": reply(200, SUCCESS.ljust(65536)),
    },
    "accepted": {
        "bare 202": reply(202),
        "202 cut short": reply(202, SUCCESS)[:-5],
        "accepted on 200": reply(200, receipt("accepted")),
        "pending without an id": reply(201, receipt("pending", receipt_id=None)),
    },
    "failed": {
        **{f"bare {code}": reply(code) for code in (400, 401, 409, 429)},
        **{f"failure on {code}": reply(code, FAILURE) for code in (200, 202, 408, 500)},
        "success on 400": reply(400, SUCCESS),
        "success on a redirect": reply(307, SUCCESS, "Location: /elsewhere"),
    },
    "outcome_unknown": {
        **{f"bare {code}": reply(code) for code in (200, 204, 408, 500, 503)},
        "lost reply": b"",
        "not HTTP": b"hello\r\n\r\n",
        "cut short": reply(200, SUCCESS + b"  ")[:-1],
        "pending on 500": reply(500, receipt("pending")),
        "extra fields": reply(200, b'{"ok": true, "status": "succeeded", "receipt_id": "r-1"}'),
        "no id": reply(200, receipt("succeeded", receipt_id=" ")),
        "numeric id": reply(200, receipt("succeeded", receipt_id=7)),
        "other version": reply(200, receipt("succeeded", receipt_version=2)),
        "true for a version": reply(200, receipt("succeeded", receipt_version=True)),
        "two statuses": reply(200, b'{"status": "failed", ' + SUCCESS[1:]),
        "deeply nested": reply(200, b"[" * 60_000),
        "over 64 KiB": reply(200, SUCCESS.ljust(65537)),
        "over 64 KiB unpacked": reply(
            200, gzip.compress(SUCCESS.ljust(1 << 20)), "Content-Encoding: gzip"
        ),
        "not really compressed": reply(200, SUCCESS, "Content-Encoding: gzip"),
    },
}


@pytest.mark.parametrize(
    ("status", "case"), [(status, case) for status in ANSWERS for case in ANSWERS[status]]
)
async def test_a_reply_is_classified_and_nothing_is_sent_twice(status, case):
    async with receiver(ANSWERS[status][case]) as (url, got):
        result = await outcome(url)
    assert (result.status, len(got)) == (status, 1)
    assert status != "succeeded" or result.receipt_id == "r-1"


@pytest.mark.parametrize(
    ("answer", "deadline", "words"),
    [(silent, "300ms", "deadline"), (dripping, "300ms", "deadline"), (endless, "30s", "64 KiB")],
)
async def test_a_reply_that_never_ends_is_given_up(answer, deadline, words):
    async with receiver(answer) as (url, _):
        result = await outcome(url, incidents={"deadline": deadline})
    assert result.status == "outcome_unknown"
    assert words in result.reason


async def test_what_was_never_sent_has_failed(monkeypatch):
    monkeypatch.delenv("ERP_TOKEN", raising=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refused = await outcome(f"http://127.0.0.1:{closed.getsockname()[1]}")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        no_handshake = await outcome(url, incidents={"deadline": "50ms"})
    async with receiver(reply(200, SUCCESS)) as (url, got):
        no_token = await outcome(url, token_env="ERP_TOKEN")
    for result in (refused, no_handshake, no_token):
        assert (result.status, result.reason[:17]) == ("failed", "It was never sent")
    assert "ERP_TOKEN" in no_token.reason
    assert got == []


async def test_a_control_without_a_grant_or_half_a_playbook_is_skipped():
    async with receiver(reply(200, SUCCESS)) as (url, got):
        ungranted = await outcome(url, playbook=("ISSUE_PO", f"{url}/other"))
        incomplete = await outcome(url, playbook=(None, url))
        _, planned = granted(f"{url}/?key=old")
        [withdrawn] = await dispatch(granted(f"{url}/?key=new")[0], "INC-1", planned)
    assert {each.status for each in (ungranted, incomplete, withdrawn)} == {"skipped"}
    assert got == []


async def test_eight_go_at_a_time_and_the_deadline_skips_the_rest():
    noted = []

    async def before(control):
        noted.append(control.target_urn)

    async with receiver(silent) as (url, got):
        targets = [JOB.replace("issue", f"issue{number}") for number in range(10)]
        settings, controls = granted(url, targets=targets, incidents={"deadline": "600ms"})
        results = await dispatch(settings, "INC-1", controls, before=before)
    assert [each.status for each in results] == ["outcome_unknown"] * 8 + ["skipped"] * 2
    assert (noted, len(got)) == (targets[:8], 8)


async def test_the_hooks_surround_the_request_and_can_hold_it_back():
    events = []
    async with receiver(reply(200, SUCCESS)) as (url, got):
        settings, controls = granted(url)

        async def before(control):
            events.append(len(got))
            return in_doubt("INC-1", control) if got else None

        async def after(control, result):
            events.append(result.status)

        for _ in range(2):
            [result] = await dispatch(settings, "INC-1", controls, before=before, after=after)
    assert (events, len(got), result.status) == ([0, "succeeded", 1], 1, "outcome_unknown")


async def test_a_slow_or_failing_hook_puts_nothing_in_doubt():
    recorded = []

    async def slow(control):
        await asyncio.sleep(0.02)

    async def failing(control):
        if control.target_urn == JOB:
            raise OSError

    async def after(control, result):
        recorded.append(result.status)

    async with receiver(reply(200, SUCCESS)) as (url, got):
        settings, controls = granted(url, incidents={"deadline": "10ms"})
        [late] = await dispatch(settings, "INC-1", controls, before=slow)
        settings, controls = granted(url, targets=[JOB, JOB.replace("issue", "other")])
        with pytest.raises(OSError, match=r"^$"):
            await dispatch(settings, "INC-1", controls, before=failing, after=after)
    assert (late.status, recorded, len(got)) == ("skipped", ["succeeded"], 1)


async def test_the_request_is_what_a_dry_run_shows_and_no_secret_comes_back(monkeypatch, caplog):
    monkeypatch.setenv("ERP_TOKEN", "hidden-token")
    caplog.set_level(logging.DEBUG)
    window = Window(since="2026-03-01T10:00:00+01:00")
    echo = receipt("succeeded", receipt_id="r/hidden value/hidden-token")
    async with receiver(reply(201, echo, "Location: /?sig=hidden%20value")) as (url, got):
        settings, [control] = granted(f"{url}/undo?sig=hidden%20value", token_env="ERP_TOKEN")
        [result] = await dispatch(settings, "INC-1", [control], window)

    [(line, headers, body)] = got
    shown = preview("INC-1", control, window)["request"]
    assert line == "POST /undo?sig=hidden%20value HTTP/1.1"
    assert headers["Authorization"] == "Bearer hidden-token"
    assert headers["Idempotency-Key"] == shown["headers"]["Idempotency-Key"]
    assert json.loads(body) == shown["body"]
    assert shown["body"] == {
        "incident_id": "INC-1",
        "target_urn": JOB,
        "action": "REVERT_STATE",
        "business_action": "ISSUE_PO",
        "window": {"since": "2026-03-01T09:00:00Z"},
    }
    assert result.status == "succeeded"
    assert "hidden" not in f"{result!r} {control!r} {shown} {settings!r} {caplog.text}"


async def test_the_order_system_cancels_once_however_often_it_is_asked():
    orders = OrderSystem()
    orders.place("PO-1", JOB)
    orders.place("PO-2", "urn:li:dataJob:another")
    orders.defer, orders.lose_replies = True, 1
    with serve_in_thread(orders.app) as url:
        results = [await outcome(f"{url}/cancel")]
        assert orders.cancellations == 0
        [final] = orders.finish().values()
        results += [await outcome(f"{url}/cancel") for _ in range(2)]
    assert [each.status for each in results] == ["accepted", "outcome_unknown", "succeeded"]
    assert results[-1].receipt_id == final["receipt_id"]
    assert [order.status for order in orders.orders.values()] == ["cancelled", "issued"]
    assert (orders.cancellations, len(orders.requests)) == (1, 3)
