"""The table that `examples/sink-budget.yaml` names, and some jobs for it."""

from local.showcase.stage import Stage, say

COUNT = "select org, count(*) from loaded group by 1 order by 1"


def prepare(stage: Stage) -> None:
    stage.postgres.execute("create table loaded (org text, source text, batch jsonb)")


def show(stage: Stage) -> None:
    stage.postgres.execute("""
        select weir.enqueue('warehouse', org, 'table-' || n % 4, jsonb_build_object('batch', n))
        from unnest(array['acme', 'globex', 'paused-org']) org, generate_series(1, 8) n
    """)
    stage.box.wait("the jobs", lambda: stage.postgres.execute(COUNT) == "acme|8\nglobex|8\n")
    say(f'$ psql -c "{COUNT}"\n{stage.postgres.execute(COUNT)}')


def suggestions(stage: Stage) -> list[str]:
    return ["weir status sinkbudget/warehouse --org paused-org"]
