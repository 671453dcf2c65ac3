-- Every caller reads this table first or soon, so none can hold another of them and then wait for long.
lock weir.queues, weir.orgs, weir.groups, weir.jobs, weir.arrivals;

-- While a transaction is open anywhere, every old version of a row stays in the indexes. So the keys of
-- the rows that change most end in their age, and a search meets the newest version first. Only the org's
-- lock keeps two groups from having one id, and only the queue's lock two orgs.
alter table weir.groups
    add column changed_at timestamptz not null default now(),
    drop constraint groups_pkey,
    add primary key (id, changed_at),
    -- None of its jobs has a lower id, but those of its lease and those whose arrivals are still to be admitted.
    -- Null if it has none.
    add column head_id bigint default 0,
    -- Whether its last delivery left jobs behind, and if so when it took its slot. See weir.go_on.
    add column has_backlog boolean not null default false,
    add column turn_began_at timestamptz,
    -- The number that one of Weir's workers gave the claim that leased it. See weir.give_back.
    add column claim_id bigint,
    -- When its sink first and last turned it away, since a delivery of it last ended otherwise.
    add column down_since timestamptz,
    add column down_until timestamptz,
    -- Whether its lease runs beside others in its worker, so that a crash may be no fault of its own.
    add column has_company boolean not null default false,
    -- The jobs of its lease that were cancelled while they ran.
    add column cancelled bigint[];
create index groups_down on weir.groups (queue) where down_since is not null;
-- A group's row outlasts its last job by a while, since a search for a row that is gone meets every old version.
create index groups_idle on weir.groups (queue, changed_at) where due is null and lease is null and blocked_by is null;

alter table weir.orgs
    add column version bigint not null default 0,
    drop constraint orgs_pkey,
    add primary key (id, version),
    -- No group in its line is due before this. Null if the line is empty.
    add column first_due timestamptz default '-infinity',
    -- The same for those that were not yet due when this row was last written.
    add column later_due timestamptz default '-infinity',
    -- Whether its sink last turned it away only to slow it down.
    add column is_throttled boolean not null default false,
    -- As {jobs, seconds}: the rate in force, and the one that budget.query last gave.
    add column rate jsonb,
    add column queried_rate jsonb,
    -- The jobs that it has started within its rate's window, in a few sums, each with the time of its last.
    add column started int[] not null default '{}',
    add column started_at timestamptz[] not null default '{}';
create index orgs_paused on weir.orgs (queue, paused_until) where paused_until is not null;
create index orgs_stopped on weir.orgs (queue) where cap = 0;

-- None of the jobs that it announces has a lower id. See weir.join_producers.
alter table weir.arrivals add column batch bigint not null default 0, replica identity full;
drop index weir.arrivals_by_org;
create index arrivals_by_batch on weir.arrivals (queue, batch, org_id, group_id);

-- Where a queue's ordered scans start, so that they pass over no dead rows. See functions/marks.sql.
create table weir.marks (
    queue int not null,
    version bigint not null default 0,
    -- No org has an earlier place in line, and no lease an earlier end.
    line timestamptz not null default '-infinity',
    expiry timestamptz not null default '-infinity',
    -- No group that a worker died with is due earlier.
    suspects timestamptz not null default '-infinity',
    -- Every arrival is in this batch, a later one, or one of the late ones.
    batch bigint not null default 1,
    late_batches bigint[] not null default '{0}',
    -- When they last moved, and the queue's activity and its leases' term at that time.
    moved_at timestamptz not null default '-infinity',
    activity bigint,
    term interval,
    -- Whoever has begun since this time has that term.
    term_since timestamptz,
    primary key (queue, version)
);
insert into weir.marks (queue) select id from weir.queues;

-- What workers write every few seconds. It is kept out of weir.queues, which every call reads.
create table weir.heartbeats (
    queue int primary key,
    -- When a worker last had the spec in force.
    confirmed_at timestamptz not null,
    -- The one worker that tidies up and answers commands.
    leader text,
    leader_until timestamptz
);
insert into weir.heartbeats select id, confirmed_at, steward, steward_until from weir.queues;
alter table weir.queues drop column confirmed_at, drop column steward, drop column steward_until;

-- Whether any of its orgs may have a rate.
alter table weir.queues add column has_rates boolean not null default false;

-- When it may run, if not at once.
alter table weir.jobs add column run_at timestamptz;
-- It is on an expression, so that the planner never takes it for the order of one group's jobs.
create index jobs_by_id on weir.jobs ((id + 0));

drop function if exists weir.pressure(int);

-- These gain an argument. A grant names a function without its arguments, so no name may have two. The
-- old ones stay under other names, since a user's view or function may be bound to them.
drop function if exists weir.charge(bigint, text, boolean), weir.account(uuid[], int), weir.vacate(bigint[], timestamptz);
do $$
begin
    if to_regproc('weir.enqueue') is not null then
        alter function weir.enqueue rename to enqueue_v1;
        alter function weir.enqueue_all rename to enqueue_all_v1;
        create or replace function weir.enqueue_v1(queue text, org text, group_key text, payload jsonb, idempotency_key text default null)
        returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp
        as 'begin return weir.enqueue($1, $2, $3, $4, $5); end';
        create or replace function weir.enqueue_all_v1(queue text, orgs text[], group_keys text[], payloads jsonb[], idempotency_keys text[] default null)
        returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp
        as 'begin return weir.enqueue_all($1, $2, $3, $4, $5); end';
    end if;
end $$;

-- For each resource that has taken the queue over, the annotation that it last did so with.
alter table weir.queues add column took_over jsonb not null default '{}';

-- Leases that ran out and cost their jobs an attempt. A worker that turns out to be alive undoes that.
create table weir.lapses (
    lease bigint primary key,
    queue int not null,
    claim_id bigint,
    org_id uuid not null,
    group_id uuid not null,
    job_ids bigint[] not null,
    was_suspect boolean not null,
    made_dead_letter boolean not null,
    lapsed_at timestamptz not null default clock_timestamp()
);
create index lapses_by_claim on weir.lapses (claim_id);

-- Postgres empties an unlogged sequence at a crash or a promotion. See weir.keep_numbers_growing.
create unlogged sequence weir.server_life;
create unlogged sequence weir.recovered_at;
select setval('weir.server_life', 1);

-- The one row says which text the functions have.
create table weir.functions (revision int not null, digest text not null);
insert into weir.functions values (0, '');

-- Version 1 could leave an org that budget.query names at the default limit. Such orgs now wait for
-- the query's next answer.
update weir.queues set queried = false;
