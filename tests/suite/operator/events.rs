//! Events mark transitions and notices, once each.

use serde_json::json;
use weir::{
    api::{Notice, Problem, Reason, Safety},
    engine::Report,
};

use super::{RESOURCE, World, stand_in::working};
use crate::support::{ensure, eventually};

async fn expect_events(world: &World, expected: &[&str]) {
    eventually("the Events", async || {
        let columns = "--output=custom-columns=:.type,:.action,:.reason";
        let table = world.plane.run(&["get", "events", "--no-headers", columns]).await;
        let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "));
        ensure(rows.eq(expected.iter().copied()), &table)
    })
    .await;
}

#[tokio::test]
async fn each_transition_and_each_notice_makes_one_event() {
    let world = World::start().await;
    let mut operator = world.pods_operator().await;
    world.apply().await;
    world.ready("WorkerStarting").await;
    world.start_pod("one").await;
    world.report("one", &working()).await;
    world.ready("True").await;

    let evicts = Problem::new(Reason::RedisMayEvict, "Set maxmemory-policy.");
    let (problem, safety) = (Some(evicts.clone()), Safety::Unsafe(evicts));
    world.report("one", &Report { problem, safety, ..working() }).await;
    world.plane.wait_for(RESOURCE, "Stalled", "RedisMayEvict").await;
    let notice = Some(Notice::now("DriftRepaired", "A set was put right."));
    world.report("one", &Report { notice, ..working() }).await;
    assert_eq!(world.ready("True").await["status"]["lastNotice"]["reason"], "DriftRepaired");

    let mut expected = vec![
        "Normal Ready WorkerStarting",
        "Normal Safe StoresChecked",
        "Normal Ready Working",
        "Warning Safe RedisMayEvict",
        "Warning Stalled RedisMayEvict",
        "Warning Notice DriftRepaired",
        "Normal Safe StoresChecked",
        "Normal Ready Working",
    ];
    expect_events(&world, &expected).await;

    // A new operator finds the same notice, and does not announce it again.
    operator.terminate().await.success();
    let _operator = world.pods_operator().await;
    world.edit(json!({"interval": "5m"})).await;
    expected.extend(["Normal Safe NotChecked", "Normal Ready WorkerStarting"]);
    expect_events(&world, &expected).await;
}
