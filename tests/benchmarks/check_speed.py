"""Times `tidegate check` on 2,000 dbt models against a cold `dbt parse`."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.large_project import cold_dbt_parse, compare, generate, measure

MODELS = 2000
# The first is read by a quarter of the project, and the others by nothing.
EDITS = {
    "accounts.sql": ("as region", "as area"),
    "area_0/model_0.sql": ("amount * 0", "amount * 7"),
    "area_0/model_10.sql": ("e.status, ", ""),
    "area_0/model_20.sql": ("count(*)", "cast(count(*) as text)"),
    "area_1/model_50.sql": ("e.amount,", "e.amount as gross,"),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generate(folder, MODELS)
        git = ["git", "-C", name, "-c", "user.name=benchmark", "-c", "user.email=b@example.com"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            subprocess.run([*git, *arguments], check=True)
        for path, (old, new) in EDITS.items():
            model = folder / "models" / path
            model.write_text(model.read_text().replace(old, new))
        ours = measure(folder, "tidegate", "check", "--base", "HEAD", "--json", expect=3)
        report = json.loads(ours.output)
        assert len(report["tables"]) == len(EDITS), report["tables"]
        assert [each["verdict"] for each in report["consumers"]] == ["breaks"] * (MODELS // 4)
        print(compare(f"{MODELS:,} models", ours, "dbt parse", cold_dbt_parse(folder)))
