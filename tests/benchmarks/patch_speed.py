"""Times `tidegate patch` on 2,000 dbt models against a cold `dbt parse`, and on 20,000."""

import json
import tempfile
from pathlib import Path

from tests.benchmarks.large_project import SOURCES, cold_dbt_parse, compare, generate, measure

MODELS = 2000


def patch(folder, models):
    change = ("--table", "raw.events_0", "--rename", "amount:amount_minor")
    cost = measure(folder, "tidegate", "patch", ".", *change, "--json")
    files = json.loads(cost.output)["files"]
    edited = [each for each in files if each["status"] == "patched" and ".sql" in each["path"]]
    assert len(edited) == models // SOURCES, f"{len(edited)} models were patched"
    return cost


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        usual, tenfold = Path(folder, "usual"), Path(folder, "tenfold")
        generate(usual, MODELS)
        generate(tenfold, MODELS * 10)
        ours = patch(usual, MODELS)
        print(compare(f"{MODELS:,} models", ours, "dbt parse", cold_dbt_parse(usual)))
        print(compare(f"{MODELS * 10:,} models", patch(tenfold, MODELS * 10), "that", ours))
