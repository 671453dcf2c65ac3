//! Guarantee 8: every consumer gets every applied job, and storage goes only behind them all.

use std::collections::HashMap;

use serde_json::json;

use super::rig::{Rig, execute};

const SEGMENT_BYTES: &str =
    "select sum(pg_relation_size(('weir.feed_' || id)::regclass)) from weir.segments";

/// Reads and acknowledges all that there is. Asserts that each group counts up, and returns the total.
async fn catch_up(rig: &Rig, consumer: &str) -> i32 {
    let (mut connection, mut next) = (rig.postgres.connect().await, HashMap::<String, i32>::new());
    loop {
        let read = "select position, group_key, payload::int from weir.read_feed('a', $1, 50000)";
        let read = sqlx::query_as::<_, (i64, String, i32)>(read).bind(consumer);
        let records = read.fetch_all(&mut connection).await.unwrap();
        let Some((last, ..)) = records.last() else { return next.values().sum() };
        execute(&mut connection, &format!("select weir.ack_feed('a', '{consumer}', {last})")).await;
        for (_, group, payload) in records {
            let next = next.entry(group).or_default();
            assert_eq!(payload, std::mem::replace(next, payload + 1));
        }
    }
}

#[tokio::test]
async fn consumer_that_stops_for_a_million_jobs_reads_them_all_and_only_then_is_storage_freed() {
    let feed = json!({"consumers": ["quick", "slow"], "maxLag": "1s"});
    let rig =
        Rig::start(json!({"feed": feed, "budget": {"default": 10}, "leaseDuration": "1m"})).await;
    let mut worker = rig.budget.serve();
    rig.fill("acme", 100, 10_000).await;
    let mut connection = rig.postgres.connect().await;
    let round =
        "select cardinality(weir.complete_all(array_agg(lease))) from weir.claim('a', 10, 1000)";
    worker.wait_for_output("is open").await;
    let (memory, mut done) = (worker.peak_rss(), 0);
    while done < 1000 {
        done += sqlx::query_scalar::<_, i32>(round).fetch_one(&mut connection).await.unwrap();
    }
    worker.wait_for_output("FeedLagging").await;
    assert!(worker.peak_rss() < memory + (16 << 20));
    rig.wait_until("select count(*) > 1 from weir.segments", "t").await;

    assert_eq!(catch_up(&rig, "quick").await, 1_000_000);
    rig.postgres.execute("select weir.trim_feed('a')").await;
    assert_eq!(catch_up(&rig, "slow").await, 1_000_000);
    rig.wait_until(&format!("select ({SEGMENT_BYTES}) < 1 << 20"), "t").await;
}

#[tokio::test]
async fn record_that_commits_after_a_later_one_is_not_skipped() {
    let rig = Rig::start(json!({"feed": {"consumers": ["c"]}})).await;
    rig.fill("x", 1, 1).await;
    rig.fill("y", 1, 1).await;
    let leases = rig.postgres.column("select lease from weir.claim('a', 2)").await;
    let mut slow = rig.postgres.connect().await;
    let complete = format!(
        "begin; select weir.complete({}); set local idle_in_transaction_session_timeout = 0",
        leases[0]
    );
    execute(&mut slow, &complete).await;
    rig.postgres.execute(&format!("select weir.complete({})", leases[1])).await;

    let commit = async {
        rig.wait_until("select count(*) from pg_locks where not granted", "1").await;
        execute(&mut slow, "commit").await;
    };
    let (read, ()) =
        tokio::join!(rig.postgres.value("select count(*) from weir.read_feed('a', 'c')"), commit);
    assert_eq!(read, "2");
    assert!(
        rig.refusal("select weir.ack_feed('a', 'c', 1::bigint << 53)")
            .await
            .contains("past what weir.read_feed has given")
    );
}
