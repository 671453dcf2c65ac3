-- Renewing and ending leases. A function for many returns the leases that were still live, and a
-- function for one raises an error if its lease was not.

create or replace function weir.require_live(lease bigint, live bigint[]) returns void language plpgsql as $$
begin
    if live = '{}' then
        raise 'lease % is unknown, settled or expired', lease
            using errcode = 'object_not_in_prerequisite_state', hint = 'Stop working on its jobs: another worker may have them.';
    end if;
end $$;

-- A bare comparison would let the planner read all of groups_by_expiry, dead rows too, whenever the
-- statistics are from a moment with no leases.
create or replace function weir.is_live(expires_at timestamptz) returns boolean language sql
return coalesce(expires_at > clock_timestamp(), false);

-- Locks the leases' orgs, and returns the leases that are live.
create or replace function weir.lock_live(leases bigint[]) returns bigint[] language plpgsql as $$
declare
    held_orgs uuid[];
begin
    -- A lease whose claim commits during the wait is left out, since its org is not locked.
    select array_agg(g.lease), array_agg(g.org_id) into leases, held_orgs from weir.groups g where g.lease = any (leases);
    perform weir.lock_orgs(held_orgs);
    return array(select g.lease from weir.groups g where g.lease = any (leases) and weir.is_live(g.expires_at));
end $$;

-- Frees the slots of leases whose orgs are locked. Each group is next due at `next`, or if that is
-- null as near to its old place as the front of its org's line.
create or replace function weir.vacate(leases bigint[], next timestamptz, is_done boolean default false) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    org_ids uuid[];
    dues timestamptz[];
begin
    with ended as (
        update weir.groups g
        set changed_at = moment,
            (lease, term, expires_at, job_ids, claim_id, down_since, down_until, cancelled) = (null, null, null, null, null, null, null, null),
            (due, head_id, has_backlog, head_at, alone, suspect) = (
                select case when g.blocked_by is null and head.id is not null then greatest(head.run_at, case when head.suspect then moment end, coalesce(
                        next, greatest(head.enqueued_at, (select least(o.first_due - interval '1us', moment) from weir.org_row(g.org_id) o))
                    )) end,
                    head.id, head.id is not null, head.enqueued_at, coalesce(head.attempts > 0, false), coalesce(head.suspect, false)
                from (select) one left join weir.first_job(g.id, least(g.head_id, case when not is_done then g.job_ids[1] end)) head on true
            )
        where g.lease = any (leases)
        returning g.org_id, g.due
    )
    select array_agg(org_id), array_agg(due) into org_ids, dues from ended;
    perform weir.account(org_ids, -1, dues, is_done);
end $$;

-- Deletes the jobs that were cancelled while they ran, of leases whose orgs are locked.
create or replace function weir.drop_cancelled(leases bigint[]) returns void language sql as $$
    delete from weir.jobs j
    where j.id + 0 = any (array(select unnest(g.cancelled) from weir.groups g where g.lease = any (leases)))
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
        update weir.groups g set blocked_by = held.job_ids[1] where g.lease = token and block;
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
        where g.lease = any (leases) and weir.is_live(g.expires_at)
        returning g.lease
    )
    select array(select lease from renewed) into live;
    return live;
end $$;

-- Removes the jobs of the leases that are live, and returns those leases. The caller must then end them.
create or replace function weir.finish_jobs(leases bigint[]) returns bigint[] language plpgsql as $$
declare
    done record;
begin
    perform weir.enter(), pg_advisory_xact_lock_shared(weir.lock_space(), 0);
    leases := weir.lock_live(leases);
    for done in
        select g.queue, (select q.segment from weir.queues q where q.id = g.queue), array_agg(g.lease) as leases
        from weir.groups g where g.lease = any (leases) group by g.queue
    loop
        if done.segment is null then
            delete from weir.jobs j where j.ctid = any (array(select place from weir.leased_jobs(done.leases)));
        else
            perform weir.record_applied(done.segment, done.leases);
        end if;
    end loop;
    return leases;
end $$;

create or replace function weir.complete_all(leases bigint[]) returns bigint[] language plpgsql as $$
begin
    leases := weir.finish_jobs(leases);
    perform weir.vacate(leases, clock_timestamp(), true);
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
