-- Finding, locking and counting for orgs. Each search by id meets the row's newest version first.

create or replace function weir.org_row(id uuid) returns setof weir.orgs language sql stable as $$
    select * from weir.orgs o where o.id = $1 order by o.version desc limit 1
$$;

create or replace function weir.org_place(id uuid) returns setof tid language sql stable as $$
    select o.ctid from weir.orgs o where o.id = $1 order by o.version desc limit 1
$$;

create or replace function weir.has_room(tenant weir.orgs) returns boolean language sql
return tenant.used < tenant.cap and coalesce(tenant.paused_until <= clock_timestamp(), true);

-- The first groups in an org's line, of those that are due by `moment`.
create or replace function weir.due_groups(org_id uuid, first_due timestamptz, moment timestamptz, wanted bigint)
returns table (id uuid, due timestamptz) language sql stable as $$
    select g.id, g.due from weir.groups g where g.org_id = $1 and g.due between $2 and $3 and not g.suspect order by g.due limit $4
$$;

-- The orgs that have a slot and a group to run, in their order.
create or replace function weir.orgs_in_line(queue_id int, moment timestamptz) returns setof weir.orgs language sql stable as $$
    select * from weir.orgs o where o.queue = queue_id and o.ready_at between (select m.line from weir.marks_of(queue_id) m) and moment
$$;

-- The orgs that use a slot.
create or replace function weir.busy_orgs(queue_id int) returns setof weir.orgs language sql stable as $$
    select o.* from (select distinct g.org_id from weir.leased_groups(queue_id) g) busy, weir.org_row(busy.org_id) o
$$;

-- Gives rows to the orgs that have none. The caller has had the queue's lock since an earlier statement.
create or replace function weir.add_orgs(queue_id int, names text[]) returns void language sql as $$
    insert into weir.orgs (id, queue, cap, rate, first_due, later_due, name)
    select weir.id_of(queue_id, new.name), queue_id, q.default_limit, q.spec -> 'rate', null, null, new.name
    from (select distinct unnest(names)) new (name), weir.queues q
    where q.id = queue_id and (select o.id from weir.org_row(weir.id_of(queue_id, new.name)) o) is null
$$;

-- Every wait for several orgs goes in this one order.
create or replace function weir.lock_orgs(org_ids uuid[]) returns void language plpgsql as $$
begin
    perform from (select distinct unnest(org_ids) order by 1 offset 0) named (id), lateral (
        select from weir.orgs o where o.id = named.id order by o.version desc limit 1 for no key update
    ) locked;
end $$;

-- Locks the orgs that nobody else has locked, and returns them.
create or replace function weir.try_lock_orgs(org_ids uuid[]) returns uuid[] language plpgsql as $$
begin
    return array(
        select locked.id from (select distinct unnest(org_ids)) named (id), weir.org_row(named.id) seen, lateral (
            select o.id from weir.orgs o where o.id = named.id and o.version >= seen.version for no key update skip locked
        ) locked
    );
end $$;

-- Adds `change` to the slots in use for each mention of a locked org, and puts it in its place in line.
-- `dues` has, for each mention, the time at which a group was put in the org's own line.
create or replace function weir.account(org_ids uuid[], change int, dues timestamptz[] default null, sink_works boolean default false)
returns void language plpgsql as $$
declare
    joined timestamptz;
    moment timestamptz := clock_timestamp();
    served timestamptz := case when change > 0 then moment end;
begin
    if coalesce(cardinality(org_ids), 0) = 0 then
        return;
    end if;
    joined := weir.join_workers();
    update weir.orgs o
    set version = o.version + 1, used = o.used + mentioned.times * change, served_at = coalesce(served, o.served_at),
        down_since = case when not sink_works then o.down_since end, down_cause = case when not sink_works then o.down_cause end,
        (first_due, later_due, ready_at) = (
            select first.due, later.due, case when first.due is not null and o.used + mentioned.times * change < o.cap then
                greatest(first.due, o.paused_until, served, o.served_at, least(o.ready_at, joined))
            end
            -- The two are looked for apart, since delayed groups that were removed leave dead rows between them.
            from (select case when least(o.later_due, mentioned.later_due) is not null then (
                select g.due from weir.due_groups(o.id, greatest(least(o.later_due, mentioned.later_due), moment), 'infinity', 1) g
            ) end offset 0) later (due), lateral (
                select coalesce((select g.due from weir.due_groups(o.id, least(o.first_due, mentioned.due), moment, 1) g), later.due) offset 0
            ) first (due)
        )
    from (
        select (select * from weir.org_place(named.id)) as place, count(*)::int as times, min(named.due) as due,
            min(named.due) filter (where named.due > moment) as later_due
        from unnest(org_ids, dues) named (id, due) group by named.id
    ) mentioned
    where o.ctid = mentioned.place;
end $$;
