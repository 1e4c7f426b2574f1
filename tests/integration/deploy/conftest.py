import subprocess
from pathlib import Path

import pytest

from tests.integration.deploy.rendering import prepare_compose, render_compose


@pytest.fixture(scope="session")
def compose_folder(tmp_path_factory):
    return prepare_compose(tmp_path_factory.mktemp("deploy") / "compose")


@pytest.fixture(scope="session")
def compose_project(compose_folder):
    return render_compose(compose_folder, "--profile", "watch")


@pytest.fixture(scope="session")
def compose_postgres(postgres_server, compose_folder):
    """HOST:PORT of a server that has run databases.sql, and asks its roles for their passwords."""
    import psycopg

    script = (compose_folder / "databases.sql").read_text()
    script = script.replace("/run/secrets", str(compose_folder / "secrets"))
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as admin:
        (programs,) = admin.execute("SELECT setting FROM pg_config WHERE name='BINDIR'").fetchone()
        psql = [f"{programs}/psql", "-qX", "-v", "ON_ERROR_STOP=1", f"{postgres_server}/postgres"]
        subprocess.run(psql, input=script, text=True, check=True)
        rules = Path(admin.execute("SHOW hba_file").fetchone()[0])
        rules.write_text("host all tidegate,temporal all scram-sha-256\n" + rules.read_text())
        admin.execute("SELECT pg_reload_conf(), pg_sleep(0.2)")
    return postgres_server.partition("@")[2]
