-- Leasing the groups that a claim has chosen.

-- One of Weir's workers says in the setting weir.claim_bytes how many bytes of payloads it has room for.
create or replace function weir.room_for_payloads() returns bigint language sql
return coalesce(nullif(current_setting('weir.claim_bytes', true), '')::bigint, 1::bigint << 62);

create or replace function weir.job_json(id bigint, attempts int, payload text) returns text language sql stable
return concat('{"id":', id, ',"attempt":', attempts + 1, ',"payload":', payload, '}');

-- The lowest id that a job of a group can have. That is not its head_id if a job has committed late and
-- has not been admitted yet. Such a job must still go first.
create or replace function weir.lowest_id(queue_id int, org_id uuid, group_id uuid, head_id bigint, batch bigint, late_batches bigint[])
returns setof bigint language sql stable as $$
    select least($4, $5, case
        when exists (select from weir.arrivals a where a.queue = $1 and a.batch = any ($6)) then (
            select min(a.batch + 0) from weir.arrivals a where a.queue = $1 and a.batch = any ($6) and a.org_id = $2 and a.group_id = $3
        )
    end)
$$;

-- The jobs of a group's next delivery: at most 4 MiB, and none behind one whose time has not come.
-- `jobs` lacks the large ones, which are not worth reading until the delivery is sure to be made.
create or replace function weir.next_jobs(group_id uuid, lowest_id bigint, highest_id bigint, max_jobs int, moment timestamptz)
returns table (ids bigint[], times timestamptz[], keys uuid[], keyed_ids bigint[], jobs text, bytes bigint, has_large boolean)
language sql stable as $$
    select array_agg(j.id), array_agg(j.enqueued_at),
        array_agg(j.repeat_key) filter (where j.repeat_key is not null), array_agg(j.id) filter (where j.repeat_key is not null),
        string_agg(weir.job_json(j.id, j.attempts, j.payload), ',') filter (where octet_length(j.payload) <= 4096),
        max(j.bytes), bool_or(octet_length(j.payload) > 4096)
    from (
        select j.id, j.enqueued_at, j.attempts, j.repeat_key, j.payload,
            sum(octet_length(j.payload)) over in_order as bytes, max(j.run_at) over in_order as run_at
        from weir.jobs j where j.group_id = $1 and j.id between $2 and $3
        window in_order as (order by j.id rows unbounded preceding)
        order by j.id limit $4
    ) j
    where j.bytes <= 4194304 and coalesce(j.run_at <= $5, true)
$$;

-- Leases groups whose orgs are locked and have room. Jobs that repeat an idempotency key are dropped
-- here, under the org's lock, where producers cannot wait on one another. The group that fills the
-- worker's room for payloads is the last.
create or replace function weir.lend(queue_id int, group_ids uuid[], max_jobs int, lease_term interval)
returns setof weir.delivery language plpgsql as $$
declare
    lent weir.delivery[];
    org_ids uuid[];
    emptied bigint[];
    this_claim bigint := nullif(current_setting('weir.claim_id', true), '');
    room bigint := weir.room_for_payloads();
    marks weir.marks := (select m from weir.marks_of(queue_id) m);
    moment timestamptz := greatest(weir.join_workers(), clock_timestamp());
    lent_bytes bigint;
begin
    with offered as materialized (
        select * from (
            select picked.id as group_id, g.place, next.*,
                coalesce(sum(next.bytes) over (rows unbounded preceding), 0) - coalesce(next.bytes, 0) as bytes_before
            from unnest(group_ids) picked (id), lateral (
                select g.ctid as place, g.id, g.org_id, g.alone, g.head_id from weir.groups g where g.id = picked.id order by g.changed_at desc limit 1
            ) g, weir.lowest_id(queue_id, g.org_id, g.id, g.head_id, marks.batch, marks.late_batches) lowest_id, weir.next_jobs(
                g.id, lowest_id,
                -- The head_id of a group in line is that of its first job, unless schema 1 left it there.
                case when (g.alone or max_jobs = 1) and g.head_id > 0 then g.head_id else 1::bigint << 62 end,
                case when g.alone then 1 else max_jobs end, moment
            ) next
        ) every
        where bytes_before < room
    ), keyed as materialized (
        select o.group_id, unnest(o.keys) as key, unnest(o.keyed_ids) as id from offered o where o.keys is not null
    ), firsts as (
        insert into weir.repeat_keys select k.key, min(k.id), moment, queue_id from keyed k group by k.key
        on conflict do nothing
        returning job_id
    ), repeats as (
        delete from weir.jobs j where j.ctid = any (array(
            select (select j.ctid from weir.jobs j where j.group_id = k.group_id and j.id = k.id) from keyed k
            where k.id not in (select job_id from firsts)
                and not exists (select from weir.repeat_keys used where used.key = k.key and used.job_id = k.id offset 0)
        ))
        returning j.group_id, j.id
    ), judged as (
        select o.*, o.has_large or (o.keys is not null and o.group_id in (select group_id from repeats)) as needs_reading from offered o
    ), batches as (
        select o.place, o.ids, o.times, o.jobs from judged o where o.needs_reading is not true
        union all
        select o.place, again.* from judged o, lateral (
            select array_agg(j.id), array_agg(j.enqueued_at), string_agg(weir.job_json(j.id, j.attempts, j.payload), ',') from (
                select * from weir.jobs j where j.group_id = o.group_id and j.id = any (o.ids) and j.id not in (select id from repeats)
                order by j.id offset 0
            ) j
        ) again
        where o.needs_reading
    ), leased as (
        update weir.groups g
        set due = null, lease = nextval('weir.leases'), term = lease_term, expires_at = clock_timestamp() + lease_term, job_ids = b.ids,
            changed_at = moment, head_id = coalesce(b.ids[cardinality(b.ids)] + 1, g.head_id),
            turn_began_at = case when g.has_backlog and not g.alone then moment end,
            claim_id = this_claim, has_company = this_claim is not null
        from batches b where g.ctid = b.place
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

-- Gives up to `max_groups` groups, whose jobs are done and whose orgs are locked, their next job under a new
-- lease, if their turns have time left. That takes one write, where leaving the slot and taking one take four.
-- Anything out of the ordinary ends the turn, and is left to weir.lend.
create or replace function weir.go_on(named weir.queues, leases bigint[], max_groups int)
returns setof weir.delivery language plpgsql as $$
declare
    this_claim bigint := nullif(current_setting('weir.claim_id', true), '');
    room bigint := weir.room_for_payloads();
    marks weir.marks := (select m from weir.marks_of(named.id) m);
    moment timestamptz := greatest(weir.join_workers(), clock_timestamp());
    lease_term interval := weir.lease_term(named);
    ends_at timestamptz := moment + lease_term;
    seconds float8 := date_part('epoch', lease_term);
    -- A larger claim takes longer, and so do its turns.
    earliest timestamptz := moment - least(max_groups, 100) * interval '1ms';
    held_back uuid[];
    lent weir.delivery[];
    lent_bytes bigint;
begin
    select coalesce(array_agg(o.id) filter (where o.used > o.cap or o.paused_until > moment or num_nonnulls(o.rate, o.down_since) > 0), '{}')
    into held_back
    from (select distinct g.org_id from weir.groups g where g.lease = any (leases) and g.turn_began_at > earliest) held, weir.org_row(held.org_id) o
    having count(*) > 0;
    if not found or weir.is_recovering(named) then
        return;
    end if;
    -- Some of these rows are written here and the rest later, and a renewal takes them in this order.
    perform from weir.groups g where g.lease = any (leases) for no key update;
    with next as materialized (
        select g.ctid as place, j.id, j.enqueued_at, j.repeat_key, weir.job_json(j.id, j.attempts, j.payload) as job
        from weir.groups g, weir.lowest_id(named.id, g.org_id, g.id, g.head_id, marks.batch, marks.late_batches) lowest_id,
            weir.first_job(g.id, lowest_id) j
        where g.lease = any (leases) and g.queue + 0 = named.id and g.turn_began_at > earliest and g.org_id <> all (held_back)
            and j.attempts = 0 and coalesce(j.run_at <= moment, true) and octet_length(j.payload) <= 4096
        limit greatest(0, least(max_groups, room / 4096))
    ), firsts as (
        insert into weir.repeat_keys select n.repeat_key, min(n.id), moment, named.id from next n where n.repeat_key is not null group by n.repeat_key
        on conflict do nothing
        returning job_id
    ), leased as (
        update weir.groups g
        set lease = nextval('weir.leases'), term = lease_term, expires_at = ends_at, job_ids = array[n.id], cancelled = null,
            down_since = null, down_until = null, changed_at = moment, head_id = n.id + 1, claim_id = this_claim, has_company = this_claim is not null
        from next n where g.ctid = n.place and (n.repeat_key is null or n.id in (select job_id from firsts))
        returning octet_length(n.job) as bytes,
            (g.lease, g.org, g.name, '[' || n.job || ']', false, seconds, array[n.enqueued_at])::weir.delivery
    )
    select array_agg(l.row), sum(l.bytes) into lent, lent_bytes from leased l;
    perform set_config('weir.claim_bytes', (room - coalesce(lent_bytes, 0))::text, true);
    return query select * from unnest(lent);
end $$;
