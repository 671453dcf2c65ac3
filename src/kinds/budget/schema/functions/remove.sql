-- Taking jobs out of a queue. A delivery that is running goes on, and its jobs are not tried again.

-- Null unless the job is in this queue.
create or replace function weir.org_of_job(queue_id int, job_id bigint) returns text language sql stable
return (
    select coalesce(
        (select g.org from weir.group_row(j.group_id) g where g.queue = queue_id),
        (select a.org from weir.arrivals_of(queue_id) a where a.group_id = j.group_id limit 1)
    )
    from weir.jobs j where j.id + 0 = job_id
);

-- Returns whether the job was waiting or running.
create or replace function weir.cancel(queue text, job_id bigint) returns boolean language plpgsql as $$
#variable_conflict use_variable
declare
    queue_id int := (weir.queue_named(queue)).id;
    org text := weir.org_of_job(queue_id, job_id);
    org_id uuid;
    group_id uuid;
    held weir.groups;
    head weir.jobs;
begin
    perform weir.enter();
    if org is null then
        return false;
    end if;
    org_id := (weir.lock_org(queue_id, org)).id;
    select j.group_id into group_id from weir.jobs j where j.id + 0 = job_id;
    if not found then
        return false;
    end if;
    select * into held from weir.group_row(group_id);
    -- It stays until its delivery ends, so that the feed gets it if that succeeds.
    update weir.groups g set cancelled = g.cancelled || job_id where g.lease = held.lease and job_id = any (g.job_ids);
    if found then
        return true;
    end if;

    delete from weir.jobs j where j.group_id = group_id and j.id = job_id;
    select * into head from weir.first_job(group_id, held.head_id);
    if held.due is not null and coalesce(head.id > job_id or head.attempts = 0, true) then
        update weir.groups g
        set due = case when head.id is not null then greatest(least(g.due, clock_timestamp()), head.run_at, case when head.suspect then clock_timestamp() end) end,
            changed_at = clock_timestamp(), head_id = head.id, head_at = head.enqueued_at,
            alone = coalesce(head.attempts > 0, false), suspect = coalesce(head.suspect, false),
            down_since = case when head.id < job_id then g.down_since end
        where g.ctid = (select * from weir.group_place(group_id))
        returning g.due into held.due;
    end if;
    perform weir.account(array[org_id], 0, array[held.due]), weir.ring();
    return true;
end $$;

-- Erases the jobs, the dead letters and the feed's records of an org, or of one of its groups. Returns
-- how many jobs were waiting or running.
create or replace function weir.purge(queue text, org text, group_key text default null) returns bigint language plpgsql as $$
#variable_conflict use_variable
declare
    queue_id int := (weir.queue_named(queue)).id;
    org_id uuid;
    group_ids uuid[];
    segment int;
    erased bigint;
begin
    perform weir.enter(), weir.checked_name('group_key', coalesce(group_key, 'any'));
    org_id := (weir.lock_org(queue_id, weir.checked_name('org', org))).id;
    -- A job that commits from here on keeps its arrival, so it is either erased or run.
    with taken as (
        delete from weir.arrivals a where a.queue = queue_id and a.org_id = org_id and coalesce(a.group_key = group_key, true)
        returning a.group_id
    )
    select array(
        select t.group_id from taken t
        union select g.id from weir.groups g where g.org_id = org_id and coalesce(g.name = group_key, true)
    ) into group_ids;
    delete from weir.jobs j where j.group_id = any (group_ids);
    get diagnostics erased = row_count;
    delete from weir.groups g where g.id = any (group_ids) and g.lease is null;
    delete from weir.dead d where d.queue = queue_id and d.org = org and coalesce(d.group_key = group_key, true);

    for segment in select s.id from weir.segments s where s.queue = queue_id loop
        begin
            execute format('delete from weir.feed_%s where org = $1 and coalesce(group_key = $2, true)', segment) using org, group_key;
        exception when undefined_table then
            -- Every consumer had read it, and it has just been dropped.
        end;
    end loop;
    perform weir.account(array[org_id], 0);
    return erased;
end $$;
