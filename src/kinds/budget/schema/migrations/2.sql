alter table weir.groups
    -- The number that one of Weir's workers gave the claim that leased it. See weir.give_back.
    add column claim_id bigint,
    -- When its sink first and last turned it away, since a delivery of it last ended otherwise.
    add column down_since timestamptz,
    add column down_until timestamptz;
create index groups_down on weir.groups (queue) where down_since is not null;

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
