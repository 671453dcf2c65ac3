//! Each kind as a worker pod on a real node: its start, its idle memory and its speed.

use std::time::Duration;

use kube::Api;
use serde_json::{Value, json};

use crate::{
    flush::data::{Shape, postgres_table},
    handoff::{Way, drain},
    measure::{memory_of, timed},
    operator::{cohort_sync, create_all, is_ready, resource, until},
    scaled,
    support::{Gateway, Handler, Node, Postgres, Relay, lines, members},
    table::{
        Figure::{self, Bytes, Time},
        Row, Table,
    },
};

pub async fn run(table: &mut Table) {
    if std::env::var_os("WEIR_CLUSTER_DIR").is_none() || !table.wants("pods") {
        return;
    }
    let node = Node::shared("bench").await;
    let (redis, exports, postgres) =
        tokio::join!(node.redis().start(), node.exports(), Postgres::start_durable());
    let handler = Handler::start(async |_| (200, "")).await;
    let handler_port = handler.url().rsplit(':').next().unwrap().parse().unwrap();
    let relay = |port| Relay::start(node.address(), port);
    let (to_postgres, to_handler) = tokio::join!(relay(postgres.port()), relay(handler_port));
    let url =
        format!("postgres://postgres:{}@{}/postgres", postgres.password(), to_postgres.address);
    node.apply_secret("keys", &[("postgres", &url), ("gateway", Gateway::PASSWORD)]).await;
    let [database, password] =
        ["postgres", "gateway"].map(|key| json!({"name": "keys", "key": key}));
    let (address, count) = (json!({"url": redis.url()}), scaled(1_000_000));

    exports.put("/c", lines(&members(0..1)));
    start(table, &node, cohort_sync("a", &redis.url(), &exports.url("/c"))).await;
    exports.put("/c", lines(&members(0..count as usize)));
    let sync = crate::support::Weir::new(["sync", "-n=bench", "cohortsync/a"])
        .kubeconfig(node.kubeconfig());
    let time = timed(async { drop(sync.run().await.success()) }).await;
    assert_eq!(redis.query::<u64>(&["SCARD", "a:cohort:c"]).await, count);
    table.add(Row::new(format!("CohortSync: weir sync loads {count} members"), Time(time)));

    postgres.execute(&postgres_table()).await;
    let sink = json!({"postgres": {"urlSecretRef": database, "table": "events"}});
    let spec = json!({"redis": address, "listKey": "b", "sink": sink});
    start(table, &node, resource("BufferFlush", "b", spec)).await;
    Shape::Event.push(&redis, "filled", 0..count).await;
    redis.query::<()>(&["RENAME", "filled", "b"]).await;
    let time =
        time_until(async || redis.query::<u8>(&["EXISTS", "b", "weir:{b}:segment"]).await == 0)
            .await;
    assert_eq!(postgres.value("select count(*) from events").await, count.to_string());
    table.add(Row::new("BufferFlush: events into Postgres", Figure::rate(count, time)));

    let deliver =
        json!({"http": {"url": format!("http://{}", to_handler.address)}, "concurrency": 256});
    let spec = json!({"postgres": {"urlSecretRef": database}, "budget": {"default": 4}, "deliver": deliver});
    start(table, &node, resource("SinkBudget", "c", spec)).await;
    let jobs = count / 10;
    postgres.execute(&crate::budget::enqueue_sql("c", 100, 0..jobs)).await;
    let time = time_until(async || handler.done() as u64 == jobs).await;
    table
        .add(Row::new("SinkBudget: HTTP, 1 a delivery, concurrency 256", Figure::rate(jobs, time)));

    let listen = json!({"passwordSecretRef": password});
    let spec = json!({"redis": address, "queues": ["q"], "ack": "Explicit", "listen": listen});
    start(table, &node, resource("QueueHandoff", "d", spec)).await;
    let service = node.get("service/d-handoff").await["spec"]["clusterIP"].take();
    let url = format!("redis://:{}@{}:6380", Gateway::PASSWORD, service.as_str().unwrap());
    let rate = drain(&redis, &url, Way::List, 64, scaled(256_000), 100).await;
    table.add(Row::new("QueueHandoff: 64 consumers, through its Service", rate));
}

async fn time_until(is_done: impl AsyncFn() -> bool) -> Duration {
    timed(async {
        while !is_done().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

/// Applies `manifest`, and measures the time to Ready and then its idle worker.
async fn start(table: &mut Table, node: &Node, manifest: Value) {
    let (kind, name) =
        (manifest["kind"].as_str().unwrap(), manifest["metadata"]["name"].as_str().unwrap());
    let resource =
        weir::kinds::KINDS.iter().map(|it| it.api_resource()).find(|it| it.kind == kind).unwrap();
    let resources = Api::namespaced_with(node.client().await, "bench", &resource);
    let time = timed(async {
        tokio::join!(
            create_all(&resources, [manifest.clone()].into_iter()),
            until(&resources, name, is_ready)
        );
    });
    let row = Row::new(format!("{kind}: apply to Ready"), Time(time.await));
    table.add(row.needs_within(Time(Duration::from_secs(5))));

    tokio::time::sleep(Duration::from_secs(3)).await;
    let uid = format!("--uid={}", resources.get(name).await.unwrap().metadata.uid.unwrap());
    let is_worker = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| line.contains(&uid))
    };
    let processes = std::fs::read_dir("/proc").unwrap();
    let pid = processes
        .filter_map(|entry| entry.unwrap().file_name().to_str()?.parse().ok())
        .find(is_worker);
    let [rss, own] =
        ["VmRSS:", "RssAnon:"].map(|name| Bytes(memory_of(pid.unwrap(), name).unwrap()));
    table.add(Row::new(format!("{kind}: an idle worker's RSS"), rss).needs_within(Bytes(20 << 20)));
    table.add(Row::new(format!("{kind}: the part of it that no other worker shares"), own));
}
