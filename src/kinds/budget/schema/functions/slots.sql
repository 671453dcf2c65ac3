-- Slots, for claimers that keep their jobs in tables of their own.
--
-- A slot is a lease on a group that has no jobs, so it shares the budget, expires and ends as any other.

-- Locks an org, whose row it makes if there is none.
create or replace function weir.lock_org(queue_id int, org text) returns weir.orgs language plpgsql as $$
declare
    org_id uuid := weir.id_of(queue_id, org);
    tenant weir.orgs;
begin
    if not exists (select from weir.orgs o where o.id = org_id) then
        perform pg_advisory_xact_lock(weir.lock_space(), queue_id);
        insert into weir.orgs (id, queue, cap, rate, name)
        select org_id, queue_id, q.default_limit, q.spec -> 'rate', org from weir.queues q where q.id = queue_id
        on conflict do nothing;
    end if;
    select * into tenant from weir.orgs o where o.id = org_id for no key update;
    return tenant;
end $$;

-- The same, or null after a short wait. Callers lock orgs in any order, and so must not wait for long.
create or replace function weir.try_lock_org(queue_id int, org text) returns weir.orgs
language plpgsql set lock_timeout = '100ms' as $$
declare
    tenant weir.orgs;
begin
    select * into tenant from weir.orgs o where o.id = weir.id_of(queue_id, org) for no key update skip locked;
    if found then
        return tenant;
    end if;
    -- Only this rare case pays for a subtransaction.
    begin
        return weir.lock_org(queue_id, org);
    exception when lock_not_available or deadlock_detected then
        return null;
    end;
end $$;

create or replace function weir.has_room(tenant weir.orgs) returns boolean language sql
return tenant.used < tenant.cap and coalesce(tenant.paused_until <= clock_timestamp(), true);

-- Takes one of the org's slots under `key`, and returns its lease. Null if it has none, or the key is held.
create or replace function weir.acquire(queue text, org text, key text) returns bigint language plpgsql as $$
#variable_conflict use_variable
declare
    named weir.queues := weir.queue_named(queue);
    term interval := make_interval(secs => (named.spec ->> 'leaseSeconds')::float8);
    -- No queue has a negative id, so no group of jobs has this one.
    slot_id uuid := weir.id_of(-named.id, weir.checked_name('org', org), weir.checked_name('key', key));
    tenant weir.orgs;
    token bigint;
begin
    perform weir.enter(), weir.reap(named.id);
    -- An org that is plainly full is not locked, so that a caller does not hold up its completions.
    select * into tenant from weir.orgs o where o.id = weir.id_of(named.id, org);
    if not weir.has_room(tenant) or weir.is_recovering(named) or exists (select from weir.groups g where g.id = slot_id) then
        return null;
    end if;
    tenant := weir.try_lock_org(named.id, org);
    if weir.has_room(tenant) is not true or weir.allowance(tenant) <= 0 then
        return null;
    end if;
    insert into weir.groups as g (id, org_id, queue, lease, term, expires_at, job_ids, org, name)
    select slot_id, tenant.id, named.id, nextval('weir.leases'), term, clock_timestamp() + term, '{}', org, key
    where not exists (select from weir.groups g where g.id = slot_id)
    returning g.lease into token;
    if found then
        perform weir.account(array[tenant.id], 1), weir.spend(tenant.id, 1);
    end if;
    return token;
end $$;

-- The orgs for which weir.acquire would give null, whatever the key.
create or replace function weir.full_orgs(queue text) returns setof text language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
begin
    return query
        select o.name from weir.orgs o
        where o.queue = queue_id and (o.used >= o.cap or o.paused_until is not null) and not weir.has_room(o);
end $$;
