-- How a queue is doing.

-- The groups that are running, those that could be claimed now, and the orgs held back by their limit.
-- Of more than 2,000 orgs in line, the first 2,000 stand for all.
create or replace function weir.pressure(
    queue_id int, moment timestamptz, out running bigint, out slots bigint, out claimable bigint, out overdue bigint, out at_budget bigint
) language sql set enable_seqscan = off set jit = off as $$
    with suspected as materialized (
        select g.org_id, count(*) as groups, min(g.due) as oldest
        from weir.suspects_of(queue_id) g group by g.org_id
    ), in_line as materialized (
        select o.id from weir.orgs_in_line(queue_id, moment) o order by o.ready_at limit 2000
    ), busy as materialized (
        select g.org_id, count(*) as leases, count(*) filter (where g.job_ids = '{}') as slots from weir.leased_groups(queue_id) g group by g.org_id
    ), waiting as (
        select greatest(o.cap - o.used, 0) as room, ready.groups + coalesce(s.groups, 0) as groups, least(ready.oldest, s.oldest) as oldest
        from (select id from in_line union select org_id from suspected union select org_id from busy) chosen
        cross join weir.org_row(chosen.id) o
        cross join lateral (
            select count(*) as groups, min(due) as oldest from weir.due_groups(o.id, o.first_due, moment, greatest(o.cap - o.used, 1))
        ) ready
        left join suspected s on s.org_id = o.id
        where o.cap > 0 and coalesce(o.paused_until <= moment, true)
    )
    select (select coalesce(sum(leases), 0) from busy), (select coalesce(sum(slots), 0) from busy),
        coalesce(sum(least(room, groups)), 0) * case when (select count(*) from in_line) < 2000 then 1 else (
            select count(*) / 2000.0 from weir.orgs_in_line(queue_id, moment)
        ) end,
        count(*) filter (where room > 0 and oldest < moment - interval '1s'),
        count(*) filter (where room = 0 and groups > 0)
    from waiting
$$;

-- The groups that a fleet of any size would be running now: the signal to scale on.
create or replace function weir.demand(queue text) returns bigint language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
begin
    -- With no worker running, nothing else would notice new jobs. Where the caller's isolation level
    -- allows no claim, they count as one group, which starts a worker.
    if current_setting('transaction_isolation') = 'read committed' then
        perform weir.claim(queue, 0);
    end if;
    return (
        select greatest(p.running + p.claimable, (exists (select from weir.arrivals_of(queue_id)))::int)
        from weir.pressure(queue_id, clock_timestamp()) p
    );
end $$;

create or replace function weir.survey(queue text) returns json language plpgsql as $$
declare
    named weir.queues := weir.queue_named(queue);
begin
    return (
        select json_build_object(
            'running', p.running, 'claimable', p.claimable, 'overdue', p.overdue, 'atBudget', p.at_budget,
            'activity', weir.activity(), 'slots', p.slots,
            'vacuumHolder', weir.vacuum_holder(),
            'recovering', weir.is_recovering(named),
            'lastClaim', case when p.running = 0 and p.claimable > 0 then (
                select coalesce(weir.microseconds(max(o.served_at)), 0) from weir.orgs o where o.queue = named.id
            ) end,
            'turnedAway', array(
                select format('%s/%s', g.org, g.name) from weir.groups g
                where g.queue = named.id and g.down_since < g.down_until - interval '1 minute'
                    and (select o.cap > 0 from weir.org_row(g.org_id) o)
                order by g.down_since limit 5
            ),
            'dead', (select count(*) from weir.dead d where d.queue = named.id),
            'blocked', array(
                select format('%s/%s', d.org, d.group_key) from weir.dead d where d.queue = named.id and d.blocks order by d.id limit 5
            ),
            'down', array(
                select json_build_array(o.name, o.down_cause) from weir.orgs o
                where o.queue = named.id and o.down_since < o.paused_until - interval '5s' and o.down_since < now() - interval '5s'
                    and not o.is_throttled and (o.used > 0 or o.ready_at is not null)
                order by o.down_since, o.name limit 5
            ),
            'lag', array(
                select json_build_array(c.name, coalesce((
                    select date_part('epoch', clock_timestamp() - r.applied_at)::bigint from weir.records_after(c.queue, c.checkpoint, 1) r
                ), 0))
                from weir.consumers c where c.queue = named.id order by c.name
            )
        )
        from weir.pressure(named.id, clock_timestamp()) p
    );
end $$;

-- Why one group that is to be tried again has failed, or null if none has. A null org means any.
create or replace function weir.a_failure(queue_id int, org text) returns text language sql stable as $$
    select format('Group %L of org %L failed with: %s', g.name, g.org, head.error)
    from weir.groups g, weir.first_job(g.id, least(g.head_id, g.job_ids[1])) head
    where g.queue = queue_id and g.alone and coalesce(g.org = a_failure.org, true) and head.error is not null
    limit 1
$$;

-- Says why an org, one of its groups or a job is waiting, from the narrowest cause to the widest.
create or replace function weir.explain(queue text, org text default null, group_key text default null, job_id bigint default null)
returns setof text language plpgsql as $$
#variable_conflict use_variable
declare
    queue_id int := (weir.queue_named(queue)).id;
    group_id uuid := weir.id_of(queue_id, org, group_key);
    job weir.jobs;
    held weir.groups;
    tenant weir.orgs;
    ahead bigint;
begin
    perform weir.claim(queue, 0);
    if job_id is not null then
        return query select format('Job %s is a dead letter: %s', d.id, d.error) from weir.dead d where d.queue = queue_id and d.id = job_id;
        if found then
            return;
        end if;
        select j.* into job from weir.jobs j where j.id + 0 = job_id and weir.org_of_job(queue_id, job_id) is not null;
        if not found then
            return next format('Job %s is not in the queue: it is done, was cancelled or dropped as a repeat, or has not committed.', job_id);
            return;
        end if;
        group_id := job.group_id;
        select count(*) into ahead from weir.jobs j where j.group_id = group_id and j.id < job_id;
        return next format('Job %s has %s ahead of it in its group, and has used %s attempts.', job_id, ahead, job.attempts);
    end if;
    if group_id is not null then
        select * into held from weir.group_row(group_id);
        return next format('Group %L ', coalesce(held.name, group_key)) || case
            when num_nonnulls(held.due, held.lease, held.blocked_by) = 0 then case
                when exists (select from weir.jobs j where j.group_id = group_id) then 'is new, and claims are still taking new groups in.'
                else 'has no jobs.'
            end
            when held.lease is not null then format('is running jobs %s under lease %s.', held.job_ids, held.lease)
            when held.blocked_by is not null then format('is blocked by job %s. See weir dead-letters list.', held.blocked_by)
            when held.due > clock_timestamp() and not held.alone then format('waits until %s, the run_at of its first job.', date_trunc('second', held.due))
            when held.due > clock_timestamp() then format('is tried again at %s, after: %s', date_trunc('second', held.due), (
                select j.error from weir.first_job(held.id, held.head_id) j
            ))
            when held.suspect then 'was running when a worker died, and waits for a worker that has no other such group.'
            else 'is ready, and waits for a slot.'
        end;
    end if;
    org := coalesce(held.org, org);
    select * into tenant from weir.org_row(weir.id_of(queue_id, org));
    return next format('Org %L ', org) || case
        when tenant.id is null then 'has never had a job.'
        when tenant.cap = 0 then 'is paused: its limit is 0.'
        when weir.allowance(tenant) <= 0 then
            format('has started all that its rate allows: %s jobs in %s.', tenant.rate -> 'jobs', weir.rate_window(tenant.rate))
        when tenant.paused_until > clock_timestamp() then
            format('waits for its sink until %s: %s', date_trunc('second', tenant.paused_until), tenant.down_cause)
        when tenant.used >= tenant.cap then format('uses %s of its %s slots: raise its budget to run more.', tenant.used, tenant.cap)
        when tenant.ready_at <= clock_timestamp() then format('uses %s of its %s slots, and waits for a free worker.', tenant.used, tenant.cap)
        else format('uses %s of its %s slots, and has no other group ready.', tenant.used, tenant.cap)
    end;
    if group_id is null then
        return next weir.describe_backlog(queue_id, org);
    end if;
    return query select said from weir.a_failure(queue_id, org) said where group_id is null and said is not null;
end $$;

create or replace function weir.has_work(queue text) returns boolean language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
begin
    return exists (select from weir.arrivals_of(queue_id)) or exists (select from weir.orgs_in_line(queue_id, now()));
end $$;
