-- Renewing and ending leases. A function for many returns the leases that were still live, and a
-- function for one raises an error if its lease was not.

create or replace function weir.require_live(lease bigint, live bigint[]) returns void language plpgsql as $$
begin
    if live = '{}' then
        raise 'lease % is unknown, settled or expired', lease
            using errcode = 'object_not_in_prerequisite_state', hint = 'Stop working on its jobs: another worker may have them.';
    end if;
end $$;

-- Locks the leases' orgs, and returns the leases that are live. It is the only wait for an org, and
-- goes in one order.
create or replace function weir.lock_live(leases bigint[]) returns bigint[] language plpgsql as $$
declare
    held_orgs uuid[];
begin
    -- A lease whose claim commits during the wait is left out, since its org is not locked.
    select array_agg(g.lease), array_agg(g.org_id) into leases, held_orgs from weir.groups g where g.lease = any (leases);
    perform from weir.orgs o where o.id = any (held_orgs) order by o.id for no key update;
    return array(select g.lease from weir.groups g where g.lease = any (leases) and g.expires_at > clock_timestamp());
end $$;

-- Frees the slots of leases whose orgs are locked. Each group is next due at `next`, or if that is
-- null in its old place.
create or replace function weir.vacate(leases bigint[], next timestamptz) returns void language plpgsql as $$
declare
    org_ids uuid[];
    emptied uuid[];
begin
    with ended as (
        update weir.groups g
        set (lease, term, expires_at, job_ids, claim_id, down_since, down_until, cancelled) = (null, null, null, null, null, null, null, null),
            (due, head_at, alone, suspect) = (
                select case when g.blocked_by is null then greatest(coalesce(next, min(head.enqueued_at)), min(head.run_at)) end,
                    min(head.enqueued_at), coalesce(bool_or(head.attempts > 0), false), coalesce(bool_or(head.suspect), false)
                from (select * from weir.jobs j where j.group_id = g.id order by j.id limit 1) head
            )
        where g.lease = any (leases)
        returning g.id, g.org_id, g.head_at is null and g.blocked_by is null as is_empty
    )
    select array_agg(org_id), array_agg(id) filter (where is_empty) into org_ids, emptied from ended;
    if emptied is not null then
        delete from weir.groups g where g.id = any (emptied);
    end if;
    perform weir.account(org_ids, -1);
end $$;

-- Deletes the jobs that were cancelled while they ran, of leases whose orgs are locked.
create or replace function weir.drop_cancelled(leases bigint[]) returns void language sql as $$
    delete from weir.jobs j
    where -j.id = any (array(select -unnest(g.cancelled) from weir.groups g where g.lease = any (leases)))
$$;

-- Ends a lease whose org is locked, and charges each of its jobs an attempt. A job is given up only
-- for a failure that was surely its own: it ran alone, and if its worker died, as a suspect with nothing beside it.
-- A failure that `is_final` is one that no retry would change.
create or replace function weir.charge(token bigint, cause text, crashed boolean, is_final boolean default false) returns void language plpgsql as $$
declare
    held weir.groups := (select g from weir.groups g where g.lease = token);
    retry jsonb := (select q.spec -> 'retry' from weir.queues q where q.id = held.queue);
    block boolean := retry ->> 'onExhausted' = 'BlockGroup';
    pause float8 := 0;
    tried int;
begin
    perform weir.drop_cancelled(array[token]);
    with charged as (
        update weir.jobs j set attempts = j.attempts + 1, suspect = crashed, error = cause
        where j.ctid = any (array(select place from weir.leased_jobs(array[token])))
        returning j.attempts
    )
    select max(attempts) into tried from charged;

    if cardinality(held.job_ids) = 1 and (not crashed or (held.suspect and not held.has_company))
        and tried >= (case when is_final then 1 else (retry ->> 'maxAttempts')::int end)
    then
        with spent as (delete from weir.jobs j where j.group_id = held.id and j.id = held.job_ids[1] returning *)
        insert into weir.dead (queue, id, enqueued_at, blocks, org, group_key, error, payload)
        select held.queue, s.id, s.enqueued_at, block, held.org, held.name, cause, s.payload from spent s;
        update weir.groups g set blocked_by = held.job_ids[1] where g.id = held.id and block;
    elsif not (crashed or is_final) and tried is not null then
        pause := (retry ->> 'backoffSeconds')::float8;
        pause := greatest(pause, least(pause * 2 ^ least(tried - 1, 30), 3600));
    end if;
    perform weir.vacate(array[token], clock_timestamp() + make_interval(secs => pause));
end $$;

create or replace function weir.renew_all(leases bigint[]) returns bigint[] language plpgsql as $$
declare
    live bigint[];
begin
    perform weir.enter();
    with renewed as (
        update weir.groups g set expires_at = clock_timestamp() + g.term
        where g.lease = any (leases) and g.expires_at > clock_timestamp()
        returning g.lease
    )
    select array(select lease from renewed) into live;
    return live;
end $$;

create or replace function weir.complete_all(leases bigint[]) returns bigint[] language plpgsql as $$
declare
    done record;
begin
    perform weir.enter(), pg_advisory_xact_lock_shared(weir.lock_space(), 0);
    leases := weir.lock_live(leases);
    for done in
        select g.queue, (select q.segment from weir.queues q where q.id = g.queue), array_agg(g.lease) as leases, array_agg(g.org_id) as org_ids
        from weir.groups g where g.lease = any (leases) group by g.queue
    loop
        if done.segment is null then
            delete from weir.jobs j where j.ctid = any (array(select place from weir.leased_jobs(done.leases)));
        else
            perform weir.record_applied(done.segment, done.leases);
        end if;
        update weir.orgs o set down_since = null, down_cause = null
        where o.id = any (done.org_ids) and o.queue = done.queue and o.down_since is not null;
    end loop;
    perform weir.vacate(leases, clock_timestamp());
    return leases;
end $$;

create or replace function weir.end_failed(leases bigint[], error text, is_final boolean) returns bigint[] language plpgsql as $$
begin
    perform weir.enter();
    leases := weir.lock_live(leases);
    perform weir.charge(lease, left(coalesce(error, 'no error was given'), 1000), false, is_final) from unnest(leases) lease;
    return leases;
end $$;

create or replace function weir.fail_all(leases bigint[], error text) returns bigint[] language sql
return weir.end_failed(leases, error, false);

-- What one of Weir's workers says of a suspect's last attempt, before it starts it or anything beside it.
create or replace function weir.set_company(lease bigint, has_company boolean) returns void language plpgsql as $$
begin
    perform weir.enter();
    update weir.groups g set has_company = $2 where g.lease = $1;
end $$;

create or replace function weir.renew(lease bigint) returns void language sql
return weir.require_live(lease, weir.renew_all(array[lease]));

create or replace function weir.complete(lease bigint) returns void language sql
return weir.require_live(lease, weir.complete_all(array[lease]));

create or replace function weir.fail(lease bigint, error text) returns void language sql
return weir.require_live(lease, weir.fail_all(array[lease], error));
