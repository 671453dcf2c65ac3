//! Guarantees 2 and 4: nobody waits for somebody else's backlog, lock or transaction.

use serde_json::json;

use super::rig::{Rig, execute};

/// The orgs of a claim of `groups`, which must read few rows.
async fn cheap_claim(rig: &Rig, groups: i32) -> Vec<String> {
    let mut connection = rig.postgres.connect().await;
    execute(&mut connection, "begin").await;
    let claim = sqlx::query_scalar("select org from weir.claim('a', $1) order by 1").bind(groups);
    let orgs = claim.fetch_all(&mut connection).await.unwrap();
    let read = "select sum(seq_tup_read + coalesce(idx_tup_fetch, 0))::bigint from pg_stat_xact_user_tables";
    let read: i64 = sqlx::query_scalar(read).fetch_one(&mut connection).await.unwrap();
    assert!(read < 5000, "the claim read {read} rows");
    execute(&mut connection, "commit").await;
    orgs
}

#[tokio::test]
async fn million_jobs_of_a_full_org_delay_no_other_nor_do_those_of_one_with_a_free_slot() {
    let rig = Rig::start(json!({"leaseDuration": "1h"})).await;
    rig.fill("big", 100_000, 10).await;
    assert_eq!(cheap_claim(&rig, 8).await, ["big", "big"]);
    rig.fill("first", 1, 1).await;
    assert_eq!(cheap_claim(&rig, 1).await, ["first"]);

    rig.postgres.execute("select weir.complete(min(lease)) from weir.groups").await;
    rig.fill("second", 1, 1).await;
    assert_eq!(cheap_claim(&rig, 2).await, ["big", "second"]);
}

#[tokio::test]
async fn burst_into_tables_that_the_planner_takes_for_empty_is_claimed_cheaply() {
    let burst = "select weir.enqueue_all('a', array_agg((n % 2000)::text), array_agg((n / 2000 % 10)::text), \
         array_agg(to_jsonb(n)), array_agg(n::text)) from generate_series(0, 99999) n";
    for fields in [json!({}), json!({"feed": {"consumers": ["c"]}})] {
        let rig = Rig::start(fields).await;
        let admit_all = "select count(weir.demand('a')) from generate_series(1, 30)";
        let fill = format!("{burst}; {admit_all}; select weir.claim('a', 200, 5)");
        let mut connection = rig.postgres.connect().await;
        execute(&mut connection, &format!("begin; {fill}; rollback")).await;
        execute(&mut connection, "vacuum (truncate false)").await;
        execute(&mut connection, &format!("{burst}; {admit_all}")).await;
        rig.fill("new", 3, 1).await;

        // A new connection has no counts left over from earlier statements.
        let mut connection = rig.postgres.connect().await;
        let work = "begin; select weir.fail(lease, 'x') from weir.claim('a', 2, 2); \
             select weir.complete_all(array_agg(lease)) from weir.claim('a', 5, 2)";
        execute(&mut connection, work).await;
        let read = "select sum(pg_stat_get_xact_tuples_returned(oid))::bigint from pg_class \
             where relnamespace = 'weir'::regnamespace and relname <> 'arrivals_by_batch'";
        let read: i64 = sqlx::query_scalar(read).fetch_one(&mut connection).await.unwrap();
        assert!((14..2000).contains(&read), "two claims read {read} rows");
    }
}

#[tokio::test]
async fn orgs_take_turns_and_so_do_an_orgs_groups() {
    let rig = Rig::start(json!({})).await;
    for org in ["x", "y", "z"] {
        rig.fill(org, 2, 10).await;
    }
    let mut turns = Vec::new();
    for _ in 0..12 {
        turns.push(
            rig.postgres
                .value("select org || group_key, weir.complete(lease) from weir.claim('a')")
                .await,
        );
    }
    assert_eq!(turns[..6], turns[6..]);
    turns[..6].sort();
    assert_eq!(turns[..6], ["xg0", "xg1", "yg0", "yg1", "zg0", "zg1"]);
}

#[tokio::test]
async fn large_claim_takes_four_groups_an_org_leaves_the_rest_unlocked_and_is_still_filled() {
    let rig = Rig::start(json!({"budget": {"default": 100}, "leaseDuration": "1h"})).await;
    for org in 0..20 {
        rig.fill(&format!("org{org}"), 10, 1).await;
    }
    rig.postgres.execute("select weir.demand('a')").await;
    let spread = "select concat_ws(' ', count(*), count(distinct org)) from weir.claim('a', 64)";
    let mut first = rig.postgres.connect().await;
    execute(&mut first, "begin").await;
    let taken: String = sqlx::query_scalar(spread).fetch_one(&mut first).await.unwrap();
    assert_eq!((&*taken, &*rig.postgres.value(spread).await), ("64 16", "40 4"));
    execute(&mut first, "commit").await;
    assert_eq!(rig.postgres.value("select count(*) from weir.claim('a', 95)").await, "95");
}

#[tokio::test]
async fn frozen_claimer_holds_only_its_own_org_and_not_for_long() {
    let rig = Rig::start(json!({})).await;
    rig.fill("held", 1, 1).await;
    rig.postgres.execute("select weir.demand('a')").await;
    let mut frozen = rig.postgres.connect().await;
    execute(&mut frozen, "begin; select weir.claim('a')").await;
    rig.fill("free", 1, 1).await;
    assert_eq!(rig.postgres.column("select org from weir.claim('a', 1)").await, ["free"]);
    rig.wait_until("select coalesce(min(org), '') from weir.claim('a')", "held").await;
}

#[tokio::test]
async fn open_producers_block_no_claim_and_cannot_deadlock_over_idempotency_keys() {
    let rig = Rig::start(json!({})).await;
    let (mut first, mut second) = (rig.postgres.connect().await, rig.postgres.connect().await);
    let enqueue =
        |key: &str| format!("select weir.enqueue('a', 'acme', 'g0', '\"{key}\"', '{key}')");
    for (connection, key) in [(&mut first, "k1"), (&mut second, "k2")] {
        execute(connection, &format!("begin; set local lock_timeout = '1s'; {}", enqueue(key)))
            .await;
    }
    execute(&mut first, &enqueue("k2")).await;
    execute(&mut second, &enqueue("k1")).await;

    rig.fill("acme", 1, 1).await;
    let next = "select jobs::jsonb -> 0 -> 'payload', weir.complete(lease) from weir.claim('a')";
    assert_eq!(rig.postgres.column(next).await, ["0"]);
    execute(&mut first, "commit").await;
    execute(&mut second, &format!("{}; commit", enqueue("k3"))).await;
    for key in [r#""k1""#, r#""k2""#, r#""k3""#] {
        assert_eq!(rig.postgres.column(next).await, [key]);
    }
    rig.postgres.execute(&enqueue("k1")).await;
    assert_eq!(rig.postgres.column(next).await, [""; 0]);
}

#[tokio::test]
async fn flood_of_single_enqueues_hides_no_other_group_and_repeats_hide_no_job() {
    let mut rig = Rig::start(json!({})).await;
    rig.postgres.execute("select count(weir.enqueue('a', 'acme', 'big', '0', 'same')) from generate_series(1, 2000)").await;
    rig.postgres
        .execute(
            "select weir.enqueue('a', 'acme', 'small', '1'), weir.enqueue('a', 'acme', 'big', '2')",
        )
        .await;
    assert_eq!(rig.postgres.value("select weir.demand('a')").await, "2");

    let handler = rig.handle(async |_| super::rig::OK).await;
    rig.budget.once().await.success();
    assert_eq!(handler.done(), 3);
}
