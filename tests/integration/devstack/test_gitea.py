import pytest

from devstack.gitea import token_in
from tidegate.core.errors import Unavailable

TOKEN = "0123456789" * 4
WARNING = "2026/01/01 00:00:00 [E] You are running Gitea using the root user.\n"


def test_the_token_is_found_wherever_the_log_falls():
    assert token_in(f"{WARNING}{TOKEN}\n") == token_in(f"{TOKEN}\n{WARNING}") == TOKEN
    with pytest.raises(Unavailable, match="no token"):
        token_in(WARNING)
