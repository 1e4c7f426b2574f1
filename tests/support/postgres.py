"""Real PostgreSQL, started once for each test process that asks for it."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

_NOBODY = 65534


@pytest.fixture(scope="session")
def postgres_server():
    with serving_postgres() as url:
        yield url


@contextmanager
def serving_postgres():
    from devstack import binaries
    from devstack.processes import free_port

    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    # PostgreSQL refuses to run as root, and nobody else can read root's cache.
    account = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if as_root else {}
    with pytest.MonkeyPatch.context() as patch:
        if as_root:
            patch.setenv("XDG_CACHE_HOME", str(Path(tempfile.gettempdir()) / "tidegate-tests"))
        pg_ctl = binaries.find(binaries.Program("pg_ctl", "postgresql", ">=15,<19"))
    folder, port = Path(tempfile.mkdtemp(prefix="tidegate-postgres-")), free_port()
    if as_root:
        os.chown(folder, _NOBODY, _NOBODY)

    def control(*arguments):
        command = [pg_ctl, "--silent", "--pgdata", folder / "data", *arguments]
        subprocess.run(command, check=True, cwd=folder, **account)

    control("init", "-o", "--auth=trust --username=postgres --encoding=UTF8 --no-locale --no-sync")
    options = f"-h 127.0.0.1 -p {port} -k '' -F"
    control("start", "--wait", "--log", folder / "log", "-o", options)
    try:
        yield f"postgresql://postgres@127.0.0.1:{port}"
    finally:
        control("stop", "--mode", "immediate")
        shutil.rmtree(folder)


@pytest.fixture
def postgres_url(postgres_server):
    return empty_database(postgres_server)


def empty_database(postgres_server):
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"
