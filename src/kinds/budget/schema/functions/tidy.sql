-- What the leader calls to forget what is no longer needed.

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
            (select min(a.enqueued_at) from weir.arrivals_of(named.id) a),
            (select min(d.enqueued_at) from weir.dead d where d.queue = named.id)
        ) where q.id = named.id;
        delete from weir.lapses l where l.queue = named.id and l.lapsed_at < now() - interval '1 day';
    end if;
    delete from weir.repeat_keys k where k.key = any (array(
        select k.key from weir.repeat_keys k where k.queue = named.id and k.seen_at < named.horizon - interval '1 day' limit 50000
    ));
end $$;

-- Deletes some of the groups that have had no job for half a minute, of those whose last ended at `since`
-- or later, in Unix microseconds. Returns the `since` to go on from, and whether there are more by now.
create or replace function weir.forget_groups(queue text, inout since bigint, out has_more boolean) language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
    until timestamptz := clock_timestamp() - interval '30s';
    places tid[];
    org_ids uuid[];
begin
    select array_agg(g.ctid), array_agg(g.org_id), count(*) = 2000, weir.microseconds(case count(*) when 2000 then max(g.changed_at) else until end)
    into places, org_ids, has_more, since
    from (
        select g.ctid, g.org_id, g.changed_at from weir.groups g
        where g.queue = queue_id and g.changed_at between weir.time_at(since) and until and g.due is null and g.lease is null and g.blocked_by is null
        order by g.changed_at limit 2000
    ) g;
    if places is not null then
        perform weir.enter(), weir.lock_orgs(org_ids);
        -- Whatever has taken the place of a row that was woken meanwhile is newer.
        delete from weir.groups g where g.ctid = any (places) and g.changed_at - until <= '0' and num_nonnulls(g.due, g.lease, g.blocked_by) = 0;
    end if;
end $$;
