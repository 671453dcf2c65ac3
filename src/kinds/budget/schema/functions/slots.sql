-- Slots, for claimers that keep their jobs in tables of their own.
--
-- A slot is a lease on a group that has no jobs, so it shares the budget, expires and ends as any other.

-- Locks an org, whose row it makes if there is none.
create or replace function weir.lock_org(queue_id int, org text) returns weir.orgs language plpgsql as $$
declare
    org_id uuid := weir.id_of(queue_id, org);
begin
    if not exists (select from weir.org_row(org_id)) then
        perform pg_advisory_xact_lock(weir.lock_space(), queue_id);
        perform weir.add_orgs(queue_id, array[org]);
    end if;
    perform weir.lock_orgs(array[org_id]);
    return (select o from weir.org_row(org_id) o);
end $$;

-- The same, or null after a short wait. Callers lock orgs in any order, and so must not wait for long.
create or replace function weir.try_lock_org(queue_id int, org text) returns weir.orgs
language plpgsql set lock_timeout = '100ms' as $$
declare
    org_id uuid := weir.id_of(queue_id, org);
begin
    if weir.try_lock_orgs(array[org_id]) <> '{}' then
        return (select o from weir.org_row(org_id) o);
    end if;
    -- Only this rare case pays for a subtransaction.
    begin
        return weir.lock_org(queue_id, org);
    exception when lock_not_available or deadlock_detected then
        return null;
    end;
end $$;

create or replace function weir.is_leased(group_id uuid) returns boolean language plpgsql as $$
begin
    return exists (select from weir.group_row(group_id) g where g.lease is not null);
end $$;

-- Takes one of the org's slots under `key`, and returns its lease. Null if it has none, or the key is held.
create or replace function weir.acquire(queue text, org text, key text) returns bigint language plpgsql as $$
#variable_conflict use_variable
declare
    joined timestamptz := weir.join_workers();
    named weir.queues := weir.queue_named(queue);
    lease_term interval := weir.lease_term(named);
    -- No queue has a negative id, so no group of jobs has this one.
    slot_id uuid := weir.id_of(-named.id, weir.checked_name('org', org), weir.checked_name('key', key));
    tenant weir.orgs;
    token bigint;
begin
    perform weir.enter(), weir.move_marks(named), weir.reap(named.id);
    -- An org that is plainly full is not locked, so that a caller does not hold up its completions.
    select * into tenant from weir.org_row(weir.id_of(named.id, org));
    if not weir.has_room(tenant) or weir.is_recovering(named) or weir.is_leased(slot_id) then
        return null;
    end if;
    tenant := weir.try_lock_org(named.id, org);
    if weir.has_room(tenant) is not true or weir.allowance(tenant) <= 0 or weir.is_leased(slot_id) then
        return null;
    end if;
    delete from weir.groups g where g.ctid = (select * from weir.group_place(slot_id));
    insert into weir.groups as g (id, org_id, queue, changed_at, head_id, lease, term, expires_at, job_ids, org, name)
    values (slot_id, tenant.id, named.id, clock_timestamp(), null, nextval('weir.leases'), lease_term, clock_timestamp() + lease_term, '{}', org, key)
    returning g.lease into token;
    perform weir.account(array[tenant.id], 1), weir.spend(tenant.id, 1);
    return token;
end $$;

-- The orgs for which weir.acquire would give null, whatever the key.
create or replace function weir.full_orgs(queue text) returns setof text language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
begin
    return query
        select o.name from weir.busy_orgs(queue_id) o where o.used >= o.cap
        union select o.name from weir.orgs o where o.queue = queue_id and o.cap = 0
        union select o.name from weir.orgs o where o.queue = queue_id and o.paused_until > (select clock_timestamp());
end $$;
