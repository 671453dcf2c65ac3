//! CohortSync through `weir run --once`, from the start of the process to its exit.

mod baseline;
mod data;
mod sources;
mod thousands;

use std::{path::PathBuf, time::Duration};

use data::Version;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    measure::{self, Bystander, Cost, timed},
    scaled,
    support::{Keyspace, Redis, RedisCluster, ensure, eventually},
    table::{
        Figure::{Bytes, Time},
        Row, Table,
    },
};

const NAME: &str = "bench";
const COHORT: &str = "c";

pub async fn run(table: &mut Table) {
    if table.wants("cohort/large") {
        large(table, Version(0..scaled(10_000_000))).await;
    }
    if table.wants("cohort/huge") {
        huge(table).await;
    }
    if table.wants("cohort/small") {
        small(table).await;
    }
    if table.wants("cohort/table") {
        thousands::run(table, scaled(20_000)).await;
    }
    if table.wants("cohort/variants") {
        variants(table, Version(0..scaled(2_000_000))).await;
        history(table, Version(0..scaled(2_000_000))).await;
        cluster(table, Version(0..scaled(2_000_000))).await;
    }
    if table.wants("cohort/sources") {
        sources::run(table, Version(0..scaled(2_000_000))).await;
    }
}

/// A manifest, its export and its state folder.
struct Setup {
    folder: TempDir,
    spec: Value,
    /// The data of the Secret `keys`.
    secrets: Value,
}

impl Setup {
    fn new(redis: &Redis) -> Self {
        let cohorts = [json!({"id": COHORT, "file": {"path": "export", "format": "Lines"}})];
        let spec = json!({"redis": {"url": redis.url()}, "cohorts": cohorts});
        Self { folder: TempDir::new().unwrap(), spec, secrets: json!({}) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn offer(&self, version: &Version) {
        version.write_lines(&self.path("export"));
    }

    fn forget_snapshots(&self) {
        std::fs::remove_dir_all(self.path("state")).unwrap();
    }

    async fn weir(&self) -> Cost {
        self.command(&["run", "--once", "--state-dir", &self.path("state").display().to_string()])
            .await
    }

    async fn command(&self, args: &[&str]) -> Cost {
        let manifest = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "CohortSync", "metadata": {"name": NAME}, "spec": self.spec});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": self.secrets});
        std::fs::write(self.path("manifest.yaml"), format!("{manifest}\n---\n{secret}")).unwrap();
        measure::weir([args, &["-f", &self.path("manifest.yaml").display().to_string()]].concat())
            .await
    }

    /// Returns the cost, and a bystander's p99.
    async fn weir_to(&self, redis: &Redis, version: &Version) -> (Cost, Duration) {
        self.offer(version);
        settle(redis).await;
        let bystander = Bystander::start(redis.port());
        let measured = (self.weir().await, bystander.p99());
        version.check(redis, NAME, COHORT).await;
        measured
    }

    async fn baseline_to(&self, redis: &Redis, version: &Version) -> Duration {
        self.offer(version);
        settle(redis).await;
        let bystander = Bystander::start(redis.port());
        let time = timed(baseline::refresh(redis, NAME, COHORT, &self.path("export"))).await;
        bystander.p99();
        version.check(redis, NAME, COHORT).await;
        time
    }
}

/// Waits until Redis has freed what the last step unlinked.
async fn settle(redis: &Redis) {
    eventually("Redis to finish freeing", async || {
        ensure(
            redis.query::<String>(&["INFO", "memory"]).await.contains("lazyfree_pending_objects:0"),
            "busy",
        )
    })
    .await;
}

/// The baseline's first load and its refresh at `percent` churn, on a Redis of its own.
async fn baseline_times(first: &Version, percent: u64) -> (Redis, Duration, Duration) {
    let redis = Redis::start().await;
    let setup = Setup::new(&redis);
    let load = setup.baseline_to(&redis, first).await;
    let refresh = setup.baseline_to(&redis, &first.churned(percent)).await;
    (redis, load, refresh)
}

async fn large(table: &mut Table, first: Version) {
    let size = first.len();
    let (redis, baseline_load, baseline_refresh) = baseline_times(&first, 1).await;
    let set = format!("{NAME}:cohort:{COHORT}");
    redis.query::<()>(&["COPY", &set, "copy"]).await;
    let bystander = Bystander::start(redis.port());
    redis.query::<()>(&["SDIFFSTORE", "difference", &set, "copy"]).await;
    let sdiffstore = bystander.p99();
    drop(redis);

    let redis = Redis::start().await;
    let setup = Setup::new(&redis);
    let (second, third) = (first.churned(1), first.churned(2));
    let load = setup.weir_to(&redis, &first).await;
    let warm = setup.weir_to(&redis, &second).await;
    setup.forget_snapshots();
    let cold = setup.weir_to(&redis, &third).await;
    let bare_scan = timed(baseline::bare_scan(&redis, &set)).await;
    table.add(
        Row::new(format!("{size} members, 1% churn, cold"), Time(cold.0.time))
            .beside("one bare SSCAN pass", Time(bare_scan))
            .needs_within(Time(bare_scan.mul_f64(1.2))),
    );
    // The snapshot's deltas grow, until its base is written again.
    let mut warm_times = Vec::new();
    for percent in 3..13 {
        warm_times.push(setup.weir_to(&redis, &first.churned(percent)).await.0.time);
    }
    eprintln!("ten warm refreshes: {warm_times:?}");
    let mean = Row::new(
        "The mean of ten more warm refreshes",
        Time(warm_times.iter().sum::<Duration>() / 10),
    );
    table.add(mean.beside("baseline", Time(baseline_refresh)).needs_ratio(20.0));
    let cases = [
        ("first load", &load, baseline_load, 1.3),
        ("1% churn, warm", &warm, baseline_refresh, 20.0),
        ("1% churn, cold", &cold, baseline_refresh, 3.0),
    ];
    for (case, (cost, _), baseline, target) in cases {
        table.add(
            Row::new(format!("{size} members, {case}"), Time(cost.time))
                .beside("baseline", Time(baseline))
                .needs_ratio(target),
        );
    }
    table.add(Row::new(format!("{size} members, unchanged"), Time(setup.weir().await.time)));
    for (case, (_, p99), ..) in cases {
        let row = Row::new(format!("Bystander's p99, {case}"), Time(*p99))
            .beside("SDIFFSTORE", Time(sdiffstore));
        table.add(row.needs_within(Time(Duration::from_millis(10))));
    }
}

/// The first load and a warm and a cold refresh.
async fn three_ways(first: Version) -> [Cost; 3] {
    let redis = Redis::start().await;
    let setup = Setup::new(&redis);
    let load = setup.weir_to(&redis, &first).await.0;
    let warm = setup.weir_to(&redis, &first.churned(1)).await.0;
    setup.forget_snapshots();
    [load, warm, setup.weir_to(&redis, &first.churned(2)).await.0]
}

async fn huge(table: &mut Table) {
    let size = scaled(40_000_000);
    let (quarter, whole) =
        (three_ways(Version(0..size / 4)).await, three_ways(Version(0..size)).await);
    for (case, (quarter, whole)) in
        ["first load", "warm", "cold"].iter().zip(quarter.iter().zip(&whole))
    {
        let row = Row::new(format!("{size} members, {case}"), Time(whole.time))
            .beside("a quarter of the size", Time(quarter.time));
        table.add(row.needs_within(Time(quarter.time * 5)));
        table.add(
            Row::new(format!("Peak RSS, {case}"), Bytes(whole.peak_rss))
                .needs_within(Bytes(256 << 20)),
        );
    }
}

async fn small(table: &mut Table) {
    let first = Version(0..1000);
    let (_, baseline_load, baseline_refresh) = baseline_times(&first, 1).await;
    let [load, warm, _] = three_ways(first).await;
    table.add(
        Row::new("1000 members, first load", Time(load.time))
            .beside("baseline", Time(baseline_load)),
    );
    table.add(
        Row::new("1000 members, 1% churn", Time(warm.time))
            .beside("baseline", Time(baseline_refresh)),
    );

    let (ours, theirs) = (Redis::start().await, Redis::start().await);
    let mut setup = Setup::new(&ours);
    let ids: Vec<_> = (0..500).map(|number| format!("c{number}")).collect();
    setup.spec["cohorts"] =
        ids.iter().map(|id| json!({"id": id, "file": {"path": id, "format": "Lines"}})).collect();
    for (case, percent) in [("first load", 0), ("1% churn", 1)] {
        let version = |number: u64| Version(number * 500..number * 500 + 2000).churned(percent);
        ids.iter().zip(0..).for_each(|(id, number)| version(number).write_lines(&setup.path(id)));
        let refreshes =
            futures::StreamExt::for_each_concurrent(futures::stream::iter(&ids), 8, async |id| {
                baseline::refresh(&theirs, NAME, id, &setup.path(id)).await;
            });
        let (baseline, cost) = (timed(refreshes).await, setup.weir().await);
        version(499).check(&ours, NAME, &ids[499]).await;
        table.add(
            Row::new(format!("500 cohorts of 2000, {case}"), Time(cost.time))
                .beside("baseline", Time(baseline)),
        );
    }
}

async fn variants(table: &mut Table, first: Version) {
    let size = first.len();
    for (case, publish, percent) in
        [("30% churn", "Incremental", 30), ("Atomic, 1% churn", "Atomic", 1)]
    {
        let (_, _, baseline) = baseline_times(&first, percent).await;
        let redis = Redis::start().await;
        let mut setup = Setup::new(&redis);
        setup.spec["publish"] = json!(publish);
        setup.weir_to(&redis, &first).await;
        let (cost, _) = setup.weir_to(&redis, &first.churned(percent)).await;
        table.add(
            Row::new(format!("{size} members, {case}"), Time(cost.time))
                .beside("baseline", Time(baseline)),
        );
    }
}

async fn history(table: &mut Table, first: Version) {
    let (size, without) = (first.len(), three_ways(first.clone()).await);
    let redis = Redis::start().await;
    let mut setup = Setup::new(&redis);
    setup.spec["history"] = json!({});
    for ((case, percent), without) in [("first load", 0), ("warm", 1)].into_iter().zip(without) {
        let time = setup.weir_to(&redis, &first.churned(percent)).await.0.time;
        let row = Row::new(format!("{size} members with a history, {case}"), Time(time));
        table.add(row.beside("Weir with none", Time(without.time)));
    }
    let rollback = setup.command(&["rollback", "--cohort", COHORT]).await;
    first.check(&redis, NAME, COHORT).await;
    table.add(Row::new(format!("{size} members, weir rollback -f of 1%"), Time(rollback.time)));
    table.add(Row::new(
        format!("{size} members, weir diff -f"),
        Time(setup.command(&["diff"]).await.time),
    ));
}

async fn cluster(table: &mut Table, first: Version) {
    let (size, alone) = (first.len(), three_ways(first.clone()).await);
    let cluster = RedisCluster::start().await;
    let mut setup = Setup::new(cluster.master(0));
    setup.spec["redis"]["mode"] = json!("Cluster");
    for ((case, churn), alone) in [("first load", 0), ("warm", 1), ("cold", 2)].iter().zip(alone) {
        if *case == "cold" {
            setup.forget_snapshots();
        }
        setup.offer(&first.churned(*churn));
        let time = setup.weir().await.time;
        let set = format!("{NAME}:cohort:{COHORT}");
        assert_eq!(cluster.master_of(&set).query::<u64>(&["SCARD", &set]).await, size);
        let row = Row::new(format!("{size} members on a Cluster of three, {case}"), Time(time))
            .beside("Weir on one server", Time(alone.time));
        table.add(if *churn == 0 { row.needs_ratio(0.7) } else { row });
    }
}
