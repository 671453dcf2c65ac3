-- A job's id comes back after a restore of the queue's database, but not with the same time.
begin isolation level read committed;
{schema}
do $$
begin
    if to_regclass('weir_delivered') is null then
        perform pg_advisory_xact_lock(hashtext('weir_delivered'));
        create table if not exists weir_delivered (
            queue text, enqueued_at timestamptz, job_id bigint, primary key (queue, enqueued_at, job_id)
        );
    end if;
end $$;
commit;

begin isolation level read committed;
{schema}
-- No statement outlives its connection, and no frozen worker keeps its successor waiting for a marker.
set local client_connection_check_interval = {check};
set local statement_timeout = {timeout};
set local idle_in_transaction_session_timeout = {term};
{durable};
{prune}
insert into weir_delivered select {queue}, * from unnest({times}::timestamptz[], {ids})
on conflict do nothing returning job_id
