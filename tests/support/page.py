"""The review page in real Chromium, with its real files and views, but no server and no Temporal.

def test_something(tab):
    tab.show(run)  # a plan that the run names must be in `tab.store`
    tab.answers["POST /api/runs/*/approve"] = {"result": "queued"}
    tab.button("Approve").click()
"""

import shutil
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

import pytest
from pydantic_core import to_json

ORIGIN = "http://page.test"  # never looked up: each request is answered in this process
READER = "urn:li:corpuser:dev"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Tab:
    """A browser tab whose requests are answered from `answers`.

    A key is "METHOD /path", with wildcards; the last that fits is used. A value is the JSON, or
    (status, JSON), or a function from Playwright's request to either. None leaves it unanswered,
    with its route in `held`.
    """

    def __init__(self, page, store):
        self.page, self.store, self.reader = page, store, READER
        self.sent, self.held, self.errors = [], [], []
        self.answers = {"GET /api/session": lambda _: self._session()}
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.route("**/*", self._answer)

    def open(self, path):
        self.page.goto(ORIGIN + path)
        return self.page

    def serve(self, run, **fields):
        """Make this the run's state from now on. `fields` are laid over its view."""
        from starter.service.page.run_view import view_of

        self.answers[f"GET /page/runs/{run.id}"] = view_of(self.store, run, self.reader) | fields

    def show(self, run, **fields):
        self.serve(run, **fields)
        self.open(f"/runs/{run.id}").locator("h1").wait_for()
        return self.page

    def update(self, run, **fields):
        """Change the run under the reader's eyes. Wait for what should follow."""
        self.serve(run, **fields)
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def screenshots(self, stem):
        """Write STEM-1280.png and STEM-390.png."""
        for width in (390, 1280):
            self.page.set_viewport_size({"width": width, "height": 800})
            self.page.screenshot(path=f"{stem}-{width}.png", full_page=True)

    def _session(self):
        name = self.reader.rpartition(":")[2]
        return {"user": self.reader, "name": name, "via": "browser", "csrf_token": "token"}

    def _answer(self, route):
        request, path = route.request, urlsplit(route.request.url).path
        if request.method != "GET":
            self.sent.append((path, request.post_data_json))
        asked = f"{request.method} {path}"
        fitting = [value for key, value in self.answers.items() if fnmatchcase(asked, key)]
        if not fitting:
            return route.fulfill(**_default(path))
        answer = fitting[-1](request) if callable(fitting[-1]) else fitting[-1]
        if answer is None:
            return self.held.append(route)
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        return route.fulfill(status=status, body=to_json(body), content_type="application/json")


def _default(path):
    """One of the page's files, or a stream of one event, which makes the page look again."""
    from starter.service.gate import _HEADERS
    from starter.service.page.routes import _PUBLIC, _STATIC

    folder, _, name = path[1:].partition("/")
    if path.endswith("/events"):
        return {"body": "retry: 600000\ndata: {}\n\n", "content_type": "text/event-stream"}
    if folder in ("api", "page"):
        return {"status": 404, "json": {"error": f"The test has no answer for {path}."}}
    if folder == "sign-in":
        file = _PUBLIC.serve(name or "sign-in.html")
    else:
        file = _STATIC.serve(name if folder == "static" else "index.html")
    return {"body": file.body, "content_type": file.media_type, "headers": _HEADERS}


def launch(playwright):
    from tests.support.tools import missing_tool

    chromium = shutil.which("chromium") or missing_tool("chromium is not on PATH")
    return playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so the module's tests cannot run their own."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def tab(browser, tmp_path):
    from tidegate.store import Store

    store = Store(f"sqlite:///{tmp_path}/page.db")
    with browser.new_context() as context:
        tab = Tab(context.new_page(), store)
        yield tab
    store.database.close()
    assert not tab.errors
