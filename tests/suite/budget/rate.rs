//! Guarantee 11: in no stretch of its rate's length does an org start more jobs than its rate gives.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;

use super::rig::{Rig, take_all};
use crate::support::PATIENCE;

/// Jobs that were started at some time between two instants.
struct Start {
    asked: Instant,
    answered: Instant,
    jobs: i64,
}

#[tokio::test]
async fn claimers_and_slots_together_keep_the_rate_in_every_window() {
    let per = Duration::from_millis(500);
    let rig =
        Rig::start(json!({"budget": {"default": 4, "rate": {"jobs": 10, "per": "500ms"}}})).await;
    rig.fill("acme", 5, 12).await;
    let claimer = async |call: &'static str| {
        let (mut connection, mut starts) = (rig.postgres.connect().await, Vec::new());
        let any_left = || sqlx::query_scalar::<_, bool>("select exists (table weir.jobs)");
        while any_left().fetch_one(&mut connection).await.unwrap() {
            let asked = Instant::now();
            let (leases, jobs): (Option<Vec<i64>>, Option<i64>) =
                sqlx::query_as(call).fetch_one(&mut connection).await.unwrap();
            starts.extend(jobs.map(|jobs| Start { asked, answered: Instant::now(), jobs }));
            sqlx::query("select weir.complete_all($1)")
                .bind(leases)
                .execute(&mut connection)
                .await
                .unwrap();
            let pause = if call.contains("acquire") { 150 } else { 5 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        starts
    };
    let calls = [
        "select array_agg(lease), sum(json_array_length(jobs)) from weir.claim('a', 3, 7)",
        "select array_agg(lease), sum(json_array_length(jobs)) from weir.claim('a')",
        "select array_agg(lease), sum(1) from weir.acquire('a', 'acme', 'k') lease where lease is not null",
    ];
    let starts = tokio::time::timeout(PATIENCE, join_all(calls.map(claimer))).await.unwrap();
    let starts: Vec<_> = starts.into_iter().flatten().collect();
    assert!(starts.iter().map(|it| it.jobs).sum::<i64>() >= 60);
    for first in &starts {
        let within =
            starts.iter().filter(|it| it.asked >= first.asked && it.answered < first.asked + per);
        assert!(within.map(|it| it.jobs).sum::<i64>() <= 10);
    }
}

#[tokio::test]
async fn rates_come_from_the_default_the_list_and_the_query_and_edits_apply_at_once() {
    let query = "select * from (values ('queried', null::int, 3, interval '1h'), ('queried', null, 100, '1h'), \
        ('listed', 5, 9, '1h')) given (org, cap, rate_jobs, rate_per)";
    let budget = |listed: u32| {
        let orgs = json!([{"name": "listed", "rate": {"jobs": listed, "per": "1h"}}]);
        json!({"budget": {"default": 1, "rate": {"jobs": 1, "per": "1h"}, "orgs": orgs, "query": query}})
    };
    let mut rig = Rig::start(budget(2)).await;
    let enqueue = "select weir.enqueue('a', org, org, to_jsonb(n)) \
        from unnest('{listed,other,queried}'::text[]) org, generate_series(1, 9) n order by n";
    rig.postgres.execute(enqueue).await;
    let first = ["listed:1", "listed:2", "other:1", "queried:1", "queried:2", "queried:3"];
    assert_eq!(take_all(&rig.postgres).await, first);
    assert_eq!(take_all(&rig.postgres).await, [""; 0]);
    assert_eq!(rig.postgres.value("select count(*) from weir.full_orgs('a')").await, "3");
    let why = rig.postgres.column("select weir.explain('a', 'other')").await;
    assert!(why[0].contains("all that its rate allows"), "{why:?}");

    rig.budget.set(budget(3));
    rig.budget.once().await.success();
    assert_eq!(take_all(&rig.postgres).await, ["listed:3"]);
    rig.budget.set(json!({"budget": {"default": 1}}));
    rig.budget.once().await.success();
    assert_eq!(take_all(&rig.postgres).await.len(), 27 - 7);

    rig.budget.set(json!({"budget": {"default": 1, "query": "select 'o', 1, 5 as rate_jobs"}}));
    assert!(rig.budget.once().await.failure().contains("rate_per"));
}
