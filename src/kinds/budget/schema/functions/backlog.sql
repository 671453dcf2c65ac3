-- What waits, and for how long. Jobs are counted when someone asks, so that no claim pays for that.

-- The groups that have jobs, of one org or with null of all.
create or replace function weir.groups_with_jobs(queue_id int, org text) returns table (id uuid, org text) language sql stable as $$
    select g.id, g.org from weir.groups g where g.queue = queue_id and g.head_id is not null and coalesce(g.org = $2, true)
    union select a.group_id, a.org from weir.arrivals_of(queue_id) a where coalesce(a.org = $2, true)
$$;

-- Since when a job has waited. Null if its time has not come.
create or replace function weir.waits_since(enqueued_at timestamptz, run_at timestamptz) returns timestamptz language sql stable
return case when run_at is null then enqueued_at when run_at <= now() then greatest(enqueued_at, run_at) end;

-- The whole queue's backlog, and the five orgs with the oldest jobs. It reads every job once.
create or replace function weir.census(queue text) returns json
language sql set enable_nestloop = off set work_mem = '32MB' set jit = off set max_parallel_workers_per_gather = 0 as $$
    with by_org as materialized (
        select g.org, sum(j.jobs)::bigint as backlog, floor(date_part('epoch', min(j.since)))::bigint as since
        from weir.groups_with_jobs((select (weir.queue_named(queue)).id), null) g join (
            select j.group_id, count(*) as jobs, min(weir.waits_since(j.enqueued_at, j.run_at)) as since from weir.jobs j group by j.group_id
        ) j on j.group_id = g.id
        group by g.org
    )
    select json_build_object(
        'backlog', (select coalesce(sum(backlog), 0) from by_org),
        'longestWaiting', array(select to_json(o) from by_org o where since is not null order by since, backlog desc, org limit 5)
    )
$$;

create or replace function weir.describe_backlog(queue_id int, org text) returns text language sql stable as $$
    select format('Org %L has a backlog of %s jobs', $2, coalesce(sum(j.jobs), 0))
        || coalesce('. The oldest has waited for ' || date_trunc('second', now() - min(j.since)), '') || '.'
    from weir.groups_with_jobs(queue_id, $2) g, lateral (
        select count(*) as jobs, min(weir.waits_since(j.enqueued_at, j.run_at)) as since from weir.jobs j where j.group_id = g.id
    ) j
$$;

-- What keeps the oldest dead rows from being vacuumed, once the queue's tables have many. Null otherwise.
create or replace function weir.vacuum_holder() returns json language sql as $$
    select json_build_object('horizon', holder.horizon::text, 'name', holder.name)
    from (
        select case when age(a.backend_xid) > coalesce(age(a.backend_xmin), -1) then a.backend_xid else a.backend_xmin end,
            format('the session with pid %s (user %s, application %L)', a.pid, a.usename, left(a.application_name, 64))
        from pg_stat_activity a
        where a.pid <> pg_backend_pid() and coalesce(a.datname = current_database(), true) and a.usename is not null
        union all select s.xmin, format('the replication slot %L', s.slot_name) from pg_replication_slots s
        union all select p.transaction, format('the prepared transaction %L', p.gid) from pg_prepared_xacts p
    ) holder (horizon, name)
    where holder.horizon is not null and pg_stat_get_dead_tuples('weir.groups'::regclass) >= 10000
    order by age(holder.horizon) desc limit 1
$$;
