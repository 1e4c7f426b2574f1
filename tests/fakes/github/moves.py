"""A renamed repository: the API redirects its former name to its id, and git to its new name."""

import re

from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tests.fakes.github.hub import Hub
from tests.fakes.github.wire import API


class Moves:
    def __init__(self, app: ASGIApp, hub: Hub) -> None:
        self.app, self.hub = app, hub

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, answer = scope.get("path", ""), self.app
        if by_id := re.fullmatch(rf"{API}/repositories/(\d+)(/.*)?", path):
            [name] = (r.name for r in self.hub.repositories.values() if r.id == int(by_id[1]))
            scope = {**scope, "path": f"{API}/repos/{name}{by_id[2] or ''}"}
        elif target := self._moved(path):
            query = scope["query_string"].decode()
            status = 301 if scope["method"] == "GET" else 307
            answer = RedirectResponse(f"{target}?{query}" if query else target, status)
        await answer(scope, receive, send)

    def _moved(self, path: str) -> str | None:
        for name, repository in self.hub.former_names.items():
            if found := re.fullmatch(rf"{API}/repos/{re.escape(name)}(/.*)?", path):
                return f"{API}/repositories/{repository.id}{found[1] or ''}"
            if path.startswith(f"/{name}.git/"):
                return path.replace(name, repository.name, 1)
        return None
