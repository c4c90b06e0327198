"""Installs conda-forge packages on a machine that has no conda client.

Usage: conda_install.py PREFIX PACKAGE-CACHE SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler  # type: ignore[import-not-found, unused-ignore]  # setup.sh installs it on demand


async def install(prefix: Path, cache: Path, specs: list[str]) -> None:
    """Makes `prefix` hold the packages in `specs` and their dependencies."""
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # rattler's worker threads can crash the interpreter while it shuts down.
    os._exit(0)
