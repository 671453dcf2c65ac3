//! FlagRollout: one plan over many pods, and the time from a pod's change to the next step.

use std::time::{Duration, Instant};

use serde_json::{from_value, json};
use weir::operator::rollout::{
    Build, PodView, Reading, TargetView, Version, Workload,
    plan::{Facts, plan},
};

use crate::{
    support::{Fleet, two_flags, workload},
    table::{Figure::Time, Row, Table},
};

pub async fn run(table: &mut Table) {
    if !table.wants("rollout") {
        return;
    }
    for (flags, pods, target) in [(2, 5000, Some(50)), (16, 5000, Some(50)), (2, 50_000, None)] {
        let row = Row::new(
            format!("One plan, {flags} flags in a chain, {pods} pods"),
            Time(planning(flags, pods)),
        );
        table.add(match target {
            Some(millis) => row.needs_within(Time(Duration::from_millis(millis))),
            None => row,
        });
    }
    let row = Row::new(
        "From the last old pod's end to the next flag, slowest of 15",
        Time(stepping().await),
    );
    table.add(row.needs_within(Time(Duration::from_secs(1))));
}

/// Every pod has every flag on, so no search ends early.
fn planning(flags: usize, pods: usize) -> Duration {
    let build = Build { readings: vec![Reading::On; flags], version: Version::parse("2") };
    let pod = |number| PodView {
        name: format!("pod-{number}"),
        build: build.clone(),
        unready: None,
        ip: None,
        incarnation: String::new(),
    };
    let workload =
        Some(Workload { template: build.clone(), unsettled: None, unwritable: vec![None; flags] });
    let views = [TargetView { workload, pods: (0..pods).map(pod).collect() }];
    let spec = from_value(chain(flags)["spec"].take()).unwrap();
    let facts = Facts {
        spec: &spec,
        views: &views,
        previous: &[],
        floor: None,
        spec_is_settled: true,
        now: jiff::Timestamp::now(),
    };
    let time = |_| {
        let started = Instant::now();
        assert_eq!(plan(&facts).pending, None);
        started.elapsed()
    };
    (0..10).map(time).max().unwrap()
}

fn chain(flags: usize) -> serde_json::Value {
    let flag = |n: usize| {
        let requires = Vec::from_iter(n.checked_sub(1).map(|before| format!("f{before}")));
        json!({"name": format!("f{n}"), "env": format!("F{n}"), "enabled": true, "minVersion": "2", "requires": requires})
    };
    let mut rollout = two_flags("Manage", &[("Deployment", "app")], 0);
    rollout["spec"]["flags"] = (0..flags).map(flag).collect();
    rollout
}

async fn stepping() -> Duration {
    let fleet = Fleet::start().await;
    let _operator = fleet.operator();
    fleet.deploy(&workload("Deployment", "app", 2, &[])).await;
    fleet.apply(&chain(16).to_string()).await;
    fleet.wait_for_variables("app", &["OTHER", "F0"]).await;
    let mut slowest = Duration::ZERO;
    for on in 3..=17 {
        fleet.roll("app").await;
        let started = Instant::now();
        while fleet.variables("app").await.len() < on {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        slowest = slowest.max(started.elapsed());
    }
    slowest
}
