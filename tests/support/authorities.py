"""Every new HTTP client parses all certificate authorities, and tests make clients all the time."""

import os
from functools import cache

import httpx
import pytest


@pytest.fixture(scope="session", autouse=True)
def _authorities_are_read_once():
    @cache
    def context_for(_places, **options):
        return httpx.create_ssl_context(**options)

    def create(**options):
        return context_for((os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR")), **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("httpx._transports.default.create_ssl_context", create)
        yield
