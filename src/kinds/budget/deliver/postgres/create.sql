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
