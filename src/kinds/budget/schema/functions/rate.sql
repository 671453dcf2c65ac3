-- Rates. In any stretch of its rate's length, an org starts no more jobs than that rate gives.
--
-- Its row has the recent starts in a few sums, each counted as if all of it were as late as its last. An
-- org that has used its rate up is paused until its oldest sum leaves the window.

create or replace function weir.rate_window(rate jsonb) returns interval language sql immutable
return make_interval(secs => (rate ->> 'seconds')::float8);

-- How many more jobs the org may start now. Null if it has no rate.
create or replace function weir.allowance(tenant weir.orgs) returns int language sql
return (tenant.rate ->> 'jobs')::int - (
    select coalesce(sum(past.jobs), 0)::int from unnest(tenant.started, tenant.started_at) past (jobs, at)
    where past.at > clock_timestamp() - weir.rate_window(tenant.rate)
);

-- Counts `jobs` that a locked org has just started against its rate, if it has one.
create or replace function weir.spend(org_id uuid, jobs int) returns void language plpgsql as $$
declare
    tenant weir.orgs := (select o from weir.org_row(org_id) o);
    length interval := weir.rate_window(tenant.rate);
    moment timestamptz := clock_timestamp();
begin
    if length is null then
        return;
    end if;
    select coalesce(array_agg(sums.jobs order by sums.at), '{}'), coalesce(array_agg(sums.at order by sums.at), '{}')
    into tenant.started, tenant.started_at
    from (
        select sum(past.jobs)::int as jobs, max(past.at) as at
        from unnest(tenant.started || spend.jobs, tenant.started_at || moment) past (jobs, at)
        where past.at > moment - length and past.jobs > 0
        group by date_bin(length / 32, past.at, 'epoch')
    ) sums;
    update weir.orgs o
    set started = tenant.started, started_at = tenant.started_at,
        paused_until = greatest(o.paused_until, case when weir.allowance(tenant) <= 0 then tenant.started_at[1] + length end)
    where o.ctid = (select * from weir.org_place(org_id));
    perform weir.account(array[org_id], 0);
end $$;

-- As weir.lend, but an org with a rate gets only as many jobs as that allows.
create or replace function weir.lend_within_rates(queue_id int, group_ids uuid[], max_jobs int, lease_term interval)
returns setof weir.delivery language plpgsql as $$
declare
    share record;
    groups int;
    lent weir.delivery[];
begin
    for share in
        select owner.org_id, min(owner.allowance) as allowance, array_agg(picked.id order by picked.place) as group_ids
        from unnest(group_ids) with ordinality picked (id, place), lateral (
            select case when o.rate is not null then o.id end as org_id, case when o.rate is not null then weir.allowance(o) end as allowance
            from weir.group_row(picked.id) g, weir.org_row(g.org_id) o offset 0
        ) owner
        group by owner.org_id order by min(picked.place)
    loop
        groups := least(cardinality(share.group_ids), share.allowance);
        lent := case when groups > 0 then array(
            select delivery from weir.lend(queue_id, share.group_ids[:groups], least(max_jobs, share.allowance / groups), lease_term) delivery
        ) end;
        perform weir.spend(share.org_id, (select coalesce(sum(cardinality(l.enqueued_at)), 0)::int from unnest(lent) l));
        return query select * from unnest(lent);
    end loop;
end $$;
