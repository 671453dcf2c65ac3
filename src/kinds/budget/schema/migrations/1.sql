-- A group's row changes only while its org's row is locked, and is read in a later statement than
-- the one that took the lock. That rule makes the budget hard. Producers only ever insert.

create table weir.queues (
    name text primary key,
    id int generated always as identity unique,
    -- The resource, as NAMESPACE/NAME, the spec in force, and when a worker last had that spec.
    owner text not null,
    generation bigint not null,
    spec jsonb not null,
    confirmed_at timestamptz not null,
    -- The one worker that tidies up and answers commands.
    steward text,
    steward_until timestamptz,
    default_limit int not null default 0,
    -- Whether budget.query has ever given limits.
    queried boolean not null default false,
    -- The segment of the feed that takes new records. Null if there is no consumer.
    segment int,
    -- No unfinished job was enqueued before this.
    horizon timestamptz not null default '-infinity',
    horizon_at timestamptz not null default '-infinity'
);

create table weir.orgs (
    id uuid primary key,
    queue int not null,
    used int not null default 0,
    cap int not null,
    queried_limit int,
    -- Its place in the line of orgs. Null while it has no room or no group to run.
    ready_at timestamptz,
    served_at timestamptz,
    paused_until timestamptz,
    down_since timestamptz,
    down_cause text,
    name text not null
);
create index orgs_in_turn on weir.orgs (queue, ready_at) where ready_at is not null;
create index orgs_down on weir.orgs (queue) where down_since is not null;

-- A group has a row while it has a job, or is blocked.
create table weir.groups (
    id uuid primary key,
    org_id uuid not null,
    queue int not null,
    -- Its place in its org's line. Null while it is leased or blocked.
    due timestamptz,
    -- When its first job was enqueued, whether that has failed, and whether a worker died with it.
    head_at timestamptz,
    alone boolean not null default false,
    suspect boolean not null default false,
    blocked_by bigint,
    lease bigint,
    term interval,
    expires_at timestamptz,
    job_ids bigint[],
    org text not null,
    name text not null
);
create index groups_in_turn on weir.groups (org_id, due) where due is not null and not suspect;
create index groups_suspected on weir.groups (queue, due) where due is not null and suspect;
create index groups_by_lease on weir.groups (lease) where lease is not null;
create index groups_by_expiry on weir.groups (queue, expires_at) where expires_at is not null;

create sequence weir.job_ids;
create sequence weir.leases;
create table weir.jobs (
    group_id uuid not null,
    id bigint not null default nextval('weir.job_ids'),
    enqueued_at timestamptz not null default clock_timestamp(),
    attempts int not null default 0,
    suspect boolean not null default false,
    repeat_key uuid,
    error text,
    payload text not null,
    primary key (group_id, id)
) with (autovacuum_vacuum_scale_factor = 0.02);

-- Says that a group has new jobs. It commits with them, and a claim turns it into the group's row.
create table weir.arrivals (
    org_id uuid not null,
    group_id uuid not null,
    queue int not null,
    enqueued_at timestamptz not null default clock_timestamp(),
    org text not null,
    group_key text not null
);
create index arrivals_by_org on weir.arrivals (queue, org_id, group_id);

-- The job that first ran under each idempotency key.
create table weir.repeat_keys (
    key uuid primary key,
    job_id bigint not null,
    seen_at timestamptz not null,
    queue int not null
);
create index repeat_keys_by_age on weir.repeat_keys (queue, seen_at);

create table weir.dead (
    queue int not null,
    id bigint not null,
    enqueued_at timestamptz not null,
    failed_at timestamptz not null default clock_timestamp(),
    blocks boolean not null,
    org text not null,
    group_key text not null,
    error text not null,
    payload text not null,
    primary key (queue, id)
);

create sequence weir.positions;
-- Each segment is a table weir.feed_ID like this one.
create table weir.feed_template (
    position bigint primary key,
    job_id bigint not null,
    enqueued_at timestamptz not null,
    applied_at timestamptz not null,
    org text not null,
    group_key text not null,
    payload text not null
);
create table weir.segments (
    id int generated always as identity primary key,
    queue int not null,
    opened_at timestamptz not null default clock_timestamp(),
    -- Null while it takes new records.
    last_position bigint
);
create table weir.consumers (
    queue int not null,
    name text not null,
    checkpoint bigint not null default 0,
    -- No record up to this position is still to commit.
    settled bigint not null default 0,
    primary key (queue, name)
);

-- When workers were last notified, in Unix milliseconds. A sequence takes no lock until commit.
create unlogged sequence weir.bell;

-- What a claim returns.
create type weir.delivery as (
    lease bigint, org text, group_key text, jobs json, suspect boolean, lease_seconds float8, enqueued_at timestamptz[]
);
