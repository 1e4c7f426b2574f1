"""The token with which the stack's person signs in to its service."""

from contextlib import closing
from pathlib import Path

from devstack.files import write_private
from devstack.gitea import PERSON
from tidegate.core.urns import user_urn


def ensure_token(file: Path, store_url: str) -> None:
    """Keeps the one in the file for as long as the store honours it."""
    from tidegate.store import Store  # slow to import, and the demos never get here

    store = Store(store_url)
    with closing(store.database):
        if not (file.exists() and store.tokens.by_secret(file.read_text())):
            write_private(file, store.tokens.create(user_urn(PERSON))[1])
