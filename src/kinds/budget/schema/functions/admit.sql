-- What each claim does first. Neither step waits for an org.

-- Tells groups, whose orgs are locked, that they have new jobs.
create or replace function weir.wake(queue_id int, arrivals weir.arrivals[]) returns void language plpgsql as $$
declare
    org_ids uuid[];
    dues timestamptz[];
begin
    with woken as materialized (
        select w.*, g.place, g.lease, head.id as head_id, greatest(clock_timestamp(), head.run_at) as due
        from (
            select a.group_id as id, a.org_id, a.org, a.group_key, min(a.batch) as batch, min(a.enqueued_at) as head_at
            from unnest(arrivals) a group by a.group_id, a.org_id, a.org, a.group_key order by head_at offset 0
        ) w
        left join lateral (
            select g.ctid as place, g.lease, g.job_ids, g.head_id from weir.groups g where g.id = w.id order by g.changed_at desc limit 1
        ) g on true
        -- Its jobs may have run already, under an earlier arrival. Those behind its first change nothing.
        cross join lateral (
            select j.id, j.run_at from weir.jobs j
            where j.group_id = w.id and j.id >= w.batch and j.id < coalesce(g.head_id, 1::bigint << 62) and coalesce(j.id <> all (g.job_ids), true)
            order by j.id limit 1
        ) head
    ), added as (
        insert into weir.groups (id, org_id, queue, changed_at, due, head_id, head_at, org, name)
        select w.id, w.org_id, queue_id, clock_timestamp(), w.due, w.head_id, w.head_at, w.org, w.group_key from woken w where w.place is null
        returning org_id, due
    ), waiting as (
        -- A job that commits late can come to stand before the delayed one that its group waits for.
        update weir.groups g
        set changed_at = clock_timestamp(), head_id = w.head_id, head_at = least(g.head_at, w.head_at),
            due = case when g.blocked_by is null and (g.due is null or (not g.alone and g.due > w.due)) then w.due else g.due end
        from woken w where g.ctid = w.place and w.lease is null
        returning g.org_id, g.due
    ), running as (
        -- A renewal moves such a row without the org's lock.
        update weir.groups g
        set (head_id, head_at) = (select w.head_id, least(g.head_at, w.head_at) from woken w where w.id = g.id)
        where g.lease = any (array(select w.lease from woken w where w.lease is not null))
    )
    select array_agg(org_id), array_agg(due) into org_ids, dues from (table added union all table waiting) changed;
    perform weir.account(org_ids, 0, dues);
end $$;

-- A bounded share of the arrivals of each of some orgs, in the batches `low` to `high`. It goes outwards from
-- a random batch, org and group, so that no flood keeps another org or group waiting.
create or replace function weir.sample_arrivals(queue_id int, low bigint, high bigint) returns tid[] language plpgsql as $$
declare
    start uuid := gen_random_uuid();
    lowest constant uuid := repeat('0', 32);
    highest constant uuid := repeat('f', 32);
    start_batch bigint := low + random() * (least(high, weir.current_batch()) - low);
begin
    start_batch := coalesce((
        select a.batch from weir.arrivals a where a.queue = queue_id and a.batch between low and start_batch order by a.batch desc limit 1
    ), low);
    return array(
        with recursive above (batch, org_id) as (
            select start_batch, start
            union all
            select next.* from above, lateral (
                select a.batch, a.org_id from weir.arrivals a
                where a.queue = queue_id and (a.batch, a.org_id) > (above.batch, above.org_id) and a.batch <= high
                order by a.batch, a.org_id limit 1
            ) next
        ), below (batch, org_id) as (
            select start_batch, start
            union all
            select next.* from below, lateral (
                select a.batch, a.org_id from weir.arrivals a
                where a.queue = queue_id and (a.batch, a.org_id) < (below.batch, below.org_id) and a.batch >= low
                order by a.batch desc, a.org_id desc limit 1
            ) next
        ), chosen as materialized (
            (select * from above where org_id <> start limit 128) union all (select * from below where org_id <> start limit 128)
        )
        select nearby.ctid
        from chosen, (select 8 + 128 / greatest(count(*), 1) from chosen) share (quota), lateral (
            select side.ctid
            from unnest(array[start, lowest]) edge, lateral (
                select a.ctid from weir.arrivals a
                where a.queue = queue_id and a.batch = chosen.batch and a.org_id = chosen.org_id and a.group_id >= edge
                order by a.group_id limit quota
            ) side
            union all
            select side.ctid
            from unnest(array[start, highest]) edge, lateral (
                select a.ctid from weir.arrivals a
                where a.queue = queue_id and a.batch = chosen.batch and a.org_id = chosen.org_id and a.group_id <= edge
                order by a.group_id desc limit quota
            ) side
        ) nearby
    );
end $$;

-- Takes in a bounded number of arrivals: the oldest, and if there are more than those, a sample of the rest.
create or replace function weir.admit(queue_id int) returns void language plpgsql as $$
declare
    stretch record;
    places tid[];
    org_ids uuid[];
    new_orgs text[];
    taken weir.arrivals[];
begin
    for stretch in
        select oldest.*, b.high from weir.marks_of(queue_id) m, weir.open_batches(m.batch, m.late_batches) b, lateral (
            select array_agg(a.ctid) as places, min(a.batch) as low from (
                select a.ctid, a.batch from weir.arrivals a where a.queue = queue_id and a.batch between b.low and b.high order by a.batch limit 256
            ) a
        ) oldest
        where oldest.places is not null order by random()
    loop
        places := places || stretch.places;
        if cardinality(stretch.places) = 256 then
            places := places || weir.sample_arrivals(queue_id, stretch.low, stretch.high);
        end if;
        exit when cardinality(places) > 4096;
    end loop;
    if places is null then
        return;
    end if;

    select array_agg(named.org_id), array_agg(named.org) filter (where (select o.id from weir.org_row(named.org_id) o) is null)
    into org_ids, new_orgs from (select distinct a.org_id, a.org from weir.arrivals a where a.ctid = any (places) and a.queue + 0 = queue_id) named;
    if new_orgs is not null and pg_try_advisory_xact_lock(weir.lock_space(), queue_id) then
        perform weir.add_orgs(queue_id, new_orgs);
    end if;
    org_ids := weir.try_lock_orgs(org_ids);
    with deleted as (
        delete from weir.arrivals a where a.ctid = any (places) and array_position(org_ids, a.org_id) is not null returning a
    )
    select array_agg(a) into taken from deleted;
    perform weir.wake(queue_id, taken);
    if cardinality(places) > coalesce(cardinality(taken), 0) or cardinality(places) >= 256 then
        perform weir.ring();
    end if;
end $$;

-- Takes back the leases that have run out.
create or replace function weir.reap(queue_id int) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    leases bigint[];
    org_ids uuid[];
    held weir.groups;
begin
    select array_agg(g.lease), array_agg(g.org_id) into leases, org_ids
    from (select g.lease, g.org_id from weir.leased_groups(queue_id) g where g.expires_at <= moment limit 1000) g;
    if leases is null then
        return;
    end if;
    org_ids := weir.try_lock_orgs(org_ids);
    for held in
        select g.* from weir.groups g where g.lease = any (leases) and array_position(org_ids, g.org_id) is not null
        for no key update skip locked
    loop
        continue when held.expires_at > moment;
        perform weir.charge(held.lease, 'the lease ran out: its worker died, froze or lost its connection', true);
        insert into weir.lapses (lease, queue, claim_id, org_id, group_id, job_ids, was_suspect, made_dead_letter)
        select held.lease, queue_id, held.claim_id, held.org_id, held.id, held.job_ids, held.suspect,
            exists (select from weir.dead d where d.queue = queue_id and d.id = held.job_ids[1]);
    end loop;
end $$;
