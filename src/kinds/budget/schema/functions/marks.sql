-- Marks: where the scans of the line of orgs, of leases, of suspects and of arrivals start.
--
-- Dead rows gather at the front of each, and stay for as long as any transaction is open. A mark moves up
-- to the first live row, but never past one that may still commit. So whoever writes such rows first takes
-- a shared advisory lock, whose key says how far back they can lie. Nobody ever waits for those locks.

-- The top ten bits of such a key. The rest is a batch or a time.
create or replace function weir.producer_keys() returns bigint language sql immutable return 953::bigint << 53;
create or replace function weir.worker_keys() returns bigint language sql immutable return 954::bigint << 53;

create or replace function weir.current_batch() returns bigint language sql
return coalesce(pg_sequence_last_value('weir.job_ids'), 0) & ~255::bigint;

-- Returns the batch of this transaction's arrivals. Every job id that it takes from now on is higher.
create or replace function weir.join_producers() returns bigint language plpgsql as $$
declare
    batch bigint := nullif(current_setting('weir.batch', true), '');
begin
    if batch is not null then
        return batch;
    end if;
    perform weir.keep_numbers_growing();
    loop
        batch := weir.current_batch();
        -- The mark may have passed a batch that ended before its lock was taken.
        if pg_try_advisory_xact_lock_shared(weir.producer_keys() | batch) and batch = weir.current_batch() then
            return set_config('weir.batch', batch::text, true);
        end if;
    end loop;
end $$;

-- Returns the earliest time at which this transaction may put an org or a suspect in line, or start a lease.
-- A function that gives leases calls this before it reads their term.
create or replace function weir.join_workers() returns timestamptz language plpgsql as $$
declare
    joined bigint := nullif(current_setting('weir.joined', true), '');
begin
    if joined is null then
        perform pg_advisory_xact_lock_shared(weir.worker_keys() | weir.microseconds(clock_timestamp()));
        joined := set_config('weir.joined', weir.microseconds(clock_timestamp())::text, true);
    end if;
    return weir.time_at(joined);
end $$;

create or replace function weir.marks_of(queue_id int) returns setof weir.marks language sql stable as $$
    select * from weir.marks m where m.queue = queue_id order by m.version desc limit 1
$$;

-- The stretches of batches that may have arrivals.
create or replace function weir.open_batches(batch bigint, late_batches bigint[]) returns table (low bigint, high bigint)
language sql immutable as $$
    select batch, 1::bigint << 62 union all select late, late from unnest(late_batches) late
$$;

create or replace function weir.arrivals_of(queue_id int) returns setof weir.arrivals language sql stable as $$
    select a.* from weir.marks_of(queue_id) m, weir.open_batches(m.batch, m.late_batches) b, lateral (
        select * from weir.arrivals a where a.queue = queue_id and a.batch between b.low and b.high offset 0
    ) a
$$;

-- The groups that have a lease, live or lapsed.
create or replace function weir.leased_groups(queue_id int) returns setof weir.groups language sql stable as $$
    select * from weir.groups g where g.queue = queue_id and g.expires_at >= (select m.expiry from weir.marks_of(queue_id) m)
$$;

-- The groups that a worker died with, and that wait.
create or replace function weir.suspects_of(queue_id int) returns setof weir.groups language sql stable as $$
    select * from weir.groups g where g.queue = queue_id and g.suspect and g.due >= (select m.suspects from weir.marks_of(queue_id) m)
$$;

-- Moves the marks up, ten times a second at most, and only if anything has happened.
create or replace function weir.move_marks(named weir.queues) returns void language plpgsql as $$
declare
    marks weir.marks := (select m from weir.marks_of(named.id) m);
    moment timestamptz := clock_timestamp();
    term_now interval := weir.lease_term(named);
    place tid;
    open_batch bigint := weir.current_batch();
    producers bigint[];
    first_worker timestamptz;
begin
    if moment < marks.moved_at or term_now is distinct from marks.term then
        -- The clock was set back, or leases are shorter, so there may be rows behind the marks.
        marks.line := '-infinity';
        marks.expiry := '-infinity';
        marks.suspects := '-infinity';
        marks.term_since := moment;
    elsif moment < marks.moved_at + interval '100ms' or marks.activity = weir.activity() then
        return;
    end if;
    select m.ctid into place from weir.marks m where m.queue = named.id and m.version = marks.version for update skip locked;
    if not found then
        return;
    end if;

    -- Whoever is not among these has committed, which the next statement sees, or will write later rows.
    select array_agg(held.number) filter (where held.kind = weir.producer_keys()),
        least(moment, weir.time_at(min(held.number) filter (where held.kind = weir.worker_keys())))
    into producers, first_worker
    from (
        select l.classid::bigint << 32 | l.objid::bigint from pg_locks l
        where l.locktype = 'advisory' and l.objsubid = 1 and l.mode = 'ShareLock'
            and l.database = (select d.oid from pg_database d where d.datname = current_database())
    ) locks (key), lateral (select locks.key >> 53 << 53, locks.key - (locks.key >> 53 << 53)) held (kind, number);

    update weir.marks m
    set version = m.version + 1, moved_at = moment, activity = weir.activity(), term = term_now, term_since = marks.term_since,
        line = least(first_worker, (
            select o.ready_at from weir.orgs o where o.queue = named.id and o.ready_at >= marks.line order by o.ready_at limit 1
        )),
        suspects = least(first_worker, (
            select g.due from weir.groups g where g.queue = named.id and g.suspect and g.due >= marks.suspects order by g.due limit 1
        )),
        expiry = least(case when first_worker > marks.term_since then first_worker + term_now else first_worker end, (
            select g.expires_at from weir.groups g where g.queue = named.id and g.expires_at >= marks.expiry order by g.expires_at limit 1
        )),
        batch = next.batch,
        -- An open producer does not hold the mark back. Its batch is looked at by itself. So is batch 0, always,
        -- which has the arrivals of calls that began before the table had batches.
        late_batches = array(
            select late from unnest(producers || 0::bigint) late where late < next.batch
            union select late from unnest(marks.late_batches) late
            where exists (select from weir.arrivals a where a.queue = named.id and a.batch = late offset 0)
        )
    from (select greatest(1, least(open_batch, (
        select a.batch from weir.arrivals a where a.queue = named.id and a.batch >= marks.batch order by a.batch limit 1
    )))) next (batch)
    where m.ctid = place;
end $$;

-- Puts the marks back if any row lies behind them, as a clock that was set back or an edit by hand can
-- cause. It reads every dead row, so only the leader calls it, and seldom. Returns whether it found one.
create or replace function weir.check_marks(queue text) returns boolean language plpgsql as $$
declare
    queue_id int := (weir.queue_named(queue)).id;
begin
    perform from weir.marks_of(queue_id) m
    where exists (select from weir.orgs o where o.queue = queue_id and o.ready_at < m.line offset 0)
        or exists (select from weir.groups g where g.queue = queue_id and g.expires_at < m.expiry offset 0)
        or exists (select from weir.groups g where g.queue = queue_id and g.suspect and g.due < m.suspects offset 0)
        or exists (select from weir.arrivals a where a.queue = queue_id and a.batch < m.batch and a.batch <> all (m.late_batches) offset 0);
    if found then
        update weir.marks m
        set version = m.version + 1, line = default, expiry = default, suspects = default, batch = default, late_batches = default, activity = null
        where m.queue = queue_id;
    end if;
    return found;
end $$;
