-- What Weir's workers call to put a spec in force.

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
    any_rate boolean;
begin
    queried := case when has_query then queried else '{}' end;
    perform weir.add_orgs(named.id, array(select jsonb_object_keys(listed || rates || coalesce(queried, '{}'))));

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
    any_rate := named.spec ? 'rate' or exists (select from weir.orgs o where o.queue = named.id and o.rate is not null);
    update weir.queues q set default_limit = fallback, queried = was_queried, has_rates = any_rate
    where q.id = named.id and (q.default_limit, q.queried, q.has_rates) <> (fallback, was_queried, any_rate);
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
    heard weir.heartbeats;
    changed boolean;
begin
    perform weir.enter();
    with added as (
        insert into weir.queues as q (name, owner, generation, spec)
        select queue, owner, generation, '{}' where not exists (select from weir.queues q where q.name = queue)
        on conflict do nothing returning q.id
    ), marked as (
        insert into weir.marks (queue) select id from added
    )
    insert into weir.heartbeats (queue, confirmed_at) select id, now() from added;
    perform pg_advisory_xact_lock(weir.lock_space(), (weir.queue_named(queue)).id);
    named := weir.queue_named(queue);
    select * into heard from weir.heartbeats h where h.queue = named.id;
    -- `predecessor` is the annotation weir.dev/take-over, and each value of that works once.
    found_owner := case
        when named.owner = split_part(predecessor, '#', 1) and named.took_over ->> owner is distinct from predecessor
        then owner else named.owner
    end;
    changed := named.spec <> spec;
    in_force := found_owner = owner and not (
        changed and named.owner = owner and named.generation > generation and heard.confirmed_at > now() - interval '10s'
    );
    is_steward := in_force and coalesce(heard.leader = worker or heard.leader_until < now(), true);
    if not in_force then
        return;
    end if;

    update weir.heartbeats h
    set confirmed_at = now(), leader = case when is_steward then worker else h.leader end,
        leader_until = case when is_steward then now() + interval '6s' else h.leader_until end
    where h.queue = named.id;
    if changed or named.owner <> owner or named.generation < generation then
        update weir.queues q
        set owner = owner, generation = case when changed then generation else greatest(q.generation, generation) end, spec = spec,
            took_over = case when q.owner = owner then q.took_over else q.took_over || jsonb_build_object(owner, predecessor) end
        where q.id = named.id
        returning q.* into named;
    end if;
    if changed then
        perform weir.set_consumers(named);
    end if;
    if changed or queried is not null then
        perform weir.set_limits(named, queried);
    end if;
end $$;
