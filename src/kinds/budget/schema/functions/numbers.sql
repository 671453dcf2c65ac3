-- Leases, job ids and feed positions must never be given out twice, and must only grow.

create or replace function weir.microseconds(moment timestamptz) returns bigint language sql immutable
return (extract(epoch from moment - 'epoch') * 1000000)::bigint;

create or replace function weir.time_at(microseconds bigint) returns timestamptz language sql stable
return 'epoch'::timestamptz + microseconds * interval '1 microsecond';

-- A promoted standby and a restored backup both have sequences that are behind what was given out. So
-- the first caller in each life of the server moves them up to the clock in microseconds, which they
-- never catch up with, and which stays below 2^53 until the year 2255. Call this before any nextval.
create or replace function weir.keep_numbers_growing() returns void language plpgsql as $$
declare
    -- A restore into the same server gives the table another file.
    life bigint := weir.microseconds(pg_postmaster_start_time()) # pg_relation_filenode('weir.queues')::bigint;
    moment bigint;
begin
    if pg_sequence_last_value('weir.server_life') = life then
        return;
    end if;
    -- Rolling the block back frees the lock at once, and undoes no setval.
    begin
        perform pg_advisory_xact_lock(weir.lock_space(), -2);
        moment := weir.microseconds(clock_timestamp());
        if pg_sequence_last_value('weir.server_life') is null then
            perform setval('weir.recovered_at', moment);
        end if;
        if pg_sequence_last_value('weir.server_life') is distinct from life then
            perform setval(numbers, moment)
            from unnest('{weir.leases, weir.job_ids, weir.positions}'::regclass[]) numbers
            where coalesce(pg_sequence_last_value(numbers), 0) < moment;
            perform setval('weir.server_life', life);
        end if;
        raise sqlstate 'WR000';
    exception when sqlstate 'WR000' then
    end;
end $$;

-- After a crash or a failover, workers may still be running leases that this server has lost. No
-- other is handed out until those have surely run out.
create or replace function weir.is_recovering(named weir.queues) returns boolean language sql
return coalesce(
    pg_sequence_last_value('weir.recovered_at') + (named.spec ->> 'leaseSeconds')::float8 * 1000000 > weir.microseconds(clock_timestamp()),
    false
);

-- It grows with each job and each lease.
create or replace function weir.activity() returns bigint language sql
return coalesce(pg_sequence_last_value('weir.leases'), 0) + coalesce(pg_sequence_last_value('weir.job_ids'), 0);
