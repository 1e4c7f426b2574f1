"""The HTTP service of a `world`, served from a thread."""

from contextlib import ExitStack

import httpx
import pytest


class Service:
    def __init__(self, world):
        self.world = world
        self._open = ExitStack()

    def start(self):
        """Call it once the world's configuration and the secrets' variables are set."""
        from starter.service.app import create_app
        from tests.fakes.serving import serve_in_thread
        from tidegate.config import load_settings

        self.world.save_config()
        self.app = create_app(load_settings())
        self.store = self.app.state.backend.store
        self.url = self._open.enter_context(serve_in_thread(self.app))
        self.token = self.token_for("dev")
        self.anonymous = self._client({})
        self.client = self._client({"Authorization": f"Bearer {self.token}"})
        return self

    def token_for(self, user):
        return self.store.tokens.create(self.world.user(user))[1]

    def client_for(self, user):
        return self._client({"Authorization": f"Bearer {self.token_for(user)}"})

    def stop(self):
        self._open.close()

    def _client(self, headers):
        # It speaks plain HTTP, and loading the certificate authorities is slow.
        options = {"timeout": 90, "trust_env": False, "verify": False}
        return self._open.enter_context(httpx.Client(base_url=self.url, headers=headers, **options))


@pytest.fixture
def service(world):
    service = Service(world)
    yield service
    service.stop()
