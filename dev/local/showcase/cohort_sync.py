"""The sources and Secrets that `examples/cohort-sync.yaml` names."""

import sys
from functools import partial

from local.sandbox import listening
from local.showcase.stage import Stage

USERS = 10_000


def prepare(stage: Stage) -> None:
    exports = stage.box.subfolder("exports")
    rows = (f"user-{number},premium\n" for number in range(2, USERS + 1, 2))
    (exports / "premium.csv").write_text("user_id,plan\n" + "".join(rows))
    port = stage.box.port()
    server = ["-m", "http.server", "--bind", "127.0.0.1", "--directory", str(exports), str(port)]
    stage.box.start("exports", [sys.executable, *server])
    stage.box.wait("the export server", partial(listening, port))

    stage.postgres.execute(f"""
        create table users (id text primary key, risk numeric not null);
        insert into users select 'user-' || n, n % 100 / 100.0 from generate_series(1, {USERS}) n;
    """)
    stage.secret("redis", url=stage.redis.url)
    stage.secret("exports", premium=f"http://127.0.0.1:{port}/premium.csv")
    stage.secret("app-db", uri=stage.postgres.url)


def show(stage: Stage) -> None:
    stage.show_redis("SCARD", "audiences:cohort:premium")
    stage.show_redis("SCARD", "audiences:cohort:churn-risk")
    stage.show_redis("SMEMBERS", "audiences:member:user-90")


def suggestions(stage: Stage) -> list[str]:
    return [
        f"echo user-7,premium >> {stage.box.folder}/exports/premium.csv",
        'psql "$DATABASE_URL" -c "update users set risk = 0.9 where id = \'user-7\'"',
        'redis-cli -u "$REDIS_URL" SMEMBERS audiences:member:user-7    # within 10 seconds',
    ]
