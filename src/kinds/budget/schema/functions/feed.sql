-- The feed of applied jobs.
--
-- Whoever completes jobs holds the feed's lock, shared, from before it takes positions until it
-- commits. So once that lock has been held alone, no lower position is still to commit.

create or replace function weir.record_applied(segment int, leases bigint[]) returns void language plpgsql as $$
begin
    execute format($sql$
        with applied as (
            delete from weir.jobs j using weir.leased_jobs($1) l where j.ctid = l.place
            returning j.id, j.enqueued_at, $2, l.org, l.group_key, j.payload
        )
        insert into weir.feed_%s select nextval('weir.positions'), * from (select * from applied order by id) in_order
    $sql$, segment) using leases, clock_timestamp();
end $$;

create or replace function weir.settled_position() returns bigint language plpgsql as $$
declare
    settled bigint := coalesce(pg_sequence_last_value('weir.positions'), 0);
begin
    -- Rolling the block back frees the lock at once, however long the caller's transaction lasts.
    perform pg_advisory_xact_lock(weir.lock_space(), 0);
    raise sqlstate 'WR000';
exception when sqlstate 'WR000' then
    return settled;
end $$;

create or replace function weir.consumer_named(queue text, consumer text) returns weir.consumers language plpgsql stable as $$
declare
    queue_id int := (weir.queue_named($1)).id;
    named weir.consumers;
begin
    select * into named from weir.consumers c where c.queue = queue_id and c.name = consumer;
    if not found then
        raise 'the queue has no consumer named %', quote_nullable(left(consumer, 200))
            using errcode = 'undefined_object', hint = 'Add it to spec.feed.consumers.';
    end if;
    return named;
end $$;

create or replace function weir.records_after(queue_id int, checkpoint bigint, wanted int)
returns setof weir.feed_template language plpgsql as $$
declare
    segment int;
    given int;
begin
    for segment in
        select s.id from weir.segments s where s.queue = queue_id and coalesce(s.last_position > checkpoint, true) order by s.id
    loop
        return query execute format('select * from weir.feed_%s where position > $1 order by position limit $2', segment)
            using checkpoint, wanted;
        get diagnostics given = row_count;
        wanted := wanted - given;
        exit when wanted = 0;
    end loop;
end $$;

-- The next records past the consumer's checkpoint, which this does not move.
create or replace function weir.read_feed(queue text, consumer text, max_rows int default 1000)
returns table ("position" bigint, job_id bigint, org text, group_key text, payload jsonb, enqueued_at timestamptz, applied_at timestamptz)
language plpgsql as $$
declare
    reader weir.consumers := weir.consumer_named(queue, consumer);
    first bigint;
begin
    perform weir.require_read_committed();
    if not coalesce(max_rows between 1 and 100000, false) then
        perform weir.refuse('max_rows must be 1 to 100000');
    end if;
    select r.position into first from weir.records_after(reader.queue, reader.checkpoint, 1) r;
    if first > reader.settled then
        reader.settled := weir.settled_position();
        update weir.consumers c set settled = greatest(c.settled, reader.settled) where c.queue = reader.queue and c.name = reader.name;
    end if;
    return query
        select r.position, r.job_id, r.org, r.group_key, r.payload::jsonb, r.enqueued_at, r.applied_at
        from weir.records_after(reader.queue, reader.checkpoint, max_rows) r where r.position <= reader.settled;
end $$;

-- Moves the consumer's checkpoint forward to the position of a record that it has dealt with.
create or replace function weir.ack_feed(queue text, consumer text, "position" bigint) returns void language plpgsql as $$
declare
    reader weir.consumers := weir.consumer_named(queue, consumer);
begin
    if not coalesce($3 <= reader.settled, false) then
        perform weir.refuse(format('position %s is past what weir.read_feed has given this consumer', $3));
    end if;
    update weir.consumers c set checkpoint = greatest(c.checkpoint, $3) where c.queue = reader.queue and c.name = reader.name;
end $$;

-- Closes the queue's open segment, and opens another if the queue has a consumer.
create or replace function weir.rotate(queue_id int) returns void language plpgsql as $$
declare
    open int;
    last bigint;
begin
    perform pg_advisory_xact_lock(weir.lock_space(), 0);
    select q.segment into open from weir.queues q where q.id = queue_id;
    if open is not null then
        execute format('select coalesce(max(position), 0) from weir.feed_%s', open) into last;
        update weir.segments s set last_position = last where s.id = open;
        open := null;
    end if;
    if exists (select from weir.consumers c where c.queue = queue_id) then
        insert into weir.segments (queue) values (queue_id) returning id into open;
        execute format('create table weir.feed_%s (like weir.feed_template including indexes)', open);
    end if;
    update weir.queues q set segment = open where q.id = queue_id;
end $$;

-- Drops the segments that every consumer has passed, and closes the open one if it is full or passed.
create or replace function weir.trim_feed(queue text) returns void language plpgsql set lock_timeout = '200ms' as $$
declare
    named weir.queues;
    slowest bigint;
    segment int;
    bytes bigint;
begin
    perform weir.enter(), pg_advisory_xact_lock(weir.lock_space(), (weir.queue_named(queue)).id);
    named := weir.queue_named(queue);
    select min(c.checkpoint) into slowest from weir.consumers c where c.queue = named.id;
    for segment in
        delete from weir.segments s where s.id in (
            select s.id from weir.segments s
            where s.queue = named.id and s.last_position <= coalesce(slowest, s.last_position) limit 16
        ) returning s.id
    loop
        execute format('drop table weir.feed_%s', segment);
    end loop;

    bytes := pg_table_size(('weir.feed_' || named.segment)::regclass);
    if bytes >= 64 << 20 or (
        (bytes >= 1 << 20 or (select s.opened_at < now() - interval '10 minutes' from weir.segments s where s.id = named.segment))
        and pg_relation_size(('weir.feed_' || named.segment)::regclass) > 0
        and not exists (select from weir.records_after(named.id, slowest, 1))
    ) then
        perform weir.rotate(named.id);
    end if;
exception when lock_not_available then
    -- A backup or an open transaction has a segment. The next call tries again.
end $$;
