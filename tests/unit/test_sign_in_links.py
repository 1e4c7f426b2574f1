"""The code in a link that the local stack prints signs a browser in once, and does nothing else."""

from datetime import timedelta

import pytest

from tidegate.store import Store

HOUR = timedelta(hours=1)


@pytest.fixture
def tokens(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    yield store.tokens
    store.database.close()


def test_a_code_works_once_in_time_and_only_as_a_code(tokens):
    token, _ = tokens.create("urn:li:corpuser:dev")
    code, unused = tokens.new_code(token, HOUR), tokens.new_code(token, HOUR)

    assert (tokens.by_secret(code), tokens.by_session(code)) == (None, None)
    assert (tokens.spend_code(code), tokens.spend_code(code)) == (token, None)
    assert tokens.spend_code(tokens.open_session(token, HOUR)) is None
    assert tokens.spend_code(tokens.new_code(token, timedelta())) is None
    tokens.revoke(token.id)
    assert tokens.spend_code(unused) is None
