-- Choosing the work to hand out.

-- Locks the org of one group that a worker died with, and returns that group.
create or replace function weir.pick_suspect(queue_id int) returns uuid[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    candidate record;
begin
    for candidate in
        select g.id, g.org_id from weir.suspects_of(queue_id) g, weir.org_row(g.org_id) o
        where g.due <= moment and weir.has_room(o)
        order by g.due
    loop
        continue when weir.try_lock_orgs(array[candidate.org_id]) = '{}';
        return array(
            select g.id from weir.group_row(candidate.id) g, weir.org_row(g.org_id) o where g.suspect and g.due <= moment and weir.has_room(o)
        );
    end loop;
    return '{}';
end $$;

-- Locks the next orgs in line, and returns up to `wanted` of their groups, dealt out in rounds. While
-- there are orgs enough, each gets `turn` at most.
create or replace function weir.pick(queue_id int, wanted int, turn int) returns uuid[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    org_ids uuid[];
    rooms int[];
    first_dues timestamptz[];
    share int;
begin
    select array_agg(next.id), array_agg(next.cap - next.used), array_agg(next.first_due) into org_ids, rooms, first_dues from (
        select o.id, o.cap, o.used, o.first_due from weir.orgs o
        where o.queue = queue_id and o.ready_at between (select m.line from weir.marks_of(queue_id) m) and moment
        order by o.ready_at limit wanted / turn for no key update skip locked
    ) next;
    if org_ids is null then
        return '{}';
    end if;
    share := case when cardinality(org_ids) = wanted / turn then turn else wanted - cardinality(org_ids) + 1 end;
    return array(
        select ready.id
        from unnest(org_ids, rooms, first_dues) with ordinality o (id, room, first_due, place), lateral (
            select g.id, row_number() over (rows unbounded preceding) as round
            from weir.due_groups(o.id, o.first_due, moment, greatest(0, least(o.room, share))) g
        ) ready
        order by ready.round, o.place limit wanted
    );
end $$;

-- Completes the leases in `completed` that are live, and then leases up to `max_groups` groups.
-- At most one of them is a suspect. A worker that has one running passes take_suspect => false.
create or replace function weir.claim(
    queue text, max_groups int default 1, max_jobs int default 1, take_suspect boolean default true, completed bigint[] default '{}'
) returns setof weir.delivery language plpgsql as $$
declare
    joined timestamptz := weir.join_workers();
    named weir.queues := weir.queue_named(queue);
    term interval := weir.lease_term(named);
    picked uuid[];
    turn int;
    lent int;
begin
    if not coalesce(max_groups between 0 and 1000 and max_jobs between 1 and 1000, false) then
        perform weir.refuse('max_groups must be 0 to 1000, and max_jobs 1 to 1000');
    end if;
    if completed <> '{}' then
        completed := weir.finish_jobs(completed);
        if max_groups >= 8 and max_jobs = 1 then
            return query select * from weir.go_on(named, completed, max_groups);
            get diagnostics lent = row_count;
            max_groups := max_groups - lent;
        end if;
        perform weir.vacate(completed, clock_timestamp(), true);
    else
        perform weir.enter();
    end if;
    perform weir.move_marks(named), weir.reap(named.id), weir.admit(named.id);
    if weir.is_recovering(named) then
        return;
    end if;
    -- A further round is for the suspect's neighbours, for short turns, or for groups that had only repeats or met a rate.
    for round in 1..100 loop
        exit when max_groups = 0 or weir.room_for_payloads() <= 0;
        picked := case when round = 1 and take_suspect then weir.pick_suspect(named.id) else '{}' end;
        take_suspect := picked <> '{}';
        if not take_suspect then
            -- A large claim starts with longer turns, so that it leaves orgs unlocked for other claims.
            turn := case when turn is null and max_groups >= 64 then 4 else 1 end;
            picked := weir.pick(named.id, max_groups, turn);
            exit when picked = '{}';
        end if;
        if named.has_rates then
            return query select * from weir.lend_within_rates(named.id, picked, max_jobs, term);
        else
            return query select * from weir.lend(named.id, picked, max_jobs, term);
        end if;
        get diagnostics lent = row_count;
        exit when lent = cardinality(picked) and not take_suspect and turn = 1;
        max_groups := max_groups - lent;
    end loop;
end $$;
