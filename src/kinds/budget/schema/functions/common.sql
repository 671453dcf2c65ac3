-- What the other functions share.
--
-- After a vacuum of an idle queue the planner takes a table for empty, and would join to it by reading
-- all of it. So a join is a subquery that `offset 0` keeps apart, or is by the ctid of a row whose org
-- is locked.

-- The id of an org, or of one of its groups or idempotency keys.
create or replace function weir.id_of(queue int, org text, part text default '') returns uuid
language sql stable
return encode(substr(sha256(convert_to(queue || '/' || length(org) || '/' || org || part, 'UTF8')), 1, 16), 'hex')::uuid;

create or replace function weir.queue_named(queue text) returns weir.queues language plpgsql stable as $$
declare
    named weir.queues;
begin
    select * into named from weir.queues q where q.name = queue;
    if not found then
        raise 'there is no queue named %', quote_nullable(left(queue, 200))
            using errcode = 'undefined_object', hint = 'Apply a SinkBudget of that name first.';
    end if;
    return named;
end $$;

create or replace function weir.require_read_committed() returns void language plpgsql as $$
begin
    if current_setting('transaction_isolation') <> 'read committed' then
        raise 'this function needs a READ COMMITTED transaction' using errcode = 'invalid_transaction_state',
            hint = 'Begin one, or run: ALTER ROLE <user> SET default_transaction_isolation = ''read committed''';
    end if;
end $$;

-- Readies the transaction to lock orgs: a caller that freezes or stops reading loses its connection
-- within two seconds, and a crash of the server does not undo a lease that was handed out.
create or replace function weir.enter() returns void language plpgsql as $$
begin
    perform weir.require_read_committed(), weir.keep_numbers_growing(), weir.join_workers(),
        set_config('idle_in_transaction_session_timeout', '2s', true),
        set_config('tcp_user_timeout', '2s', true),
        case current_setting('synchronous_commit') when 'off' then set_config('synchronous_commit', 'on', true) end;
end $$;

-- Advisory locks. The first number is 'weir' in ASCII. The second is -2 for the sequences, -1 for
-- upgrades, 0 for the feed, and a queue's id for its limits.
create or replace function weir.lock_space() returns int language sql immutable return 2003134834;

-- The row of a group, if it has one. Callers name it in FROM, so that it becomes part of their plan.
create or replace function weir.group_row(id uuid) returns setof weir.groups language sql stable as $$
    select * from weir.groups g where g.id = $1 order by g.changed_at desc limit 1
$$;

create or replace function weir.group_place(id uuid) returns setof tid language sql stable as $$
    select g.ctid from weir.groups g where g.id = $1 order by g.changed_at desc limit 1
$$;

-- A group's first job, of those from `head_id` on.
create or replace function weir.first_job(group_id uuid, head_id bigint) returns setof weir.jobs language sql stable as $$
    select * from weir.jobs j where j.group_id = $1 and j.id >= $2 order by j.id limit 1
$$;

create or replace function weir.lease_term(named weir.queues) returns interval language sql immutable
return make_interval(secs => (named.spec ->> 'leaseSeconds')::float8);

-- Where the jobs of leases are.
create or replace function weir.leased_jobs(leases bigint[]) returns table (place tid, org text, group_key text)
language sql stable as $$
    select j.ctid, g.org, g.name
    from (select g.id, g.org, g.name, g.job_ids[:] as ids from weir.groups g where g.lease = any (leases) offset 0) g, lateral (
        select j.ctid from weir.jobs j
        where j.group_id = g.id and j.id between g.ids[1] and g.ids[cardinality(g.ids)] and j.id - g.ids[width_bucket(j.id, g.ids)] = 0
        offset 0
    ) j
$$;

-- Wakes idle workers at commit. NOTIFY makes commits take turns, so this does it every 10 ms at
-- most. Workers poll as well, and quickly after each wake.
create or replace function weir.ring() returns void language plpgsql as $$
declare
    millis bigint := date_part('epoch', clock_timestamp()) * 1000;
begin
    if abs(millis - coalesce(pg_sequence_last_value('weir.bell'), 0)) >= 10 then
        perform setval('weir.bell', millis), pg_notify('weir', '');
    end if;
end $$;
