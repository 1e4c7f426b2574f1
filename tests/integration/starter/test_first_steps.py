"""What a newcomer meets before any server: help, hints, and notes on the configuration."""

from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from starter.cli.app import app
from starter.cli.doctor_checks import policy_notes
from tidegate.config import Settings


def printed(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_the_version_is_the_package_s():
    assert printed("--version") == f"tidegate {version('tidegate')}"


@pytest.mark.parametrize("group", [(), ("finops",), ("dev",)])
def test_no_summary_of_a_command_is_cut_off(group):
    assert "..." not in printed(*group, "--help").partition("Commands:")[2]


def test_a_column_that_no_reader_uses_is_remarked_on(tmp_path):
    (tmp_path / "late.sql").write_text("select fee from loans")
    assert "old name" in printed("patch", tmp_path, "--table", "loans", "--rename", "fe:charge")
    assert "old name" not in printed("patch", tmp_path, "--table", "loans", "--rename", "fee:f")


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [
        ("*", True),
        ("*shop.*", True),
        ("urn:li:dataset:*", True),
        ("urn:li:dataset:(urn:li:dataPlatform:snowflake,shop.*", True),
        ("shop.*", False),
        ("shop.raw.orders", False),
        ("urn:li:dataset:", False),
        ("urn:li:dataset:(snowflake,shop.*", False),
    ],
)
def test_doctor_notes_a_glob_that_can_match_no_dataset(pattern, fits):
    settings = Settings(datahub={"write_allowlist": [pattern]}, watch={"scope": [pattern]})
    notes = [each for each in policy_notes(settings) if "matches no dataset" in each.detail]
    assert len(notes) == (0 if fits else 2)


def test_doctor_says_when_it_found_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "There is no tidegate.toml here" in policy_notes(Settings())[0].detail
    (tmp_path / "tidegate.toml").touch()
    assert "From tidegate.toml" in policy_notes(Settings())[0].detail
