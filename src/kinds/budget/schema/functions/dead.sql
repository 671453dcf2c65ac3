-- Dead letters.

-- Requeues or discards dead jobs, all of them if `ids` is null, and frees the groups that they block.
-- A requeued job keeps its id, so it is next in its group.
create or replace function weir.resolve_dead(queue text, ids bigint[], requeue boolean) returns bigint language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
    org_ids uuid[];
    resolved weir.arrivals[];
    dues timestamptz[];
begin
    perform weir.enter();
    select array_agg(d.id), array_agg(distinct weir.id_of(queue_id, d.org)) into ids, org_ids
    from weir.dead d where d.queue = queue_id and coalesce(d.id = any (ids), true);
    perform weir.lock_orgs(org_ids);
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
        where g.id = t.group_id and num_nonnulls(g.due, g.lease, g.blocked_by) > 0
        returning g.org_id, g.due
    )
    select array(select (weir.id_of(queue_id, t.org), t.group_id, queue_id, t.enqueued_at, t.org, t.group_key, t.id)::weir.arrivals from taken t),
        array_agg(f.org_id), array_agg(f.due)
    into resolved, org_ids, dues from freed f;
    perform weir.account(org_ids, 0, dues), weir.wake(queue_id, resolved), weir.ring();
    return cardinality(resolved);
end $$;
