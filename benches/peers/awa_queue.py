"""Drains jobs with awa, and prints its best rate, and its rate while a snapshot is open.

Usage: awa_queue.py URL JOBS SECONDS SECONDS_UNDER_SNAPSHOT
"""

import asyncio
import json
import sys
import time
from dataclasses import dataclass

import awa
import psycopg

URL = sys.argv[1]
JOBS, SECONDS, SECONDS_UNDER_SNAPSHOT = map(int, sys.argv[2:])
# Workers, claimers, and jobs in a claim.
SETTINGS = [(256, 1, 256), (1024, 2, 512), (4096, 2, 1024)]


@dataclass
class Load:
    org: int


async def drain(settings: tuple[int, int, int], under_snapshot: bool) -> float:
    client = awa.AsyncClient(URL, max_connections=20)
    await client.migrate()
    await client.install_queue_storage(reset=True)
    for _ in range(0, JOBS, 10_000):
        await client.enqueue_many_copy([Load(n % 100) for n in range(10_000)], queue="q")
    done: list[float] = []

    async def handle(_: object) -> None:
        done.append(time.monotonic())

    client.task(Load, queue="q")(handle)
    with psycopg.connect(URL, autocommit=True) as admin:
        admin.execute("vacuum analyze")
        admin.execute("checkpoint")
        if under_snapshot:
            admin.execute("begin isolation level repeatable read; select 1")
        queue = dict(zip(("max_workers", "claimers", "claim_batch_size"), settings, strict=True))
        await client.start([{"name": "q", "deadline_duration_ms": 0, **queue}], poll_interval_ms=5)
        await asyncio.sleep(SECONDS_UNDER_SNAPSHOT if under_snapshot else SECONDS)
        rate = len(done) / (done[-1] - done[0])
        await client.shutdown()
        await client.close()
        admin.execute("rollback; drop schema awa cascade")
    print(f"awa at {settings}: {rate:.0f}/s", file=sys.stderr)
    return rate


async def main() -> None:
    rate, best = max([(await drain(each, False), each) for each in SETTINGS])
    print(json.dumps({"rate": rate, "underSnapshot": await drain(best, True)}))


asyncio.run(main())
