"""Runs the engine in `chdb-core` as a server, with ClickHouse's own HTTP and TCP handlers.

Usage: python clickhouse_engine.py FOLDER, where FOLDER holds config.xml. Stop it with SIGKILL.
"""

import importlib
import os
import sys

# The package's public interface starts no listener, which is why its version is pinned.
engine = importlib.import_module("chdb._chdb")

LISTEN = "SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP"
NEVER_END = "SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"

os.chdir(sys.argv[1])
engine.query(f"{LISTEN}; {NEVER_END}", "CSV", path=os.path.abspath("data"))
