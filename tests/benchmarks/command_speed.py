"""Times `patch`, `check` and `refactor`, cold and after one edit, against a cold `dbt parse`.

With no arguments it generates a project. A given one, with its packages installed, is copied.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import yaml

from tests.benchmarks.large_project import generate, measure

MODELS = 2000
PASSING = 200
ROUNDS = 3
DONE = (0, 3)
# A tenth of the generated models read the table, and a quarter read the edited column.
GENERATED = {
    "table": "raw.events_0",
    "rename": "amount:amount_minor",
    "edit": ["models/accounts.sql", "as region", "as area"],
}
GENERATED_FOR_REFACTOR = GENERATED | {"table": "step_0"}


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", nargs="?", type=Path)
    parser.add_argument("--table", help="the table whose column is renamed")
    parser.add_argument("--rename", metavar="OLD:NEW")
    parser.add_argument("--edit", nargs=3, metavar=("FILE", "OLD", "NEW"), help="at the last OLD")
    parser.add_argument("--dialect")
    parser.add_argument("--refactor", action="store_true", help="time it, not `patch` and `check`")
    is_refactor = parser.parse_args().refactor
    parser.set_defaults(**(GENERATED_FOR_REFACTOR if is_refactor else GENERATED))
    return parser.parse_args()


def commit_all(folder):
    git = ["git", "-C", folder, "-c", "user.name=benchmark", "-c", "user.email=b@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)


def cold_dbt_parse(folder, scratch):
    name = yaml.safe_load((folder / "dbt_project.yml").read_text())["profile"]
    profile = {"target": "ci", "outputs": {"ci": {"type": "duckdb", "path": ":memory:"}}}
    (scratch / "profiles.yml").write_text(json.dumps({name: profile}))
    offline = ("--no-send-anonymous-usage-stats", "--no-version-check")
    places = (f"--{each}={scratch}" for each in ("profiles-dir", "target-path", "log-path"))
    return measure(folder, "dbt", "--quiet", "parse", "--no-partial-parse", *offline, *places)


def empty_the_cache():
    shutil.rmtree(os.environ["TIDEGATE_CACHE"], ignore_errors=True)


def watched(folder, command):
    """A command's output, and the most megabytes that all its processes held together."""
    program, most = Path(sys.executable).with_name("tidegate"), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([program, *command], cwd=folder, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                most = max(most, sum(each.memory_info().rss for each in family))
            time.sleep(0.02)
        output.seek(0)
        return output.read(), most / 1e6


def time_command(folder, command, model, texts, dbt):
    """Run it with an empty cache and the model's first text, and then with the second."""
    costs = {"cold": [], "after one edit": []}
    for _ in range(ROUNDS):
        empty_the_cache()
        for text, found in zip(texts, costs.values(), strict=True):
            model.write_text(text)
            found.append(measure(folder, "tidegate", *command, expect=DONE))
    empty_the_cache()
    output, megabytes = watched(folder, command)
    assert all(each.output == output for each in costs["after one edit"]), "the cache changed it"
    report = json.loads(output)
    affected = report["consumers" if command[0] == "check" else "files"]
    assert affected, "the change concerns no file"
    print(f"{command[0]}: {len(affected)} files reported, {megabytes:.0f} MB")
    if command[0] == "refactor":
        assert all(each["status"] != "manual" for each in affected), "it needs a person"
        print(f"  {len(report['tables'])} tables change, {len(report['boundaries'])} boundaries")
    for name, found in costs.items():
        seconds, cpu = median(e.seconds for e in found), median(e.cpu_seconds for e in found)
        ratio = seconds / dbt.seconds
        print(f"  {name}: {seconds:.2f} s ({cpu:.2f} s of CPU), {ratio:.3f} times dbt parse")


def run(given, scratch):
    folder = scratch / "project"
    os.environ["TIDEGATE_CACHE"] = str(scratch / "cache")
    if given.project:
        shutil.copytree(given.project, folder, symlinks=True, ignore=lambda *_: [".git"])
    else:
        generate(folder, MODELS, PASSING if given.refactor else 0)
    commit_all(folder)
    path, old, new = given.edit
    model = folder / path
    original = model.read_text()
    edited = new.join(original.rsplit(old, 1))
    assert edited != original, f"{path} does not have {old!r}"

    dbt = cold_dbt_parse(folder, scratch)
    print(f"dbt parse: {dbt.seconds:.2f} s ({dbt.cpu_seconds:.2f} s of CPU)")
    options = ["--json", *(["--dialect", given.dialect] if given.dialect else [])]
    rename = [".", "--table", given.table, "--rename", given.rename, *options]
    if given.refactor:
        time_command(folder, ["refactor", *rename], model, (original, edited), dbt)
        return
    time_command(folder, ["patch", *rename], model, (original, edited), dbt)
    # A branch with no edit has nothing to check, so the first run is of a draft of the edit.
    check = ["check", "--base", "HEAD", *options]
    time_command(folder, check, model, (f"-- draft\n{edited}", edited), dbt)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        run(read_arguments(), Path(name).resolve())
