-- Ending leases at no cost to their jobs.

-- Undoes what lapsed leases cost, whose orgs are locked. Their worker is alive, so no job killed it.
create or replace function weir.forgive(leases bigint[]) returns void language plpgsql as $$
declare
    lapse weir.lapses;
    due_at timestamptz;
begin
    for lapse in delete from weir.lapses l where l.lease = any (leases) returning l.* loop
        update weir.jobs j
        set attempts = greatest(j.attempts - 1, 0), suspect = j.suspect and lapse.was_suspect, error = case when j.attempts > 1 then j.error end
        where j.group_id = lapse.group_id and j.id = any (lapse.job_ids);
        if lapse.made_dead_letter then
            perform weir.resolve_dead(q.name, lapse.job_ids, true) from weir.queues q where q.id = lapse.queue;
        end if;
        update weir.groups g set suspect = g.suspect and lapse.was_suspect
        where g.id = lapse.group_id and g.changed_at >= (select seen.changed_at from weir.group_row(lapse.group_id) seen)
        returning g.due into due_at;
        perform weir.account(array[lapse.org_id], 0, array[due_at]);
    end loop;
end $$;

-- Puts jobs back in place at no cost, even if their lease has run out. With `sink_down`, which says
-- why, their whole org waits: for `retry_after`, or else for half as long as its sink has been down,
-- up to 30 seconds. If the sink only asks to `slow_down`, status does not call it down.
create or replace function weir.put_back(leases bigint[], sink_down text, retry_after interval, slow_down boolean)
returns bigint[] language plpgsql as $$
declare
    org_ids uuid[];
    held weir.groups[];
    moment timestamptz;
    turned_away timestamptz;
begin
    perform weir.enter();
    -- As in weir.lock_live, only leases whose orgs are locked go on.
    select array_agg(known.lease), array_agg(known.org_id) into leases, org_ids from (
        select g.lease, g.org_id from weir.groups g where g.lease = any (leases)
        union all select l.lease, l.org_id from weir.lapses l where l.lease = any (leases)
    ) known;
    perform weir.lock_orgs(org_ids), weir.forgive(leases), weir.drop_cancelled(leases);
    held := array(select g from weir.groups g where g.lease = any (leases));
    moment := clock_timestamp();
    if sink_down is not null then
        turned_away := moment;
        update weir.orgs o
        set down_since = coalesce(o.down_since, moment), down_cause = left(sink_down, 400), is_throttled = slow_down,
            paused_until = greatest(o.paused_until, moment + greatest('250ms', coalesce(
                retry_after, least((moment - coalesce(o.down_since, moment)) / 2, '30s')
            )))
        where o.ctid = any (array(select place from unnest(held) h, weir.org_place(h.org_id) place));
    end if;
    -- A group that its sink turns away goes to the back, so that the org's others are tried too.
    perform weir.vacate(leases, turned_away);
    update weir.groups g set down_since = coalesce(h.down_since, turned_away), down_until = coalesce(turned_away, h.down_until)
    from unnest(held) h, weir.group_place(h.id) place
    where g.ctid = place and g.head_id is not null and coalesce(h.down_since, turned_away) is not null;
    return array(select h.lease from unnest(held) h where h.expires_at > moment);
end $$;

create or replace function weir.release_all(leases bigint[], sink_down text default null, retry_after interval default null)
returns bigint[] language sql
return weir.put_back(leases, sink_down, retry_after, false);

create or replace function weir.release(lease bigint, sink_down text default null, retry_after interval default null)
returns void language sql
return weir.require_live(lease, weir.release_all(array[lease], sink_down, retry_after));

-- Releases what one of Weir's workers has lost track of: leases whose claim's answer never reached it,
-- and leases that ran out while it could not reach the database. It numbers its claims in the setting
-- weir.claim_id, from `first_claim` up to before `next_claim`, and still has the leases in `kept`.
-- A call that arrives late therefore touches no later claim.
create or replace function weir.give_back(queue text, first_claim bigint, next_claim bigint, kept bigint[])
returns void language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
    lost bigint[] := array(
        select known.lease from (
            select g.lease, g.claim_id from weir.leased_groups(queue_id) g
            union all select l.lease, l.claim_id from weir.lapses l
        ) known
        where known.claim_id >= first_claim and known.claim_id < next_claim and known.lease <> all (kept)
    );
begin
    if lost <> '{}' then
        perform weir.release_all(lost);
    end if;
end $$;
