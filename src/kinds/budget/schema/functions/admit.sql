-- What each claim does first. Neither step waits for a lock.

-- Gives groups with new jobs their rows. It takes a bounded share from each of some orgs, outwards
-- from a random org and a random group, so that no flood keeps another org or group waiting.
create or replace function weir.admit(queue_id int) returns void language plpgsql as $$
declare
    start uuid := gen_random_uuid();
    lowest constant uuid := repeat('0', 32);
    highest constant uuid := repeat('f', 32);
    org_ids uuid[];
    quota int;
begin
    if not exists (select from weir.arrivals a where a.queue = queue_id) then
        return;
    end if;
    with recursive above (id) as (
        select start
        union all
        select (select a.org_id from weir.arrivals a where a.queue = queue_id and a.org_id > above.id order by a.org_id limit 1)
        from above where above.id is not null
    ), below (id) as (
        select start
        union all
        select (select a.org_id from weir.arrivals a where a.queue = queue_id and a.org_id < below.id order by a.org_id desc limit 1)
        from below where below.id is not null
    )
    select array(
        (select id from above where id <> start limit 128) union all (select id from below where id <> start limit 128)
    ) into org_ids;

    if exists (select from unnest(org_ids) new (id) where not exists (select from weir.orgs o where o.id = new.id offset 0))
        and pg_try_advisory_xact_lock(weir.lock_space(), queue_id)
    then
        insert into weir.orgs (id, queue, cap, rate, name)
        select new.id, queue_id, q.default_limit, q.spec -> 'rate',
            (select a.org from weir.arrivals a where a.queue = queue_id and a.org_id = new.id limit 1)
        from unnest(org_ids) new (id), weir.queues q
        where q.id = queue_id and not exists (select from weir.orgs o where o.id = new.id offset 0);
    end if;

    org_ids := array(select o.id from weir.orgs o where o.id = any (org_ids) for no key update skip locked);
    quota := 8 + 128 / greatest(cardinality(org_ids), 1);
    with taken as (
        delete from weir.arrivals a
        where a.ctid = any (array(
            select nearby.ctid
            from unnest(org_ids) org (id), lateral (
                select side.ctid
                from unnest(array[start, lowest]) edge, lateral (
                    select a.ctid from weir.arrivals a
                    where a.queue = queue_id and a.org_id = org.id and a.group_id >= edge order by a.group_id limit quota
                ) side
                union all
                select side.ctid
                from unnest(array[start, highest]) edge, lateral (
                    select a.ctid from weir.arrivals a
                    where a.queue = queue_id and a.org_id = org.id and a.group_id <= edge order by a.group_id desc limit quota
                ) side
            ) nearby
        ))
        returning *
    ), woken as (
        select t.group_id as id, t.org_id, t.org, t.group_key, min(t.enqueued_at) as head_at
        from taken t group by t.group_id, t.org_id, t.org, t.group_key
    ), added as (
        insert into weir.groups (id, org_id, queue, due, head_at, org, name)
        select w.id, w.org_id, queue_id, greatest(clock_timestamp(), head.run_at), w.head_at, w.org, w.group_key
        -- Its jobs may have run already, under an earlier arrival.
        from woken w, lateral (select j.run_at from weir.jobs j where j.group_id = w.id order by j.id limit 1) head
        where not exists (select from weir.groups g where g.id = w.id offset 0)
        order by w.head_at
        returning org_id
    ), hastened as (
        -- A job that commits late can come to stand before the delayed one that its group waits for.
        update weir.groups g
        set due = greatest(clock_timestamp(), (select j.run_at from weir.jobs j where j.group_id = g.id order by j.id limit 1))
        where g.id = any (array(select w.id from woken w)) and not g.alone and g.due - clock_timestamp() > '0'
        returning g.org_id
    )
    select array_agg(org_id) into org_ids from (table added union all table hastened) changed;
    perform weir.account(org_ids, 0);
    if exists (select from weir.arrivals a where a.queue = queue_id) then
        perform weir.ring();
    end if;
end $$;

-- Takes back the leases that have run out.
create or replace function weir.reap(queue_id int) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    org_ids uuid[] := array(select g.org_id from weir.groups g where g.queue = queue_id and g.expires_at <= moment limit 1000);
    held weir.groups;
begin
    if org_ids = '{}' then
        return;
    end if;
    org_ids := array(select o.id from weir.orgs o where o.id = any (org_ids) for no key update skip locked);
    for held in
        select g.* from weir.groups g
        where g.queue = queue_id and g.expires_at <= moment and g.org_id = any (org_ids)
        for no key update skip locked
    loop
        perform weir.charge(held.lease, 'the lease ran out: its worker died, froze or lost its connection', true);
        insert into weir.lapses (lease, queue, claim_id, org_id, group_id, job_ids, was_suspect, made_dead_letter)
        select held.lease, queue_id, held.claim_id, held.org_id, held.id, held.job_ids, held.suspect,
            exists (select from weir.dead d where d.queue = queue_id and d.id = held.job_ids[1]);
    end loop;
end $$;
