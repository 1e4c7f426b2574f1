import sys
from datetime import timedelta

import pytest

from tests.support.commands import all_end_in
from tidegate.clients.processes import MAX_OUTPUT, run_repository_command
from tidegate.clients.sandbox import Sandbox
from tidegate.config.secrets import Secret
from tidegate.core.errors import SetupError


@pytest.fixture
def run(tmp_path):
    def run(*argv, seconds=60, **names):
        return run_repository_command(argv, tmp_path, timedelta(seconds=seconds), **names)

    return run


def test_arguments_reach_the_program_without_a_shell(run):
    result = run("echo", "$HOME; *")
    assert (result.ok, result.output) == (True, "$HOME; *")


def test_variables_reach_the_program_and_stay_out_of_its_summary(run):
    result = run("printenv", "FIELD", variables={"FIELD": "a=b c"})
    assert (result.summary, result.output) == ("printenv FIELD passed.", "a=b c")


def test_a_repositorys_own_script_runs_in_its_folder(run, tmp_path):
    (tmp_path / "verify").write_text("#!/bin/sh\nls; echo broken >&2; exit 3\n")
    (tmp_path / "verify").chmod(0o755)
    result = run("./verify")
    assert (result.ok, result.summary) == (False, "./verify exited with status 3.")
    assert result.output == "verify\nbroken"


def test_only_listed_variables_are_passed_and_their_values_are_masked(run, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "token-value")
    monkeypatch.setenv("WAREHOUSE_PASSWORD", "password-value")
    script = 'echo "[$FORGE_TOKEN] $WAREHOUSE_PASSWORD ${#WAREHOUSE_PASSWORD}"'
    result = run("sh", "-c", script, extra_env_names=["WAREHOUSE_PASSWORD"])
    assert result.output == "[] $WAREHOUSE_PASSWORD 14"


def test_our_own_token_cannot_be_listed(run):
    with pytest.raises(SetupError, match="names FORGE_TOKEN"):
        run("env", extra_env_names=["FORGE_TOKEN"], sandbox=Sandbox((Secret("FORGE_TOKEN"),)))


def test_the_time_limit_stops_children_too(run, tmp_path):
    result = run("sh", "-c", "sleep 600 & echo $!; wait", seconds=1)
    assert not result.ok
    assert result.summary.endswith("was stopped at its time limit of 1 s.")
    assert result.output.isdigit()
    assert all_end_in(tmp_path)


def test_a_child_left_in_the_background_is_not_waited_for(run, tmp_path):
    result = run("sh", "-c", "sleep 600 & echo $!", seconds=600)
    assert result.ok
    assert result.output.isdigit()
    assert all_end_in(tmp_path)


def test_only_the_end_of_long_output_is_kept_without_colours(run):
    script = r"import os; print('x' * 5_000_000, flush=True); os.write(1, b'\x1b[31mend\xff')"
    output = run(sys.executable, "-c", script).output
    assert len(output) == MAX_OUTPUT
    assert output.endswith("x\nend\ufffd")


def test_programs_beside_the_interpreter_are_found(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run("ruff", "--version").ok


@pytest.mark.parametrize("program", ["no-such-program", "dbt build", "./missing"])
def test_a_missing_program_is_a_fault_of_the_setup(run, program):
    with pytest.raises(SetupError, match="was not found"):
        run(program)
