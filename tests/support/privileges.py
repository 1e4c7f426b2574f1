"""The policies that the manual tells a team to give tidegate in DataHub, read from its table."""

import re
from pathlib import Path

from starter.cli.doctor_datahub import SCRATCH
from tests.fakes.datahub_policies import CHANGE_LOG

PAGE = Path(__file__).parents[2] / "docs/getting-started.md"


def documented_policies(*datasets):
    """By the table's first column. `datasets` are the allow-listed ones and their siblings."""
    section = PAGE.read_text().partition("### DataHub\n")[2].partition("\n### ")[0]
    policies = {}
    for purpose, privileges, on in re.findall(r"^\| (.*?) \| (.*?) \| (.*?) \|$", section, re.M)[
        1:
    ]:
        if purpose.startswith("`init"):  # an administrator's job
            continue
        names = [name for name in CHANGE_LOG if name in privileges] or privileges.split(", ")
        policies[purpose] = {"privileges": names}
        if "allow-listed" in on:
            policies[purpose]["urns"] = [*datasets, SCRATCH]
        elif types := re.findall(r"`(\w+)`", on):
            policies[purpose]["types"] = types
    return policies
