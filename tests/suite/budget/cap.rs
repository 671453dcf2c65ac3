//! Guarantee 1: the budget is hard.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use futures::future::join_all;
use serde_json::json;

use super::rig::{OK, Rig, execute, hang};
use crate::support::{ControlPlane, consistently, ensure};

/// Sixteen claimers take and free a slot until it has been won `wins` times, or by two at once.
/// Returns the most that held it at once.
async fn race(rig: &Rig, claim: &'static str, free: &'static str, wins: usize) -> usize {
    let [holding, peak, won] = [(); 3].map(|()| AtomicUsize::new(0));
    let claimer = async |_| {
        let mut connection = rig.postgres.connect().await;
        while won.load(SeqCst) < wins && peak.load(SeqCst) < 2 {
            let claimed = sqlx::query_scalar::<_, i64>(claim).fetch_optional(&mut connection).await;
            if let Some(lease) = claimed.unwrap() {
                peak.fetch_max(holding.fetch_add(1, SeqCst) + 1, SeqCst);
                sqlx::raw_sql("").execute(&mut connection).await.unwrap();
                holding.fetch_sub(1, SeqCst);
                won.fetch_add(1, SeqCst);
                sqlx::query(free).bind(lease).execute(&mut connection).await.unwrap();
            }
        }
    };
    join_all((0..16).map(claimer)).await;
    peak.into_inner()
}

#[tokio::test]
async fn sixteen_claimers_race_for_the_last_slot_ten_thousand_times_and_never_overshoot() {
    let rig = Rig::start(json!({"budget": {"default": 4}, "leaseDuration": "1h"})).await;
    rig.fill("acme", 40, 300).await;
    assert_eq!(rig.postgres.value("select count(*) from weir.claim('a', 3)").await, "3");
    let _upkeep = rig.budget.serve();
    assert_eq!(
        race(&rig, "select lease from weir.claim('a', 2)", "select weir.complete($1)", 10_000)
            .await,
        1
    );

    rig.postgres.execute("create table soft (id bigserial)").await;
    let count_then_insert =
        "insert into soft select where (select count(*) from soft) < 1 returning id";
    assert!(race(&rig, count_then_insert, "delete from soft where id = $1", 10_000).await > 1);
}

#[tokio::test]
async fn three_workers_fill_each_orgs_budget_and_never_exceed_it() {
    let mut rig = Rig::start(json!({})).await;
    rig.postgres
        .execute("create table sinks as values ('listed', 9), ('queried', 3), ('queried', 7)")
        .await;
    let orgs = json!([{"name": "listed", "limit": 5}]);
    rig.budget.set(json!({"budget": {"default": 4, "orgs": orgs, "query": "table sinks; "}}));
    for org in ["listed", "queried", "other"] {
        rig.fill(org, 20, 5).await;
    }
    let handler =
        rig.handle(async |_| (tokio::time::sleep(Duration::from_millis(30)).await, OK).1).await;
    let _workers = [(); 3].map(|()| rig.budget.serve());
    handler.wait_until_done(300).await;
    let peaks = handler.seen.lock().peaks.clone();
    assert_eq!([peaks["listed"], peaks["queried"], peaks["other"]], [5, 3, 4]);
}

#[tokio::test]
async fn failing_query_keeps_its_last_limits_and_before_any_lets_only_listed_orgs_run() {
    let mut rig = Rig::start(json!({})).await;
    let orgs = json!([{"name": "listed", "limit": 1}]);
    rig.budget.set(json!({"budget": {"default": 4, "orgs": orgs, "query": "table sinks"}}));
    rig.fill("queried", 9, 1).await;
    rig.fill("listed", 9, 1).await;
    let handler = rig.handle(hang).await;
    let mut worker = rig.budget.serve();
    worker.wait_for_output("BudgetQueryFailed").await;
    handler.wait_until_open("listed", 1).await;
    assert_eq!(handler.open("queried"), 0);

    rig.postgres.execute("create table sinks as values ('queried', 2)").await;
    handler.wait_until_open("queried", 2).await;
    rig.postgres.execute("drop table sinks").await;
    let mut second = rig.budget.serve();
    second.wait_for_output("BudgetQueryFailed").await;
    assert_eq!(rig.postgres.value("select weir.demand('a')").await, "3");
}

#[tokio::test]
async fn lowered_limit_drains_zero_pauses_and_an_edit_stops_no_delivery() {
    let (plane, mut rig) =
        tokio::join!(ControlPlane::with_crds(), Rig::start(json!({"budget": {"default": 4}})));
    static GATE: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(0);
    let handler = rig.handle(async |_| (GATE.acquire().await.unwrap().forget(), OK).1).await;
    rig.fill("acme", 20, 1).await;
    let _operator = plane.weir(&["operator", "--workers", "in-process"]).spawn();
    plane.apply(&rig.budget.text()).await;
    handler.wait_until_open("acme", 4).await;

    for (limit, finish, open, begun) in [(2, 1, 3, 4), (2, 2, 2, 5), (0, 2, 0, 5), (3, 0, 3, 8)] {
        let orgs = json!([{"name": "acme", "limit": limit}]);
        plane.patch("sinkbudget/a", json!({"spec": {"budget": {"orgs": orgs}}})).await;
        plane.wait_for("sinkbudget/a", "Ready", "True").await;
        let done = handler.done();
        GATE.add_permits(finish);
        handler.wait_until_done(done + finish).await;
        handler.wait_until_open("acme", open).await;
        consistently(Duration::from_millis(500), "no further delivery", async || {
            let seen = handler.seen.lock().begun.len();
            ensure(seen == begun, seen)
        })
        .await;
    }
}

#[tokio::test]
async fn lease_whose_claim_commits_while_a_completion_waits_is_not_settled_without_its_org() {
    let rig = Rig::start(json!({})).await;
    let claim = async |connection: &mut sqlx::PgConnection| -> Vec<i64> {
        let claim = sqlx::query_scalar("select lease from weir.claim('a', 2)");
        claim.fetch_all(connection).await.unwrap()
    };
    let patient = "set local idle_in_transaction_session_timeout = 0";
    let (mut claimer, mut blocker) = (rig.postgres.connect().await, rig.postgres.connect().await);
    rig.fill("first", 2, 1).await;
    let early = claim(&mut claimer).await;
    rig.fill("second", 1, 1).await;
    execute(&mut claimer, "begin").await;
    let late = claim(&mut claimer).await[0];
    execute(&mut claimer, patient).await;
    execute(&mut blocker, &format!("begin; select weir.complete({}); {patient}", early[0])).await;

    let complete = format!("select weir.complete_all(array[{}, {late}])", early[1]);
    let (completed, ()) = tokio::join!(rig.postgres.value(&complete), async {
        rig.wait_until("select count(*) from pg_locks where not granted", "1").await;
        execute(&mut claimer, "commit").await;
        execute(&mut blocker, "commit").await;
    });

    assert_eq!(completed, format!("{{{}}}", early[1]));
    rig.postgres.execute(&format!("select weir.complete({late})")).await;
    assert_eq!(rig.postgres.value("select sum(used) from weir.orgs").await, "0");
}
