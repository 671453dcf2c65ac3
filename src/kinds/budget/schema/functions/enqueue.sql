-- What producers call. It inserts, and so never waits for another transaction.

create or replace function weir.refuse(problem text) returns text language plpgsql as $$
begin
    raise '%', problem using errcode = 'invalid_parameter_value';
end $$;

create or replace function weir.checked_name(what text, name text) returns text language sql
return case
    when octet_length(name) between 1 and 512 then name
    else weir.refuse(what || ' must have 1 to 512 bytes, and has ' || coalesce(octet_length(name), 0))
end;

-- A payload nested too deeply for a claim to read would stop the queue.
create or replace function weir.checked_payload(payload jsonb, body text) returns text language sql
return case
    when payload is null then weir.refuse('payload is NULL: pass JSON, such as {}')
    when octet_length(body) > 1048576 then weir.refuse('payload has ' || octet_length(body) || ' bytes, and the limit is 1 MiB')
    when octet_length(body) > 200 and payload @? 'strict $.**{101}' then weir.refuse('payload is nested more than 100 deep')
    else body
end;

create or replace function weir.repeat_key(queue int, org text, key text) returns uuid language sql
return case when key is not null then weir.id_of(queue, org, weir.checked_name('idempotency_key', key)) end;

create or replace function weir.checked_time(run_at timestamptz) returns timestamptz language sql
return case when not isfinite(run_at) then weir.refuse('run_at must be a finite time')::timestamptz else run_at end;

-- Adds a job, and returns its id.
create or replace function weir.enqueue(
    queue text, org text, group_key text, payload jsonb, idempotency_key text default null, run_at timestamptz default null
) returns bigint language plpgsql as $$
#variable_conflict use_variable
declare
    queue_id int := (weir.queue_named(queue)).id;
    body text := payload::text;
    group_id uuid := weir.id_of(queue_id, org, group_key);
    batch bigint := weir.join_producers();
    job_id bigint;
begin
    org := weir.checked_name('org', org);
    group_key := weir.checked_name('group_key', group_key);
    insert into weir.jobs as j (group_id, repeat_key, payload, run_at)
    values (group_id, weir.repeat_key(queue_id, org, idempotency_key), weir.checked_payload(payload, body), weir.checked_time(run_at))
    returning j.id into job_id;
    insert into weir.arrivals (org_id, group_id, queue, batch, org, group_key)
    values (weir.id_of(queue_id, org), group_id, queue_id, batch, org, group_key);
    perform weir.ring();
    return job_id;
end $$;

-- Adds one job for each position of the arrays, in their order, and returns how many.
create or replace function weir.enqueue_all(
    queue text, orgs text[], group_keys text[], payloads jsonb[], idempotency_keys text[] default null, run_ats timestamptz[] default null
) returns bigint language plpgsql as $$
#variable_conflict use_variable
declare
    queue_id int := (weir.queue_named(queue)).id;
    jobs int := coalesce(cardinality(payloads), 0);
    batch bigint := weir.join_producers();
begin
    if jobs <> any (array[coalesce(cardinality(orgs), 0), coalesce(cardinality(group_keys), 0), cardinality(idempotency_keys), cardinality(run_ats)]) then
        perform weir.refuse('the arrays must have the same length');
    end if;
    insert into weir.arrivals (org_id, group_id, queue, batch, org, group_key)
    select weir.id_of(queue_id, named.org), weir.id_of(queue_id, named.org, named.group_key), queue_id, batch,
        weir.checked_name('org', named.org), weir.checked_name('group_key', named.group_key)
    from (select distinct * from unnest(orgs, group_keys) pair (org, group_key)) named;
    insert into weir.jobs (group_id, repeat_key, payload, run_at)
    select weir.id_of(queue_id, job.org, job.group_key), weir.repeat_key(queue_id, job.org, job.key),
        weir.checked_payload(job.payload, job.body), weir.checked_time(job.run_at)
    from unnest(orgs, group_keys, payloads, payloads::text[], idempotency_keys, run_ats) job (org, group_key, payload, body, key, run_at);
    perform weir.ring();
    return jobs;
end $$;
