"""`python -m devstack.conda SPEC PREFIX` installs one conda-forge package with what it needs.

It is a program of its own so that the installer's native threads end with it.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler

CHANNEL = "conda-forge"


async def install(spec: str, prefix: Path) -> None:
    """Install a package and its dependencies into `prefix`."""
    records = await rattler.solve(
        [CHANNEL],
        [spec],
        gateway=rattler.Gateway(cache_dir=prefix.parent / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=prefix.parent / "packages", show_progress=False
    )


def main() -> None:
    """Install, and exit with 1 and the reason on failure."""
    status = 0
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # rattler's errors share no base class
        print(error, file=sys.stderr, flush=True)
        status = 1
    # Those threads can crash an interpreter that shuts down in the ordinary way.
    os._exit(status)


if __name__ == "__main__":
    main()
