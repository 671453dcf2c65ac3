"""The table and the rows that `examples/buffer-flush.yaml` names."""

import json

from local.showcase.stage import Stage, say

ROWS = 1000
COUNT = "select project_id, count(*) from events group by 1 order by 1"


def prepare(stage: Stage) -> None:
    stage.postgres.execute("create table events (project_id text, name text, at timestamptz)")
    event = {"name": "page_view", "at": "2026-01-01T00:00:00Z"}
    rows = [json.dumps({"project_id": f"project-{n % 2}", **event}) for n in range(ROWS)]
    stage.redis.query("RPUSH", "events:buffer", *rows)


def show(stage: Stage) -> None:
    stored = "select count(*) from events"
    stage.box.wait("the rows", lambda: int(stage.postgres.execute(stored)) == ROWS)
    say(f'$ psql -c "{COUNT}"\n{stage.postgres.execute(COUNT)}')


def suggestions(stage: Stage) -> list[str]:
    return [
        """redis-cli -u "$REDIS_URL" RPUSH events:buffer '{"project_id": "mine"}' 'not JSON'""",
        "weir dead-letters list bufferflush/events",
    ]
