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
