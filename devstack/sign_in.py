"""How the person gets into the local stack's service: a token, and links that work once."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path

from devstack.files import write_private
from devstack.gitea import PERSON
from tidegate.core.urns import user_urn

_MINUTES = 30
TERMS = f"signs you in once, within {_MINUTES} minutes"


def ensure_token(store_url: str, file: Path) -> None:
    """Give the person a token for the service, unless the store still honours the last."""
    from tidegate.store import Store  # slow to import, and only a kept demo gets here

    store = Store(store_url)
    with closing(store.database):
        if not (file.exists() and store.tokens.by_secret(file.read_text())):
            write_private(file, store.tokens.create(user_urn(PERSON))[1])


def new_link(service_url: str, store_url: str, token_file: Path, run_id: str | None) -> str:
    """Make a link that signs the person in. Its code comes after the #, so no server logs it."""
    from tidegate.store import Store

    store = Store(store_url)
    with closing(store.database):
        token = store.tokens.find(token_file.read_text())
        assert token, "`up` has made it"
        code = store.tokens.new_code(token, timedelta(minutes=_MINUTES))
    onward = f"?next=/runs/{run_id}" if run_id else ""
    return f"{service_url}/sign-in{onward}#code={code}"
