//! Guarantees 1, 5, 6 and 8 when Postgres fails over, or is restored.

use serde_json::json;
use weir::store::postgres::{Pool, Server};

use super::rig::Rig;
use crate::support::{Postgres, eventually};

/// A job's id, its lease and its position in the feed.
async fn run_one_job(postgres: &Postgres) -> [i64; 3] {
    let id = postgres.value("select weir.enqueue('a', 'acme', 'g', '0')").await;
    let lease = eventually("a lease", async || {
        postgres.column("select lease from weir.claim('a')").await.pop().ok_or("none".into())
    })
    .await;
    postgres.execute(&format!("select weir.complete({lease})")).await;
    let position = postgres.value("select max(position) from weir.feed_1").await;
    [id, lease, position].map(|number| number.parse().unwrap())
}

/// Uses up more numbers than a sequence logs ahead, and returns the last ones.
async fn run_many_jobs(postgres: &Postgres) -> [i64; 3] {
    let many = "select weir.enqueue('a', 'acme', 'g', '0'); select weir.complete(lease) from weir.claim('a');";
    postgres.execute(&many.repeat(80)).await;
    run_one_job(postgres).await
}

fn assert_grown(before: [i64; 3], after: [i64; 3]) {
    let has_grown = |(before, after): (&i64, i64)| *before < after && after < 1 << 53;
    assert!(before.iter().zip(after).all(has_grown), "{before:?}, and then {after:?}");
}

#[tokio::test]
async fn numbers_grow_across_the_promotion_of_a_standby_that_is_behind() {
    let rig = Rig::start(json!({"leaseDuration": "2s", "feed": {"consumers": ["c"]}})).await;
    run_one_job(&rig.postgres).await;
    let standby = rig.postgres.start_standby().await;
    standby.stop_following(&rig.postgres).await;
    let before = run_many_jobs(&rig.postgres).await;
    standby.promote().await;
    assert_grown(before, run_one_job(&standby).await);
}

#[tokio::test]
async fn numbers_grow_across_a_restore_into_the_same_server() {
    let rig = Rig::start(json!({"feed": {"consumers": ["c"]}})).await;
    run_one_job(&rig.postgres).await;
    let dump = rig.postgres.dump(&[]).await;
    let before = run_many_jobs(&rig.postgres).await;
    rig.postgres.execute(&format!("drop schema weir cascade; {dump}")).await;
    assert_grown(before, run_one_job(&rig.postgres).await);
}

#[tokio::test]
async fn slot_of_a_lease_that_a_failover_lost_is_not_given_out_while_it_may_be_in_use() {
    let mut rig = Rig::start(json!({"leaseDuration": "6s", "budget": {"default": 1}})).await;
    rig.fill("acme", 2, 1).await;
    let standby = rig.postgres.start_standby().await;
    standby.stop_following(&rig.postgres).await;
    rig.postgres.execute("select weir.claim('a')").await;
    let lost_until = rig.postgres.value("select max(expires_at) from weir.groups").await;
    standby.promote().await;

    rig.budget.secrets["queue"] = standby.url().into();
    let mut worker = rig.budget.serve();
    let claim = format!("select clock_timestamp() > '{lost_until}' from weir.claim('a')");
    let is_after =
        eventually("a lease", async || standby.column(&claim).await.pop().ok_or("none".into()));
    assert_eq!(is_after.await, "t");
    worker.wait_for_output("PostgresRecovering").await;
}

#[tokio::test]
async fn pool_that_has_reached_the_new_primary_never_goes_back_to_the_old_one() {
    let old = Postgres::start().await;
    let new = old.start_standby().await;
    let url = old.url_with(&new).into_bytes();
    let secrets = [("keys".to_owned(), [("url".to_owned(), url)].into())].into_iter().collect();
    let endpoint = json!({"urlSecretRef": {"name": "keys", "key": "url"}});
    let pool =
        Pool::new(Server::resolve(&serde_json::from_value(endpoint).unwrap(), &secrets).unwrap());
    let to_old = pool.take().await.unwrap();
    new.promote().await;
    let to_new = pool.take().await.unwrap();
    pool.keep(to_new);
    pool.keep(to_old);

    let mut next = pool.take().await.unwrap();
    let port = sqlx::query_scalar::<_, i32>("select inet_server_port()");
    assert_eq!(port.fetch_one(&mut next.connection).await.unwrap(), i32::from(new.port()));
}

#[tokio::test]
async fn job_stays_in_the_queue_until_the_sinks_synchronous_standby_has_it() {
    let scenario = async |interruption: &str| {
        let (mut rig, sink) =
            tokio::join!(Rig::start(json!({"retry": {"maxAttempts": 1}})), Postgres::start());
        sink.execute("create table applied (n int)").await;
        let standby = sink.start_standby().await;
        rig.budget.secrets["sink"] = sink.url_with(&standby).into();
        let deliver = json!({"urlSecretRef": {"name": "keys", "key": "sink"}, "statement": "insert into applied values ($1::int)"});
        rig.budget.set(json!({"deliver": {"postgres": deliver}}));
        rig.fill("earlier", 1, 1).await;
        rig.budget.once().await.success();
        standby.stop_following(&sink).await;
        sink.set("synchronous_standby_names", "*").await;

        rig.fill("acme", 1, 1).await;
        let _worker = rig.budget.serve();
        let first = sink.commit_that_waits("").await;
        sink.execute(&format!("select {interruption}({first})")).await;
        sink.commit_that_waits(&first).await;
        drop(sink);
        standby.promote().await;
        rig.wait_until_empty().await;
        assert_eq!(standby.value("select count(*) from applied").await, "2");
    };
    tokio::join!(scenario("pg_terminate_backend"), scenario("pg_cancel_backend"));
}
