"""Times `tidegate --help` against `datahub --help`, side by side."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 15


def seconds(program):
    command = [Path(sys.executable).with_name(program), "--help"]
    environment = os.environ | {"DATAHUB_TELEMETRY_ENABLED": "false"}
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - started


if __name__ == "__main__":
    rounds = [(seconds("tidegate"), seconds("datahub")) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"tidegate {ours:.3f} s, datahub {theirs:.3f} s, ratio {ours / theirs:.2f}")
