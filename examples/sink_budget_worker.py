"""A SinkBudget worker that uses only the SQL functions.

pip install 'psycopg[binary]'
DATABASE_URL=postgres://... python sink_budget_worker.py QUEUE
"""

import os
import sys
import time
from typing import Any

import psycopg


def handle(org: str, group: str, payload: Any) -> None:
    """Your work. If it can outlast the lease, call weir.renew(lease) as it goes."""
    print(org, group, payload, flush=True)


with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
    while True:
        claim = "select lease, org, group_key, jobs from weir.claim(%s)"
        if (claimed := db.execute(claim, [sys.argv[1]]).fetchone()) is None:
            time.sleep(0.2)
            continue
        lease, org, group, jobs = claimed
        try:
            for job in jobs:
                handle(org, group, job["payload"])
        except Exception as error:
            db.execute("select weir.fail(%s, %s)", [lease, repr(error)])
        else:
            db.execute("select weir.complete(%s)", [lease])
