-- What Weir's workers call to put a spec in force and to tidy up.

-- Gives each org its limit and its rate. `queried` is a fresh result of budget.query, or null to keep the
-- last. For each org it has a limit, or an object with a limit and a rate.
create or replace function weir.set_limits(named weir.queues, queried jsonb) returns void language plpgsql as $$
declare
    listed jsonb := named.spec -> 'orgs';
    rates jsonb := coalesce(named.spec -> 'rates', '{}');
    has_query boolean := named.spec -> 'hasQuery';
    was_queried boolean := has_query and (named.queried or queried is not null);
    -- Until the query has answered, any org might have a limit below the default.
    fallback int := case when has_query and not was_queried then 0 else (named.spec ->> 'default')::int end;
    changed uuid[];
begin
    queried := case when has_query then queried else '{}' end;
    insert into weir.orgs (id, queue, cap, name)
    select weir.id_of(named.id, given.org), named.id, 0, given.org
    from jsonb_object_keys(listed || rates || coalesce(queried, '{}')) given (org)
    where not exists (select from weir.orgs o where o.id = weir.id_of(named.id, given.org) offset 0);

    with wanted as (
        select o.id, fresh.*, chosen.*
        from weir.orgs o, lateral (
            select case when queried is null then o.queried_limit else coalesce(queried -> o.name ->> 'limit', (
                    case jsonb_typeof(queried -> o.name) when 'number' then queried ->> o.name end
                ))::int end,
                case when queried is null then o.queried_rate else queried -> o.name -> 'rate' end
        ) fresh (queried_limit, queried_rate), lateral (
            select coalesce((listed ->> o.name)::int, fresh.queried_limit, fallback),
                coalesce(rates -> o.name, fresh.queried_rate, named.spec -> 'rate')
        ) chosen (cap, rate)
        where o.queue = named.id
            and (o.queried_limit, o.queried_rate, o.cap, o.rate) is distinct from (fresh.queried_limit, fresh.queried_rate, chosen.cap, chosen.rate)
        order by o.id for no key update of o
    ), updated as (
        update weir.orgs o
        set queried_limit = w.queried_limit, queried_rate = w.queried_rate, cap = w.cap, rate = w.rate,
            -- The next claim pauses it again if its new rate is used up too.
            paused_until = case when o.down_since is not null or o.rate is not distinct from w.rate then o.paused_until end
        from wanted w where o.id = w.id returning o.id
    )
    select array_agg(id) into changed from updated;
    update weir.queues q
    set default_limit = fallback, queried = was_queried,
        has_rates = named.spec ? 'rate' or exists (select from weir.orgs o where o.queue = named.id and o.rate is not null)
    where q.id = named.id;
    perform weir.account(changed, 0), weir.ring();
end $$;

create or replace function weir.set_consumers(named weir.queues) returns void language plpgsql as $$
declare
    names text[] := array(select jsonb_array_elements_text(named.spec -> 'consumers'));
begin
    delete from weir.consumers c where c.queue = named.id and c.name <> all (names);
    insert into weir.consumers (queue, name)
    select named.id, wanted from unnest(names) wanted
    where not exists (select from weir.consumers c where c.queue = named.id and c.name = wanted);
    if (named.segment is null) <> (names = '{}') then
        perform weir.rotate(named.id);
    end if;
end $$;

-- Puts `spec` in force, unless the queue is another resource's, or a worker with a later generation
-- was heard from in the last ten seconds. Workers call this every two.
create or replace function weir.configure(
    queue text, owner text, predecessor text, generation bigint, spec jsonb, queried jsonb, worker text,
    out found_owner text, out in_force boolean, out is_steward boolean
) language plpgsql as $$
#variable_conflict use_variable
declare
    named weir.queues;
    changed boolean;
begin
    perform weir.enter();
    insert into weir.queues (name, owner, generation, spec, confirmed_at)
    select queue, owner, generation, '{}', now() where not exists (select from weir.queues q where q.name = queue)
    on conflict do nothing;
    perform pg_advisory_xact_lock(weir.lock_space(), (weir.queue_named(queue)).id);
    named := weir.queue_named(queue);
    -- `predecessor` is the annotation weir.dev/take-over, and each value of that works once.
    found_owner := case
        when named.owner = split_part(predecessor, '#', 1) and named.took_over ->> owner is distinct from predecessor
        then owner else named.owner
    end;
    changed := named.spec <> spec;
    in_force := found_owner = owner and not (
        changed and named.owner = owner and named.generation > generation and named.confirmed_at > now() - interval '10s'
    );
    is_steward := in_force and coalesce(named.steward = worker or named.steward_until < now(), true);
    if not in_force then
        return;
    end if;

    update weir.queues q
    set owner = owner, generation = case when changed then generation else greatest(q.generation, generation) end,
        spec = case when changed then spec else q.spec end, confirmed_at = now(),
        took_over = case when q.owner = owner then q.took_over else q.took_over || jsonb_build_object(owner, predecessor) end,
        steward = case when is_steward then worker else q.steward end,
        steward_until = case when is_steward then now() + interval '6s' else q.steward_until end
    where q.id = named.id
    returning q.* into named;
    if changed then
        perform weir.set_consumers(named);
    end if;
    if changed or queried is not null then
        perform weir.set_limits(named, queried);
    end if;
end $$;

-- Forgets idempotency keys a day after they were used, once no job of that time is left, and lapses
-- after a day.
create or replace function weir.forget_keys(queue text) returns void language plpgsql as $$
declare
    named weir.queues := weir.queue_named(queue);
begin
    if named.horizon_at < now() - interval '1 minute' then
        update weir.queues q set horizon_at = now(), horizon = least(
            now(),
            (select min(g.head_at) from weir.groups g where g.queue = named.id),
            (select min(a.enqueued_at) from weir.arrivals a where a.queue = named.id),
            (select min(d.enqueued_at) from weir.dead d where d.queue = named.id)
        ) where q.id = named.id;
        delete from weir.lapses l where l.queue = named.id and l.lapsed_at < now() - interval '1 day';
    end if;
    delete from weir.repeat_keys k where k.key = any (array(
        select k.key from weir.repeat_keys k where k.queue = named.id and k.seen_at < named.horizon - interval '1 day' limit 50000
    ));
end $$;

-- Requeues or discards dead jobs, all of them if `ids` is null, and frees the groups that they block.
-- A requeued job keeps its id, so it is next in its group.
create or replace function weir.resolve_dead(queue text, ids bigint[], requeue boolean) returns bigint language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
    org_ids uuid[];
    resolved bigint;
begin
    perform weir.enter();
    select array_agg(d.id), array_agg(distinct weir.id_of(queue_id, d.org)) into ids, org_ids
    from weir.dead d where d.queue = queue_id and coalesce(d.id = any (ids), true);
    perform from weir.orgs o where o.id = any (org_ids) order by o.id for no key update;
    with taken as (
        delete from weir.dead d where d.queue = queue_id and d.id = any (ids)
        returning d.*, weir.id_of(queue_id, d.org, d.group_key) as group_id
    ), requeued as (
        insert into weir.jobs (group_id, id, enqueued_at, payload)
        select t.group_id, t.id, t.enqueued_at, t.payload from taken t where requeue
    ), freed as (
        -- The horizon goes by head_at, and must stay behind a job that is back.
        update weir.groups g
        set head_at = least(g.head_at, t.oldest), alone = true,
            blocked_by = case when g.blocked_by <> all (t.job_ids) then g.blocked_by end,
            due = case when g.blocked_by = any (t.job_ids) or (requeue and g.due > clock_timestamp()) then clock_timestamp() else g.due end
        from (select group_id, min(enqueued_at) as oldest, array_agg(id) as job_ids from taken group by group_id) t
        where g.id = t.group_id
    ), woken as (
        insert into weir.arrivals select weir.id_of(queue_id, t.org), t.group_id, queue_id, t.enqueued_at, t.org, t.group_key from taken t
    )
    select count(*) into resolved from taken;
    perform weir.account(org_ids, 0), weir.ring();
    return resolved;
end $$;
