import json
import os
import re
import stat
import subprocess
import uuid
from pathlib import Path

import psycopg
import pytest

from devstack.binaries import TEMPORAL, find
from tests.integration.deploy.rendering import render_compose
from tidegate.core.errors import SetupError, Unavailable
from tidegate.store import Store


def passwords(folder):
    return {path.name: path.read_text() for path in folder.glob("secrets/*-password")}


def test_every_service_is_confined_and_published_on_loopback_only(compose_project):
    for name, service in compose_project["services"].items():
        assert service["read_only"], name
        assert service["cap_drop"] == ["ALL"], name
        assert service["security_opt"] == ["no-new-privileges:true"], name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert "healthcheck" in service or service["restart"] == "no" or name == "watch"


def test_every_mounted_file_exists_and_every_secret_that_is_read_is_mounted(compose_project):
    for name, service in compose_project["services"].items():
        binds = {v["target"]: Path(v["source"]) for v in service.get("volumes", []) if "bind" in v}
        assert all(source.exists() for source in binds.values())
        text = json.dumps([service.get("command"), service["environment"]])
        for script in re.findall(r'"/setup/([^"]+)"', text):
            text += (binds["/setup"] / script).read_text()
        text += "".join(each.read_text() for each in binds.values() if each.suffix == ".sql")

        mounted = {secret["target"] for secret in service.get("secrets", [])}
        assert set(re.findall(r"/run/secrets/[\w-]+", text)) == mounted, name


def test_workers_scale_and_the_watcher_is_optional(compose_folder):
    services = render_compose(compose_folder, WORKERS="5", DBT_ADAPTERS="dbt-postgres")["services"]
    worker = services["worker"]

    assert "watch" not in services
    assert worker["deploy"]["replicas"] == 5
    assert worker["build"]["args"] == {"DBT_ADAPTERS": "dbt-postgres", "EXTRAS": ""}
    assert not {"ports", "container_name"} & set(worker)
    assert [each.get("source") for each in worker["volumes"] if each["type"] == "volume"] == [None]


def test_passwords_are_random_private_and_never_replaced(compose_folder, compose_project):
    before = passwords(compose_folder)

    subprocess.run([compose_folder / "prepare.sh"], check=True, capture_output=True)

    assert passwords(compose_folder) == before
    assert set(before) == set(compose_project["secrets"])
    assert len(set(before.values())) == 3
    assert all(re.fullmatch("[0-9a-f]{48}", each) for each in before.values())
    assert stat.S_IMODE((compose_folder / "secrets").stat().st_mode) == 0o700


def test_each_role_opens_its_own_databases_only(compose_folder, compose_postgres):
    def connect(role, secret, database):
        url = f"postgresql://{role}@{compose_postgres}/{database}"
        return psycopg.connect(url, password=passwords(compose_folder)[secret])

    with connect("temporal", "temporal-password", "temporal_visibility") as connection:
        connection.execute("CREATE EXTENSION btree_gin")  # Temporal's schema does this
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        connect("temporal", "temporal-password", "tidegate")
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        connect("tidegate", "store-password", "temporal")


def test_the_store_reads_its_password_from_a_file_for_each_new_connection(
    compose_folder, compose_postgres, tmp_path, monkeypatch
):
    file = tmp_path / "password"
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("PGPASSWORD_FILE", str(file))
    database = Store(f"postgresql://tidegate@{compose_postgres}/tidegate").database

    with pytest.raises(SetupError, match="cannot be read"):
        database.check()
    file.write_text(passwords(compose_folder)["store-password"] + "\r\n")
    database.check()
    database.close()
    file.write_text("another")
    with pytest.raises(Unavailable, match="password authentication failed"):
        database.check()


def test_the_namespace_script_can_be_run_twice(compose_folder, compose_project, temporal):
    program, name = find(TEMPORAL), f"compose-{uuid.uuid4().hex[:8]}"
    env = compose_project["services"]["temporal-namespace"]["environment"] | {
        "TEMPORAL_ADDRESS": temporal.address,
        "TEMPORAL_NAMESPACE": name,
        "HOME": str(compose_folder),
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
    }

    for _ in range(2):
        subprocess.run(["sh", compose_folder / "temporal/namespace.sh"], env=env, check=True)

    describe = [program, "operator", "namespace", "describe", "-n", name, "-o", "json"]
    namespace = json.loads(subprocess.check_output(describe, env=env))
    assert namespace["config"]["workflowExecutionRetentionTtl"] == f"{30 * 86400}s"
