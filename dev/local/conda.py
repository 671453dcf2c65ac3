"""Installs conda-forge packages.

The only module that needs more than the standard library, so it runs in the private venv.
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, PrefixRecord, RepoDataRecord, VirtualPackage, install, solve


async def main(prefix: Path, cache: Path, specs: list[str], like: Path | None) -> None:
    records: list[RepoDataRecord]
    if like:
        records = [PrefixRecord.from_path(path) for path in like.glob("conda-meta/*.json")]
    else:
        gateway = Gateway(cache_dir=cache / "index")
        machine = VirtualPackage.detect()
        records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=machine)
    await install(records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("specs", nargs="*")
    parser.add_argument("--like", type=Path, help="take the packages of this prefix")
    asyncio.run(main(**vars(parser.parse_args())))
    # Skips the interpreter's teardown, which Rattler's threads can outlive.
    os._exit(0)
