-- Passing a slot straight to its org's next group, so that a connection to the org's sink can stay open.

-- For each org that has a next group for every one of its `leases`, completes those and leases as many
-- again. It does nothing for other orgs: their connections must close before their slots are freed.
create or replace function weir.hand_over(queue text, leases bigint[], max_jobs int)
returns setof weir.delivery language plpgsql as $$
declare
    joined timestamptz := weir.join_workers();
    named weir.queues := weir.queue_named(queue);
    org_ids uuid[];
    lent weir.delivery[];
    moment timestamptz := clock_timestamp();
begin
    perform weir.enter(), pg_advisory_xact_lock_shared(weir.lock_space(), 0);
    leases := weir.lock_live(leases);
    select array_agg(one.lease), array_agg(held.org_id) into leases, org_ids
    from (
        select g.org_id, array_agg(g.lease) as leases, count(*) as wanted, count(*) filter (where (
            select j.run_at is null from weir.first_job(g.id, g.job_ids[cardinality(g.job_ids)] + 1) j
        )) as own
        from weir.groups g where g.lease = any (leases) group by g.org_id
    ) held, weir.org_row(held.org_id) o, unnest(held.leases) one (lease)
    where not weir.is_recovering(named) and o.used <= o.cap and o.rate is null and coalesce(o.paused_until <= moment, true)
        and held.own + (select count(*) from weir.due_groups(o.id, o.first_due, moment, held.wanted - held.own)) >= held.wanted;
    if leases is null then
        return;
    end if;

    perform weir.complete_all(leases), weir.move_marks(named);
    moment := clock_timestamp();
    lent := array(select delivery from weir.lend(named.id, array(
        select ready.id
        from (select id, count(*) as wanted from unnest(org_ids) freed (id) group by id) org, weir.org_row(org.id) o,
            weir.due_groups(o.id, o.first_due, moment, org.wanted) ready
    ), max_jobs, weir.lease_term(named)) delivery);
    -- A next job may turn out to be a repeat or to be delayed, or the worker may have no room for it.
    if cardinality(lent) <> cardinality(leases) then
        raise sqlstate 'WR000';
    end if;
    return query select * from unnest(lent);
exception when sqlstate 'WR000' then
end $$;
