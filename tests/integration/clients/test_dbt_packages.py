"""Packages come from a stand-in for dbt's hub, and from a real Gitea."""

import asyncio
import io
import tarfile
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI, Response

from starter.cli.doctor_checks import package_notes
from tests.fakes.serving import serve_in_thread
from tests.unit.patching.folders import ORDERS, SOURCES, write
from tidegate.clients.forges import forge_for
from tidegate.clients.git.analyzer import RepoAnalyzer
from tidegate.clients.git.dbt_packages import PackageInstaller, newest_allowed
from tidegate.config.integrations import DbtSettings
from tidegate.config.settings import RepositorySettings, Settings
from tidegate.core.changes import Rename
from tidegate.patching.model import PatchRequest

MONEY = {
    "dbt_project.yml": "name: money\n",
    "macros/cents.sql": "{% macro cents(value) %}{{ value }} * 100{% endmacro %}",
}
NEEDS_MONEY = "packages:\n  - package: acme/money\n    version: ['>=1.0.0', '<2.0.0']\n"


def archive(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(f"top/{path}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.fixture
def hub():
    app, hub = FastAPI(), SimpleNamespace(is_down=False, extra={})

    @app.get("/api/v1/acme/money.json")
    def listing():
        urls = {each: f"{hub.url}/tar/{each}" for each in ("1.2.0", "1.10.0", "2.0.0")}
        versions = {each: {"downloads": {"tarball": url}} for each, url in urls.items()}
        return Response(status_code=503) if hub.is_down else {"name": "money", "versions": versions}

    @app.get("/tar/{version}")
    def tarball(version: str):
        return Response(archive(MONEY | {"VERSION": version} | hub.extra))

    with serve_in_thread(app) as hub.url:
        yield hub


@pytest.fixture
def install(hub, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def install(files, **settings):
        folder = write(tmp_path_factory.mktemp("checkout"), {"dbt_project.yml": "name: a", **files})
        settings = DbtSettings(**{"hub_url": hub.url, "git_servers": (), **settings})
        return folder, PackageInstaller(settings, cache).install(folder)

    return install


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [((), "1.10.0"), (("1.2.0",), "1.2.0"), (("=1.2.0",), "1.2.0"), ((">1.10.0", "<1.11.0"), None)],
)
def test_the_newest_allowed_release(conditions, expected):
    assert newest_allowed(["1.2.0", "1.10.0", "2.0.0-b1", "../x"], conditions) == expected


def test_the_lock_decides_and_a_kept_version_outlasts_the_hub(hub, install):
    lock = "packages:\n  - {package: acme/money, version: 1.2.0}\n"
    folder, _ = install({"packages.yml": NEEDS_MONEY, "package-lock.yml": lock})
    assert (folder / "dbt_packages/money/VERSION").read_text() == "1.2.0"
    for hub.is_down in (False, True):
        folder, result = install({"dependencies.yml": NEEDS_MONEY})
        assert (folder / "dbt_packages/money/VERSION").read_text() == "1.10.0"
        assert (result.installed, result.failures) == (("money",), ())


def test_nothing_is_written_outside_the_checkout(hub, install):
    hub.extra = {"../../escaped": "x"}
    folder, result = install({"packages.yml": NEEDS_MONEY})
    assert (result.installed, list(folder.parent.rglob("escaped"))) == (("money",), [])
    project = "name: a\npackages-install-path: ../elsewhere"
    folder, result = install({"packages.yml": NEEDS_MONEY, "dbt_project.yml": project})
    assert result.failures == ("acme/money: Its folder would be outside the repository.",)


@pytest.mark.parametrize(
    ("entry", "failure"),
    [
        ("{package: acme/money, version: 9.0.0}", "acme/money: The hub has no version that fits"),
        ("{package: acme/money, version: '{{ v }}'}", "acme/money: Its version '{{ v }}' cannot"),
        ("{package: acme/other, version: 1.0.0}", "acme/other.json answered 404"),
        ("{git: 'https://me:secret@git.invalid/a/b'}", "git.invalid/a/b: Its server is not in"),
        ("{private: acme/books}", "acme/books: Only packages on the hub or in public git"),
    ],
)
def test_a_package_that_cannot_be_had_is_named(install, entry, failure):
    [found] = install({"packages.yml": f"packages: [{entry}]"})[1].failures
    assert failure in found
    assert "secret" not in found


def test_a_run_patches_with_downloaded_packages_and_doctor_names_the_rest(
    hub, gitea, tmp_path, monkeypatch
):
    tools = {"sub/dbt_project.yml": "name: tools", "sub/packages.yml": NEEDS_MONEY}
    public, private = (gitea.create_repository(tools, private=each) for each in (False, True))
    gitea.call("POST", f"/repos/{public}/tags", json={"tag_name": "v1", "message": "First"})
    listed = [
        f"{{git: '{gitea.url}/{public}.git', revision: v1, subdirectory: sub}}",
        f"{{git: '{gitea.url}/{private}.git'}}",
    ]
    name = gitea.create_repository(
        {
            "dbt_project.yml": "name: shop",
            "packages.yml": f"packages: [{', '.join(listed)}]",
            "models/sources.yml": SOURCES,
            "models/a.sql": f"select {{{{ money.cents('amount') }}}} as cents from {ORDERS}",
        }
    )
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    repository = RepositorySettings(name=name, url=gitea.url)
    dbt = DbtSettings(hub_url=hub.url, git_servers=(gitea.url,))
    settings = Settings(data_dir=tmp_path, dbt=dbt, repositories=(repository,))

    async def doctor():
        async with httpx.AsyncClient() as http:
            analyzer = RepoAnalyzer.of(forge_for(repository, http), repository, settings)
            return analyzer, await package_notes(settings, repository, http)

    analyzer, [line] = asyncio.run(doctor())
    assert (line.status, private in line.detail, public in line.detail) == ("warning", True, False)
    request = PatchRequest(table="raw.orders", changes=(Rename(column="amount", new_name="total"),))
    found = analyzer.repair(analyzer.git.resolve("main"), request, (), offered=None, verify=False)
    assert [(each.path, each.status) for each in found.report.files] == [
        ("models/a.sql", "patched")
    ]
