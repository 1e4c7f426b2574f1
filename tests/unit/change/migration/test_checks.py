"""Each check fails on a package that has its fault."""

import subprocess

import pytest

from tests.unit.change.migration.repositories import dbt_project, merge, request
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.checks import PackageChecker
from tidegate.change.migration.documents import PackageDocuments
from tidegate.change.migration.package import PhaseEditor, edit_phase
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.patching.diff import git_patch
from tidegate.patching.file_patches import created

FAULTS = [
    ("paths confined", "notes.md", {"path": "../notes.md"}),
    ("paths confined", "notes.md", {"path": ".git/hooks/notes.md"}),
    ("paths confined", "notes.md", {"path": "dbt_project.yml"}),
    ("SQL parses", "compatibility.sql", (b"count(*) as", b"count(* as")),
    ("matches the request and the catalog", "orders.sql", (b"    status,\n", b"")),
    ("old and new both served", "orders.sql", (b"    cents as amount,\n", b"")),
    ("YAML valid", "orders.yml", (b"models:", b"models: [")),
    ("output names unique", "orders.sql", (b"id,", b"id, id,")),
    ("no bare select *", "orders.sql", (b"raw.sales", b"(select * from raw.sales)")),
    ("relations exist", "compatibility.sql", (b"ref('orders')", b"ref('gone')")),
    ("compatibility test present", "compatibility.sql", {"patched": b"select 1 where false"}),
    ("notes present", "notes.md", {"patched": b""}),
    ("rollback present", "rollback.md", {"patched": b"\n"}),
    ("hashes match", "pull-request.md", (b"Expand", b"Shrink")),
]


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    files = FileView.of(dbt_project(tmp_path_factory.mktemp("checks")))
    checkout = Checkout(ProjectIndex(files), request(commit_notes=True))
    migration = PhaseEditor(checkout)
    return PackageDocuments(checkout, migration.builder, "expand"), migration.package("expand")


def test_a_sound_package_passes_all_twelve(inspected):
    _, package = inspected
    assert {check.name: check.outcome for check in package.checks} == {
        name: "passed" for name, *_ in FAULTS
    }
    assert len(package.checks) == 12


@pytest.mark.parametrize(("name", "ending", "fault"), FAULTS)
def test_a_fault_fails_its_check(inspected, name, ending, fault):
    documents, package = inspected

    def spoilt(file):
        fields = fault if isinstance(fault, dict) else {"patched": file.patched.replace(*fault)}
        return file.replace(**fields)

    files = [spoilt(each) if each.path.endswith(ending) else each for each in package.report.files]
    outcomes = {check.name: check.outcome for check in PackageChecker(documents, files).checks()}
    assert outcomes[name] == "failed"


def test_a_link_out_of_the_repository_blocks(tmp_path):
    folder = dbt_project(tmp_path / "repository")
    (folder / "docs").symlink_to(tmp_path)
    checks = edit_phase(folder, request(commit_notes=True), "expand").checks
    assert [check.name for check in checks if check.outcome == "failed"] == ["paths confined"]


def test_git_applies_created_edited_and_deleted_files(tmp_path):
    folder = dbt_project(tmp_path)
    merge(folder, request(commit_notes=True), "expand")
    package = edit_phase(folder, request(), "contract")
    assert package == edit_phase(folder, request(), "contract")
    files = [created("empty file", "", ""), *package.report.files]
    assert {file.action for file in files} == {"create", "edit", "delete"}
    patch = b"".join(map(git_patch, files))
    subprocess.run(["git", "apply"], input=patch, cwd=folder, check=True)
    for file in files:
        location = folder / file.path
        assert (location.read_bytes() if location.exists() else None) == file.content_after


@pytest.mark.parametrize(
    ("source", "outcome"),
    [("(select 1 as a) as one", "passed"), ("gone", "failed"), ("raw.gone", "failed")],
)
def test_a_cte_hides_only_the_names_in_its_sight(inspected, source, outcome):
    documents, _ = inspected
    sql = f"with gone as (select a from {source}) select a from gone"
    checks = PackageChecker(documents, [created("tests/new.sql", sql, "")]).checks()
    assert {check.name: check.outcome for check in checks}["relations exist"] == outcome
