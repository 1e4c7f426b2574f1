"""What Compose and the chart give each container, held against the product itself."""

import os
import tomllib
from importlib.metadata import version
from unittest import mock

import pytest
import typer

from starter.cli.app import app
from starter.service.app import router
from tests.integration.deploy.dockerfile import IMAGE, ROOT, build_context
from tests.integration.deploy.rendering import (
    CHART,
    MINIMAL,
    chart_containers,
    compose_containers,
    example_chart,
    read_yaml,
    render_chart,
)
from tidegate.config import load_settings
from worker.roles import Role, queues_of


@pytest.fixture(scope="module", params=["compose", "example chart", "minimal chart"])
def fleet(request):
    if request.param == "compose":
        return compose_containers(request.getfixturevalue("compose_project"))
    return chart_containers(
        render_chart(MINIMAL) if "minimal" in request.param else example_chart()
    )


@pytest.fixture
def settings_of(tmp_path):
    def load(container):
        (tmp_path / "tidegate.toml").write_text(container.config)
        with mock.patch.dict(os.environ, container.env, clear=True):
            return load_settings(tmp_path / "tidegate.toml")

    return load


def options_of(container):
    """As the command line parses them. An unknown command or flag raises."""
    name, *flags = container.args
    return typer.main.get_command(app).commands[name].make_context(name, flags).params


def workers(fleet):
    return [each for each in fleet.values() if each.args[0] == "worker"]


def test_every_container_has_a_command_and_settings_that_the_product_accepts(fleet, settings_of):
    assert {"worker", "service"} <= set(fleet)
    for container in fleet.values():
        options_of(container)
        settings = settings_of(container)

        assert sorted(container.writable) == sorted([str(settings.data_dir), container.env["HOME"]])
        assert settings.store_url.startswith("postgresql://")
        assert "localhost" not in settings.temporal.address + settings.datahub.url


def test_all_containers_agree_on_the_queues_and_each_queue_has_one_kind_of_worker(
    fleet, settings_of
):
    (temporal,) = {settings_of(each).temporal for each in fleet.values()}

    polled = [queues_of(temporal, Role(options_of(each)["role"])) for each in workers(fleet)]

    assert sorted(name for each in polled for name in each) == sorted(queues_of(temporal))


def test_a_worker_is_probed_where_it_listens_and_may_finish_its_drain(fleet, settings_of):
    from devstack.processes import status_of
    from worker.probes import Health, serving_probes

    health = Health()
    health.enter("ok")
    with serving_probes(health, "127.0.0.1", 0) as real_port:
        for container in workers(fleet):
            worker = settings_of(container).worker
            assert (worker.port, "/readyz") in container.probes
            for port, path in container.probes:
                assert (worker.host, worker.port) == ("0.0.0.0", port)
                assert status_of(f"http://127.0.0.1:{real_port}{path}") == 200
            assert container.grace_seconds >= worker.drain.total_seconds() + 10
            assert worker.startup_wait


def test_the_service_is_probed_where_it_listens(fleet):
    options = options_of(fleet["service"])

    assert options["host"] == "0.0.0.0"
    assert (options["port"], "/readyz") in fleet["service"].probes
    assert fleet["service"].probes <= {(options["port"], route.path) for route in router.routes}


def test_every_file_that_the_settings_name_is_mounted_in_the_worker(fleet, settings_of):
    worker = fleet["worker"]
    settings = settings_of(worker)
    temporal = settings.temporal

    named = [secret.file for secret in settings.secrets] + [worker.env.get("PGPASSWORD_FILE")]
    named += [temporal.tls_ca_file, temporal.tls_cert_file, temporal.tls_key_file]

    assert set(map(str, filter(None, named))) <= set(worker.files)


def test_whole_numbers_survive_helm_which_writes_them_as_fractions(settings_of):
    settings = settings_of(chart_containers(example_chart())["worker"])

    assert settings.repositories[0].app_id == 1234567
    assert settings.service.url == "https://tidegate.example.com"


def test_the_image_is_built_from_the_packages_and_nothing_private():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]

    assert set(build_context()) == {*packages, "README.md", "constraints.txt", "pyproject.toml"}
    assert IMAGE.one("ENTRYPOINT")[-1] in project["project"]["scripts"]


def test_compose_and_the_chart_name_this_version_and_the_images_user(compose_project):
    (chart,) = read_yaml((CHART / "Chart.yaml").read_text())
    pod = example_chart()["Deployment", "tidegate-worker"]["spec"]["template"]["spec"]

    assert chart["appVersion"] == version("tidegate")
    assert compose_project["services"]["worker"]["image"] == f"tidegate:{version('tidegate')}"
    assert IMAGE.one("USER") == "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
