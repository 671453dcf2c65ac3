//! Guarantee 1 for claimers that keep their own job tables.

use futures::future::join_all;
use serde_json::json;
use sqlx::AssertSqlSafe;

use super::rig::{Rig, execute};
use crate::support::repository;

const TASKS: &str = "create table tasks (id serial primary key, org text, state text default 'waiting', lease bigint);
    insert into tasks (org) select 'acme' from generate_series(1, 2000); insert into tasks (org) values ('small')";
const RUNNING: &str =
    "select org || ' ' || count(*) from tasks where state = 'running' group by org order by 1";

/// Six claimers run the example's claim, and none commits before all have done so. They do that three times.
async fn running_after_claims_at_once(example: &str) -> Vec<String> {
    let rig = Rig::start(json!({"queue": "warehouse", "leaseDuration": "1h"})).await;
    rig.postgres.execute(TASKS).await;
    let claim = std::fs::read_to_string(repository("examples/slots").join(example)).unwrap();
    let mut claimers = join_all([(); 6].map(|()| rig.postgres.connect())).await;
    for _ in 0..3 {
        // A busy machine must not end a transaction that waits for the others.
        let begin = format!("begin; {claim} set local idle_in_transaction_session_timeout = 0");
        join_all(claimers.iter_mut().map(|it| execute(it, &begin))).await;
        join_all(claimers.iter_mut().map(|it| execute(it, "commit"))).await;
    }
    rig.postgres.column(RUNNING).await
}

#[tokio::test]
async fn soft_claim_overruns_its_cap_and_the_same_with_a_slot_does_not() {
    assert_eq!(running_after_claims_at_once("soft-claim.sql").await, ["acme 6", "small 1"]);
    assert_eq!(running_after_claims_at_once("hard-claim.sql").await, ["acme 2", "small 1"]);
}

#[tokio::test]
async fn slots_and_deliveries_share_one_budget_and_a_key_has_one_holder() {
    let rig = Rig::start(json!({"leaseDuration": "1h"})).await;
    let acquire = async |key: &str| {
        let call = format!("select coalesce(weir.acquire('a', 'acme', '{key}')::text, 'null')");
        rig.postgres.value(&call).await
    };
    rig.postgres.execute("begin; select weir.acquire('a', 'acme', 'g0'); rollback").await;
    let slot = acquire("g0").await;
    assert_eq!((slot != "null", &*acquire("g0").await), (true, "null"));
    rig.fill("acme", 3, 1).await;
    assert_eq!(rig.postgres.column("select org from weir.claim('a', 9)").await, ["acme"]);
    assert_eq!(acquire("other").await, "null");
    assert_eq!(rig.postgres.column("select weir.full_orgs('a')").await, ["acme"]);
    let (_worker, metrics) = rig.budget.serve_with_metrics();
    metrics.wait_for("weir_budget_slots", 1).await;
    metrics.wait_for("weir_budget_running_groups", 2).await;

    rig.postgres.execute(&format!("select weir.renew({slot}); select weir.release({slot})")).await;
    let next = acquire("g0").await;
    assert!(next.parse::<i64>().unwrap() > slot.parse().unwrap());
    rig.postgres
        .execute(&format!("update weir.groups set expires_at = now() where lease = {next}"))
        .await;
    assert!(rig.refusal(&format!("select weir.renew({next})")).await.contains("expired"));
    crate::support::eventually("the slot to return", async || {
        crate::support::ensure(acquire("g0").await != "null", "none")
    })
    .await;
    assert_eq!(rig.postgres.value("select count(*) from weir.dead").await, "0");
}

#[tokio::test]
async fn claimers_that_take_orgs_in_any_order_neither_overrun_nor_deadlock() {
    let rig = Rig::start(json!({"leaseDuration": "1h"})).await;
    let claimer = async |seed: u64| {
        let (mut connection, mut random) =
            (rig.postgres.connect().await, fastrand::Rng::with_seed(seed));
        let mut taken = 0;
        for round in 0..40 {
            let [first, second] = [(); 2]
                .map(|()| format!("weir.acquire('a', 'o{}', '{seed}/{round}')", random.u8(..3)));
            let both = format!("select array_remove(array[{first}, {second}], null)");
            let leases: Vec<i64> =
                sqlx::query_scalar(AssertSqlSafe(both)).fetch_one(&mut connection).await.unwrap();
            let most = "select coalesce(max(held), 0) from (select count(lease) as held from weir.groups group by org) orgs";
            assert!(
                sqlx::query_scalar::<_, i64>(most).fetch_one(&mut connection).await.unwrap() <= 2
            );
            taken += leases.len();
            sqlx::query("select weir.release_all($1)")
                .bind(leases)
                .execute(&mut connection)
                .await
                .unwrap();
        }
        taken
    };
    assert!(join_all((0..6).map(claimer)).await.into_iter().sum::<usize>() > 40);
    assert_eq!(rig.postgres.value("select sum(used) from weir.orgs").await, "0");
}
