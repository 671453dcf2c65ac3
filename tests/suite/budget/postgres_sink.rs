//! Guarantee 6: delivery to Postgres is exactly once, within the budget's connections.

use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::rig::{Rig, execute};
use crate::support::{PgBouncer, ensure, eventually};

/// A database `acme` with the table `applied`, which its user may connect to `connections` times.
async fn sink(rig: &mut Rig, connections: u32, statement: &str) -> PgConnection {
    rig.postgres
        .execute(&format!("create user loader password 'pw' connection limit {connections}"))
        .await;
    rig.postgres.execute("create database acme owner loader").await;
    let mut sink =
        PgConnection::connect(&format!("{}?dbname=acme", rig.postgres.url())).await.unwrap();
    execute(&mut sink, "create table applied (id serial, group_key text, n int); alter table applied owner to loader").await;
    rig.budget.secrets["sink"] =
        format!("postgres://loader:pw@127.0.0.1:{}/none", rig.postgres.port()).into();
    let postgres = json!({"urlSecretRef": {"name": "keys", "key": "sink"}, "database": "<org>", "statement": statement});
    rig.budget.set(json!({"deliver": {"postgres": postgres, "jobsPerDelivery": 4}}));
    sink
}

const LOAD: &str = "insert into applied (group_key, n) values ($3, $1::int)";

async fn count(sink: &mut PgConnection) -> i64 {
    sqlx::query_scalar("select count(*) from applied").fetch_one(sink).await.unwrap()
}

async fn assert_each_once_in_order(sink: &mut PgConnection, groups: usize, jobs: i32) {
    let query = sqlx::query_scalar::<_, Vec<i32>>(
        "select array_agg(n order by id) from applied group by group_key",
    );
    assert_eq!(query.fetch_all(sink).await.unwrap(), vec![Vec::from_iter(0..jobs); groups]);
}

#[tokio::test]
async fn connection_limit_is_never_met_and_kills_leave_each_job_applied_once() {
    let retry = json!({"maxAttempts": 100});
    let mut rig =
        Rig::start(json!({"leaseDuration": "2s", "budget": {"default": 3}, "retry": retry})).await;
    // One more than the budget, for a backend that is still exiting.
    let mut sink = sink(&mut rig, 4, LOAD).await;
    rig.postgres.execute(
        "create table outages (cause text);
         create function note() returns trigger language plpgsql as 'begin insert into public.outages values (new.down_cause); return new; end';
         create trigger note before update of down_cause on weir.orgs for each row when (new.down_cause is not null) execute function note()",
    )
    .await;
    rig.fill("acme", 10, 40).await;
    let mut workers = [rig.budget.serve(), rig.budget.serve()];
    for round in 0..4 {
        eventually("progress", async || ensure(count(&mut sink).await > 60 * (round + 1), "none"))
            .await;
        workers[round as usize % 2] = rig.budget.serve();
    }
    rig.wait_until_empty().await;
    assert_each_once_in_order(&mut sink, 10, 40).await;
    assert_eq!(rig.postgres.column("table outages").await, [""; 0]);
}

#[tokio::test]
async fn job_whose_completion_was_lost_is_not_applied_again() {
    let mut rig = Rig::start(json!({"leaseDuration": "2s"})).await;
    let mut sink = sink(&mut rig, 9, LOAD).await;
    rig.fill("acme", 1, 4).await;
    let mut blocker = rig.postgres.connect().await;
    execute(&mut blocker, "select pg_advisory_lock(weir.lock_space(), 0)").await;
    let mut worker = rig.budget.serve();
    eventually("the jobs", async || ensure(count(&mut sink).await == 4, "none")).await;
    worker.kill();
    rig.wait_until("select count(*) from weir.groups where expires_at > now()", "0").await;
    drop(blocker);

    let _worker = rig.budget.serve();
    rig.wait_until_empty().await;
    assert_each_once_in_order(&mut sink, 1, 4).await;
}

#[tokio::test]
async fn statement_ends_with_its_worker() {
    let mut rig = Rig::start(json!({})).await;
    sink(&mut rig, 9, "select pg_sleep(3600)").await;
    rig.fill("acme", 1, 1).await;
    let mut worker = rig.budget.serve();
    let sleeping = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    rig.wait_until(sleeping, "1").await;
    worker.kill();
    rig.wait_until(sleeping, "0").await;
}

#[tokio::test]
#[ignore = "needs root: Debian's PgBouncer, through dev/test"]
async fn queue_query_and_sink_work_behind_pgbouncer_in_transaction_mode() {
    let mut rig = Rig::start(json!({})).await;
    let (mut sink, bouncer) =
        (sink(&mut rig, 9, LOAD).await, PgBouncer::start(&rig.postgres).await);
    rig.postgres.execute("drop schema weir cascade").await;
    rig.budget.secrets = json!({"queue": bouncer.url, "sink": bouncer.url});
    rig.budget.set(json!({"budget": {"default": 0, "query": "values ('acme', 3)"}, "feed": {"consumers": ["c"]}}));
    let mut workers = [rig.budget.serve(), rig.budget.serve()];
    for worker in &mut workers {
        worker.wait_for_output("is open").await;
    }
    rig.fill("acme", 6, 20).await;
    rig.wait_until_empty().await;
    assert_each_once_in_order(&mut sink, 6, 20).await;
    for worker in &mut workers {
        let output = worker.terminate().await.output();
        assert!(!output.contains("WARN") && !output.contains("ERROR"), "{output}");
    }
}

#[tokio::test]
async fn connection_passes_with_its_slot_and_never_to_another_org_and_closes_when_work_ends() {
    let mut rig = Rig::start(json!({"budget": {"default": 1}})).await;
    rig.postgres
        .execute("create table applied (id serial, org text, group_key text, n int, pid int)")
        .await;
    let statement =
        "insert into applied (org, group_key, n, pid) values ($2, $3, $1::int, pg_backend_pid())";
    let sink = json!({"urlSecretRef": {"name": "keys", "key": "queue"}, "statement": statement});
    rig.budget.set(json!({"deliver": {"postgres": sink, "concurrency": 2}}));
    for org in ["a", "b", "c"] {
        rig.fill(org, 3, 100).await;
    }
    let repeats = "select weir.enqueue('a', 'a', 'g0', '100', 'once') from generate_series(1, 3)";
    rig.postgres.execute(repeats).await;
    let _worker = rig.budget.serve();
    rig.wait_until_empty().await;

    let is_exact = "select bool_and(ns = array(select generate_series(0, cardinality(ns) - 1))) and sum(cardinality(ns)) = 901 \
        from (select array_agg(n order by id) as ns from applied group by org, group_key) groups";
    assert_eq!(rig.postgres.value(is_exact).await, "t");
    let reuse = "select count(distinct pid) < 450 and count(distinct pid) = count(distinct (pid, org)) from applied";
    assert_eq!(rig.postgres.value(reuse).await, "t");
    rig.wait_until(
        "select count(*) from pg_stat_activity where pid in (select pid from applied)",
        "0",
    )
    .await;
}
