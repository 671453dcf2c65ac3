alter table weir.groups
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

alter table weir.orgs
    -- Whether its sink last turned it away only to slow it down.
    add column is_throttled boolean not null default false,
    -- As {jobs, seconds}: the rate in force, and the one that budget.query last gave.
    add column rate jsonb,
    add column queried_rate jsonb,
    -- The jobs that it has started within its rate's window, in a few sums, each with the time of its last.
    add column started int[] not null default '{}',
    add column started_at timestamptz[] not null default '{}';
create index orgs_held_back on weir.orgs (queue) where used >= cap or paused_until is not null;

-- Whether any of its orgs may have a rate.
alter table weir.queues add column has_rates boolean not null default false;

-- When it may run, if not at once.
alter table weir.jobs add column run_at timestamptz;
-- It is on an expression, so that the planner never takes it for the order of one group's jobs.
create index jobs_by_id on weir.jobs ((-id));

-- These gain an argument. A grant names a function without its arguments, so no name may have two. The
-- old ones stay under other names, since a user's view or function may be bound to them.
drop function if exists weir.charge(bigint, text, boolean);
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
