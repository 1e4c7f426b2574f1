"""Personal tokens that expire, also in a store from before they could."""

import time
from datetime import datetime, timedelta
from importlib.resources import files

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, insert, make_url

from tidegate.core.value import digest_of
from tidegate.store import Store
from tidegate.store.tables import tokens


def test_a_token_and_its_sessions_end_when_it_expires(world, service):
    browser = service.start().anonymous
    made = world.tidegate("token", "create", world.user("ada"), "--json").json
    created, expires = (datetime.fromisoformat(made[key]) for key in ("created_at", "expires_at"))
    assert expires - created == timedelta(days=90)
    assert browser.post("/api/session", json={"token": made["token"]}).is_success
    assert f"until {expires:%Y-%m-%d}" in world.tidegate("token", "list").stdout
    for wrong in ("90", "0d", "soon", "", "99999d"):
        assert world.tidegate("token", "create", "ada", "--expires", wrong).code == 2

    with service.store.database.transaction() as connection:
        past = {"expires_ms": int(time.time() * 1000)}
        connection.execute(tokens.update().filter_by(id=made["id"]).values(past))

    for headers in ({}, {"Authorization": f"Bearer {made['token']}"}):
        assert browser.get("/api/session", headers=headers).status_code == 401
    assert browser.post("/api/session", json={"token": made["token"]}).status_code == 401
    listed = world.tidegate("token", "list", "--json").json["tokens"]
    assert [each["state"] for each in listed] == ["valid", "expired"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_token_from_the_first_revision_still_works(kind, request, tmp_path):
    url = make_url(f"sqlite:///{tmp_path}/store.db")
    if kind == "postgres":
        url = make_url(request.getfixturevalue("postgres_url")).set(drivername="postgresql+psycopg")
    config, engine = Config(), create_engine(url)
    config.set_main_option("script_location", str(files("tidegate.store") / "migrations"))
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "1")
        row = {"id": "1", "digest": digest_of(b"tg_old"), "principal": "ada"}
        connection.execute(insert(tokens).values(**row, created_ms=1, revoked=False))
    engine.dispose()

    store = Store(url.render_as_string(hide_password=False))

    token = store.tokens.by_secret("tg_old")
    assert (token.principal, token.expires_at) == ("ada", None)
    assert store.tokens.by_secret(store.tokens.create("bo", timedelta())[1]) is None
    store.database.close()
