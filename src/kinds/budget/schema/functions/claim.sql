-- Handing out work.

create or replace function weir.room_for_payloads() returns bigint language sql
return coalesce(nullif(current_setting('weir.claim_bytes', true), '')::bigint, 1::bigint << 62);

-- Locks the org of one group that a worker died with, and returns that group.
create or replace function weir.pick_suspect(queue_id int) returns uuid[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    candidate uuid;
begin
    select g.id into candidate
    from weir.groups g, lateral (
        select from weir.orgs o where o.id = g.org_id and o.used < o.cap and coalesce(o.paused_until <= moment, true)
        for no key update skip locked
    ) locked
    where g.queue = queue_id and g.suspect and g.due <= moment
    order by g.due limit 1;
    if not found then
        return '{}';
    end if;
    return array(select g.id from weir.groups g where g.id = candidate and g.suspect and g.due <= moment);
end $$;

-- Locks the next orgs in line, and returns up to `wanted` of their groups, dealt out in rounds. While
-- there are orgs enough, each gets `turn` at most.
create or replace function weir.pick(queue_id int, wanted int, turn int) returns uuid[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    org_ids uuid[] := array(
        select o.id from weir.orgs o where o.queue = queue_id and o.ready_at <= moment
        order by o.ready_at limit wanted / turn for no key update skip locked
    );
    share int := case when cardinality(org_ids) = wanted / turn then turn else wanted - cardinality(org_ids) + 1 end;
begin
    return array(
        select ready.id
        from weir.orgs o, lateral (
            select g.id, row_number() over (order by g.due rows unbounded preceding) as round
            from weir.groups g
            where g.org_id = o.id and g.due <= moment and not g.suspect
            order by g.due limit greatest(0, least(o.cap - o.used, share))
        ) ready
        where o.id = any (org_ids)
        order by ready.round, o.ready_at limit wanted
    );
end $$;

-- Leases groups whose orgs are locked and have room. Jobs that repeat an idempotency key are dropped
-- here, under the org's lock, where producers cannot wait on one another.
--
-- One of Weir's workers says in the setting weir.claim_bytes how many bytes of payloads it has room for.
-- The group that fills that room is the last.
create or replace function weir.lend(queue_id int, group_ids uuid[], max_jobs int, lease_term interval)
returns setof weir.delivery language plpgsql as $$
declare
    lent weir.delivery[];
    org_ids uuid[];
    emptied bigint[];
    this_claim bigint := nullif(current_setting('weir.claim_id', true), '');
    room bigint := weir.room_for_payloads();
    moment timestamptz := clock_timestamp();
    lent_bytes bigint;
begin
    with heads as materialized (
        select * from (
            select g.place as group_place, head.*,
                coalesce(sum(octet_length(head.payload)) over (rows unbounded preceding), 0) - coalesce(head.bytes, 0) as bytes_before
            from unnest(group_ids) picked (id)
            cross join lateral (select g.ctid as place, g.id, g.alone from weir.groups g where g.id = picked.id offset 0) g
            left join lateral (
                select j.ctid as place, j.id, j.enqueued_at, j.attempts, j.repeat_key, j.payload,
                    sum(octet_length(j.payload)) over in_order as bytes, max(j.run_at) over in_order as run_at
                from weir.jobs j where j.group_id = g.id
                window in_order as (order by j.id rows unbounded preceding)
                order by j.id limit case when g.alone then 1 else max_jobs end
            ) head on head.bytes <= 4194304 and coalesce(head.run_at <= moment, true)
        ) offered
        where bytes_before < room
    ), firsts as (
        insert into weir.repeat_keys
        select h.repeat_key, min(h.id), clock_timestamp(), queue_id from heads h where h.repeat_key is not null group by h.repeat_key
        on conflict do nothing
        returning job_id
    ), repeats as (
        delete from weir.jobs j where j.ctid = any (array(
            select h.place from heads h
            where h.repeat_key is not null and h.id not in (select job_id from firsts)
                and not exists (select from weir.repeat_keys k where k.key = h.repeat_key and k.job_id = h.id offset 0)
        ))
        returning j.id
    ), batches as (
        select h.group_place, array_agg(h.id) filter (where h.runs) as ids, array_agg(h.enqueued_at) filter (where h.runs) as times,
            string_agg('{"id":' || h.id || ',"attempt":' || h.attempts + 1 || ',"payload":' || h.payload || '}', ',')
                filter (where h.runs) as jobs
        from (
            select *, h.id is not null and (h.repeat_key is null or h.id not in (select id from repeats)) as runs
            from heads h order by h.group_place, h.id
        ) h
        group by h.group_place
    ), leased as (
        update weir.groups g
        set due = null, lease = nextval('weir.leases'), term = lease_term, expires_at = clock_timestamp() + lease_term, job_ids = b.ids,
            claim_id = this_claim, has_company = this_claim is not null
        from batches b where g.ctid = b.group_place
        returning g.org_id, g.lease, g.org, g.name, g.suspect, b.jobs, b.times
    )
    select sum(octet_length(l.jobs)), array_agg(l.org_id), array_agg(l.lease) filter (where l.jobs is null),
        array_agg((l.lease, l.org, l.name, '[' || l.jobs || ']', l.suspect, date_part('epoch', lease_term), l.times)::weir.delivery)
            filter (where l.jobs is not null)
    into lent_bytes, org_ids, emptied, lent from leased l;

    perform weir.account(org_ids, 1), set_config('weir.claim_bytes', (room - coalesce(lent_bytes, 0))::text, true);
    if emptied is not null then
        perform weir.vacate(emptied, clock_timestamp()), weir.ring();
    end if;
    return query select * from unnest(lent);
end $$;

-- Completes the leases in `completed` that are live, and then leases up to `max_groups` groups.
-- At most one of them is a suspect. A worker that has one running passes take_suspect => false.
create or replace function weir.claim(
    queue text, max_groups int default 1, max_jobs int default 1, take_suspect boolean default true, completed bigint[] default '{}'
) returns setof weir.delivery language plpgsql as $$
declare
    named weir.queues := weir.queue_named(queue);
    term interval := make_interval(secs => (named.spec ->> 'leaseSeconds')::float8);
    picked uuid[];
    turn int;
    lent int;
begin
    if not coalesce(max_groups between 0 and 1000 and max_jobs between 1 and 1000, false) then
        perform weir.refuse('max_groups must be 0 to 1000, and max_jobs 1 to 1000');
    end if;
    if completed <> '{}' then
        perform weir.complete_all(completed);
    else
        perform weir.enter();
    end if;
    perform weir.reap(named.id), weir.admit(named.id);
    if weir.is_recovering(named) then
        return;
    end if;
    -- A further round is for the suspect's neighbours, for short turns, or for groups that had only repeats or met a rate.
    for round in 1..100 loop
        exit when max_groups = 0 or weir.room_for_payloads() <= 0;
        picked := case when round = 1 and take_suspect then weir.pick_suspect(named.id) else '{}' end;
        take_suspect := picked <> '{}';
        if not take_suspect then
            -- A large claim starts with longer turns, so that it leaves orgs unlocked for other claims.
            turn := case when turn is null and max_groups >= 64 then 4 else 1 end;
            picked := weir.pick(named.id, max_groups, turn);
            exit when picked = '{}';
        end if;
        if named.has_rates then
            return query select * from weir.lend_within_rates(named.id, picked, max_jobs, term);
        else
            return query select * from weir.lend(named.id, picked, max_jobs, term);
        end if;
        get diagnostics lent = row_count;
        exit when lent = cardinality(picked) and not take_suspect and turn = 1;
        max_groups := max_groups - lent;
    end loop;
end $$;
