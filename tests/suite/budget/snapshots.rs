//! Guarantee 12: claims stay cheap while a transaction keeps dead rows, and pass over no live one.

use serde_json::json;
use sqlx::{AssertSqlSafe, PgConnection};

use super::rig::{OK, Rig, execute, take_all};
use crate::support::{Postgres, ensure, eventually};

const SNAPSHOT: &str = "begin isolation level repeatable read";

/// Runs jobs of another org until the marks have passed all that has ended so far.
async fn move_marks(postgres: &Postgres) {
    let flood = "select count(weir.enqueue('a', 'other', 'g', '0')) from generate_series(1, 600)";
    let (before, now) = (
        postgres.value("select last_value from weir.job_ids").await,
        postgres.value("select now()").await,
    );
    postgres.execute(flood).await;
    postgres
        .execute("select weir.enqueue('a', 'other', 'g', '0'); select weir.purge('a', 'other')")
        .await;
    let moved = format!("select batch > {before} and moved_at > '{now}' from weir.marks");
    eventually("the marks to move", async || {
        postgres.execute("select nextval('weir.leases'); select weir.claim('a', 0)").await;
        ensure(postgres.value(&moved).await == "t", "they have not")
    })
    .await;
}

/// The table or index of which `sql` reads the most entries, dead or live, and how many.
async fn most_read(connection: &mut PgConnection, sql: &str) -> (String, i64) {
    let count = "select relname::text, pg_stat_get_xact_tuples_returned(oid) from pg_class \
         where relnamespace = 'weir'::regnamespace order by oid";
    execute(connection, "begin").await;
    let before: Vec<(String, i64)> =
        sqlx::query_as(count).fetch_all(&mut *connection).await.unwrap();
    execute(connection, sql).await;
    let after: Vec<(String, i64)> =
        sqlx::query_as(count).fetch_all(&mut *connection).await.unwrap();
    execute(connection, "commit").await;
    let read = after.into_iter().zip(before).map(|((name, now), (_, then))| (name, now - then));
    read.max_by_key(|(_, count)| *count).unwrap()
}

async fn number(connection: &mut PgConnection, sql: &str) -> i64 {
    sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(connection).await.unwrap()
}

#[tokio::test]
async fn work_under_an_open_snapshot_and_producer_reads_no_more_for_all_that_went_before() {
    let retry = json!({"backoff": "1ms", "maxAttempts": 100});
    let rig = Rig::start(json!({"retry": retry, "budget": {"default": 3}})).await;
    rig.fill("deep", 3, 2000).await;
    let mut open = rig.postgres.connect().await;
    execute(&mut open, &format!("{SNAPSHOT}; select weir.enqueue('a', 'deep', 'g0', '0')")).await;
    // Each claim reads the open producer's batch, in which others can leave a few hundred dead rows.
    rig.postgres.execute("select setval('weir.job_ids', last_value + 256) from weir.job_ids").await;

    // A group with a backlog, one that is emptied each time, a slot, a reminder that is cancelled, and a suspect.
    let round = "select weir.enqueue('a', 'shallow', 'g', '0');
        select weir.release(weir.acquire('a', 'deep', 'slot'));
        select weir.release_all(array_agg(lease)) from weir.claim('a', 4);
        select weir.cancel('a', weir.enqueue('a', 'deep', 'g1', '0'));
        select weir.full_orgs('a') from weir.claim('a', 4);
        select weir.renew_all(array(select lease from weir.leased_groups(1)));
        select weir.claim('a', 0, 1, true, array(select lease from weir.leased_groups(1)));
        select weir.demand('a');
        select weir.enqueue('a', 'shallow', 'reminder', '0', run_at => now() + '1h'), weir.claim('a', 0);
        select weir.cancel('a', currval('weir.job_ids'));
        select weir.enqueue('a', 'shallow', 'deadly', '0');
        set enable_bitmapscan = off; set enable_seqscan = off;
        select weir.charge(lease, 'died', true) from weir.claim('a', 4) where org = 'shallow';
        reset all;
        select weir.release_all(array(select lease from weir.leased_groups(1)));
        select weir.cancel('a', currval('weir.job_ids'));";
    let mut worker = rig.postgres.connect().await;
    for _ in 0..500 {
        execute(&mut worker, round).await;
    }
    assert_eq!(number(&mut worker, "select count(*) from weir.jobs").await, 4500);
    // Statistics from a moment with no leases make their indexes look empty.
    for before in ["select", "analyze", "vacuum analyze"] {
        rig.postgres.execute(before).await;
        // Planning may read up to a hundred pages of an index, until Postgres keeps the plan.
        for _ in 0..8 {
            execute(&mut worker, round).await;
        }
        move_marks(&rig.postgres).await;
        let (name, read) = most_read(&mut worker, round).await;
        assert!((20..250).contains(&read), "after {before}: {read} of {name}");
    }
}

#[tokio::test]
async fn job_that_commits_behind_the_marks_runs_before_those_enqueued_after_it() {
    // A claim that completes looks for the group's next job before it takes arrivals in.
    for (hidden, wanted) in [(0, 100), (0, 1), (50_000, 1)] {
        let rig = Rig::start(json!({"leaseDuration": "1h"})).await;
        let enqueue =
            |payload: &str| format!("select weir.enqueue('a', 'acme', 'g0', '\"{payload}\"')");
        let (mut late, mut worker) = (rig.postgres.connect().await, rig.postgres.connect().await);
        execute(&mut late, &format!("begin; {}", enqueue("late"))).await;
        rig.fill("acme", 1, 2).await;
        move_marks(&rig.postgres).await;
        execute(&mut worker, "select weir.complete(lease) from weir.claim('a')").await;
        // With so many other arrivals of the org, a claim is unlikely to take this group's in.
        let others = format!(
            "select count(weir.enqueue('a', 'acme', 'x' || n, '0', run_at => '2999-01-01')) from generate_series(1, {hidden}) n"
        );
        let lease = number(&mut worker, "select lease from weir.claim('a')").await;
        execute(&mut late, &format!("{others}; commit")).await;
        let mut after = rig.postgres.connect().await;
        execute(&mut after, &enqueue("after")).await;

        let next = format!(
            "update weir.groups set turn_began_at = now() + '1h' where lease = {lease};
            select jobs -> 0 ->> 'payload' from weir.claim('a', {wanted}, 1, true, '{{{lease}}}')"
        );
        assert_eq!(rig.postgres.column(&next).await, ["late"], "{hidden} {wanted}");
    }
}

#[tokio::test]
async fn job_that_commits_in_the_midst_of_a_running_delivery_is_not_lost() {
    let rig = Rig::start(json!({"leaseDuration": "1h"})).await;
    let enqueue = |payload: u8| format!("select weir.enqueue('a', 'acme', 'g', '{payload}')");
    let mut late = rig.postgres.connect().await;
    rig.postgres.execute(&enqueue(0)).await;
    execute(&mut late, &format!("begin; {}", enqueue(1))).await;
    rig.postgres.execute(&enqueue(2)).await;
    let lease = rig.postgres.value("select lease from weir.claim('a', 1, 10)").await;
    execute(&mut late, "commit").await;
    move_marks(&rig.postgres).await;
    rig.postgres.execute(&format!("select weir.complete({lease})")).await;
    assert_eq!(take_all(&rig.postgres).await, ["g:1"]);
}

#[tokio::test]
async fn org_and_lease_of_a_worker_that_commits_slowly_are_not_passed_over() {
    let rig = Rig::start(json!({"leaseDuration": "2s"})).await;
    rig.fill("slow", 2, 1).await;
    rig.postgres.execute("select weir.demand('a')").await;
    let mut slow = rig.postgres.connect().await;
    execute(&mut slow, "select weir.purge('a', 'other')").await;
    // The org is out of line until this commits.
    let leases = rig.postgres.value("select array_agg(lease) from weir.claim('a', 2)").await;
    // Or else the slow transaction might move the marks itself, and so have their row.
    rig.postgres.execute("update weir.marks set activity = weir.activity()").await;
    let work = format!(
        "begin; select weir.release_all('{leases}'); select weir.acquire('a', 'slow', 'key'); set local idle_in_transaction_session_timeout = 0"
    );
    execute(&mut slow, &work).await;
    move_marks(&rig.postgres).await;
    execute(&mut slow, "commit").await;
    assert_eq!(rig.postgres.value("select count(*) from weir.claim('a', 1)").await, "1");
    let slots = "select count(*) from weir.groups where job_ids = '{}' and not exists (select from weir.claim('a', 0))";
    rig.wait_until(slots, "0").await;
}

#[tokio::test]
async fn lease_that_is_given_while_its_term_is_raised_still_runs_out() {
    let mut rig = Rig::start(json!({"leaseDuration": "2s"})).await;
    rig.postgres.execute("select weir.release(weir.acquire('a', 'acme', 'key'))").await;
    rig.postgres.execute("update weir.marks set activity = weir.activity()").await;
    let mut slow = rig.postgres.connect().await;
    let work = "begin; select weir.acquire('a', 'acme', 'key'); set local idle_in_transaction_session_timeout = 0";
    execute(&mut slow, work).await;
    rig.budget.set(json!({"leaseDuration": "1h"}));
    rig.budget.once().await.success();
    move_marks(&rig.postgres).await;
    execute(&mut slow, "commit").await;
    rig.wait_until("select weir.acquire('a', 'acme', 'key') is not null", "t").await;
}

#[tokio::test]
async fn leader_finds_work_that_a_clock_set_back_has_left_behind_the_marks() {
    let mut rig = Rig::start(json!({})).await;
    rig.fill("acme", 1, 1).await;
    move_marks(&rig.postgres).await;
    rig.postgres.execute("update weir.orgs set ready_at = ready_at - interval '1h'").await;
    assert_eq!(take_all(&rig.postgres).await, [""; 0]);
    let handler = rig.handle(async |_| OK).await;
    let _worker = rig.budget.serve();
    handler.wait_until_done(1).await;
}

#[tokio::test]
async fn dump_that_is_taken_during_work_restores_whole() {
    let mut rig = Rig::start(json!({"leaseDuration": "2s", "retry": {"maxAttempts": 9}})).await;
    let mut open = rig.postgres.connect().await;
    execute(&mut open, "begin; select weir.enqueue('a', 'acme', 'g0', '-1')").await;
    rig.fill("acme", 5, 20).await;
    move_marks(&rig.postgres).await;
    rig.postgres.execute("select weir.complete(lease) from weir.claim('a', 1, 5)").await;
    rig.postgres.execute("select weir.claim('a')").await;
    execute(&mut open, "commit").await;
    rig.fill("new", 2, 2).await;

    execute(&mut open, SNAPSHOT).await;
    let snapshot: String =
        sqlx::query_scalar("select pg_export_snapshot()").fetch_one(&mut open).await.unwrap();
    let handler = rig.handle(async |_| OK).await;
    let worker = rig.budget.serve();
    rig.wait_until_empty().await;
    let (dump, restored) =
        (rig.postgres.dump(&["--snapshot", &snapshot]).await, Postgres::start().await);
    drop(worker);
    restored.execute(&dump).await;
    assert_eq!(handler.done(), 100);

    rig.budget.secrets["queue"] = restored.url().into();
    let _worker = rig.budget.serve();
    restored.wait_until("select count(*) from weir.jobs", "0").await;
    assert_eq!(handler.done(), 200);
}

#[tokio::test]
async fn group_that_has_long_had_no_job_is_forgotten_and_can_come_back() {
    let rig = Rig::start(json!({"budget": {"default": 3000}, "leaseDuration": "1h"})).await;
    rig.fill("acme", 2500, 1).await;
    let work = "select count(*) from weir.jobs where (select weir.complete_all(array_agg(lease)) from weir.claim('a', 1000)) is not null";
    rig.wait_until(work, "0").await;
    rig.fill("acme", 2, 1).await;
    rig.postgres.execute("select weir.claim('a'); update weir.groups set changed_at = changed_at - interval '1 minute'").await;
    rig.budget.once().await.success();
    assert_eq!(rig.postgres.column("select name from weir.groups order by 1").await, ["g0", "g1"]);
    rig.postgres.execute("select weir.enqueue('a', 'acme', 'g7', '7')").await;
    assert!(take_all(&rig.postgres).await.contains(&"g7:7".into()));
}
