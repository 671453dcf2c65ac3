//! QueueHandoff through its gateway, beside BullMQ and raw `BLMOVE` with `LREM`.

use std::time::{Duration, Instant};

use futures::future::join_all;
use redis::{AsyncConnectionConfig, Client, aio::MultiplexedConnection, cmd};
use serde_json::json;

use crate::{
    measure::{p99, peer},
    scaled,
    support::{Gateway, Keyspace, Redis, RedisCluster, frameworks::FRAMEWORKS},
    table::{
        Figure::{self, Bytes, Count, Rate, Time},
        Row, Table,
    },
};

/// How a consumer takes an element and acknowledges it.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Raw,
    List,
    NextPop,
    SortedSet,
}

pub async fn run(table: &mut Table) {
    if table.wants("consumers") {
        consumers(table).await;
    }
    if !table.wants("handoff") {
        return;
    }
    let (redis, count) = (Redis::start().await, scaled(256_000));
    let address = json!({"url": redis.url()});
    let gateway = Gateway::start(address.clone(), &["q"], json!({})).await;
    let ours = async |way, consumers, count, size| {
        drain(&redis, &gateway.url(), way, consumers, count, size).await
    };
    let raw = async |consumers, count, size| {
        drain(&redis, &redis.url(), Way::Raw, consumers, count, size).await
    };

    // Three busy processes share the cores, and one run can be a quarter off.
    let (mut rounds, port) = (Vec::new(), redis.port().to_string());
    for _ in 0..3 {
        let bullmq = Rate(peer("bullmq.cjs", &[&port, "100000"]).await["rate"].as_f64().unwrap());
        rounds.push([bullmq, ours(Way::List, 64, count, 100).await, raw(64, count, 100).await]);
    }
    let [bullmq, list, baseline] =
        [0, 1, 2].map(|way| Figure::median(rounds.iter().map(|round| round[way])));
    table.add(Row::new("64 consumers", list).beside("BullMQ", bullmq).needs_ratio(2.0));
    table.add(Row::new("64 consumers", list).beside("raw", baseline).needs_ratio(0.8));
    let deep = ours(Way::List, 64, 10 * count, 100).await;
    table.add(
        Row::new(format!("64 consumers, {} waiting", 10 * count), deep)
            .beside("a tenth of that", list),
    );
    table.add(
        Row::new("64 consumers, a sorted set", ours(Way::SortedSet, 64, count, 100).await)
            .beside("raw, a list", baseline),
    );
    table.add(
        Row::new("One consumer", ours(Way::List, 1, 20_000, 100).await)
            .beside("raw", raw(1, 20_000, 100).await)
            .needs_ratio(0.6),
    );
    table.add(
        Row::new("64 consumers, 100 KB", ours(Way::List, 64, 6400, 100_000).await)
            .beside("raw", raw(64, 6400, 100_000).await)
            .needs_ratio(0.5),
    );
    table.add(
        Row::new("Push to delivery, idle, p99", Time(latency(&redis, &gateway).await))
            .needs_within(Time(Duration::from_millis(5))),
    );
    drop(gateway);

    let gateway = Gateway::start(address.clone(), &["q"], json!({"ack": "NextPop"})).await;
    table.add(
        Row::new(
            "64 consumers, NextPop",
            drain(&redis, &gateway.url(), Way::NextPop, 64, count, 100).await,
        )
        .beside("raw", baseline),
    );
    drop(gateway);
    let cluster = RedisCluster::start().await;
    let gateway =
        Gateway::start(json!({"url": cluster.url(), "mode": "Cluster"}), &["q"], json!({})).await;
    let on_cluster = drain(cluster.master_of("q"), &gateway.url(), Way::List, 64, count, 100).await;
    table
        .add(Row::new("64 consumers, on a Cluster", on_cluster).beside("Weir on one server", list));
    drop((gateway, cluster));

    let gateway = Gateway::start(address, &["q"], json!({"passThrough": {}})).await;
    for (case, clients, transaction) in [
        ("INCR, 64 clients", 64, false),
        ("INCR, one client", 1, false),
        ("MULTI, 64 clients", 64, true),
    ] {
        let mut rounds = Vec::new();
        for _ in 0..3 {
            rounds.push([
                pass(&gateway.url(), clients, transaction).await,
                pass(&redis.url(), clients, transaction).await,
            ]);
        }
        let [ours, direct] =
            [0, 1].map(|way| Figure::median(rounds.iter().map(|round| round[way])));
        table.add(
            Row::new(format!("Passed through: {case}"), ours)
                .beside("direct", direct)
                .needs_ratio(0.7),
        );
    }
    crowd(table, &redis, gateway).await;
}

async fn consumers(table: &mut Table) {
    for framework in FRAMEWORKS {
        let (direct, through) = tokio::join!(framework.run(false), framework.run(true));
        eprintln!("{}: through the gateway {through:?}, direct {direct:?}", framework.name);
        let count = |jobs: &[usize]| Count(jobs.len() as u64);
        let lost = Row::new(format!("{}, jobs lost", framework.name), count(&through.lost));
        table.add(lost.beside("direct", count(&direct.lost)).needs_within(count(&direct.lost)));
        let twice =
            Row::new(format!("{}, jobs done twice", framework.name), count(&through.done_twice));
        table.add(twice.beside("direct", count(&direct.done_twice)));
    }
}

/// Each client sends one command, or one transaction of two, at a time.
async fn pass(url: &str, clients: u64, transaction: bool) -> Figure {
    let each = 20_000.min(128_000 / clients);
    let work = |mut connection: MultiplexedConnection| async move {
        let (single, both) =
            (cmd("INCR").arg("n").take(), redis::pipe().atomic().incr("n", 1).incr("m", 1).clone());
        for _ in 0..each {
            match transaction {
                true => both.exec_async(&mut connection).await.unwrap(),
                false => single.exec_async(&mut connection).await.unwrap(),
            }
        }
    };
    let (connections, started) =
        (join_all((0..clients).map(|_| connect(url))).await, Instant::now());
    futures::future::try_join_all(connections.into_iter().map(|it| tokio::spawn(work(it))))
        .await
        .unwrap();
    Figure::rate(each * clients, started.elapsed())
}

async fn connect(url: &str) -> MultiplexedConnection {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    Client::open(url).unwrap().get_multiplexed_async_connection_with_config(&config).await.unwrap()
}

pub async fn drain(
    redis: &Redis,
    url: &str,
    way: Way,
    consumers: u64,
    count: u64,
    size: usize,
) -> Figure {
    let mut producer = redis.connect().await;
    for first in (0..count).step_by(100) {
        let mut fill = cmd(if way == Way::SortedSet { "ZADD" } else { "RPUSH" }).arg("q").take();
        for number in first..count.min(first + 100) {
            fill.arg((way == Way::SortedSet).then_some(number))
                .arg(format!("{number:010}{}", "x".repeat(size - 10)));
        }
        fill.exec_async(&mut producer).await.unwrap();
    }
    let consume = |(mut connection, number): (MultiplexedConnection, u64)| async move {
        let own = format!("processing:{number}");
        for _ in 0..count / consumers {
            if way == Way::Raw {
                let take = cmd("BLMOVE").arg("q").arg(&own).arg("LEFT").arg("LEFT").arg(0).take();
                let element: Vec<u8> = take.query_async(&mut connection).await.unwrap();
                cmd("LREM")
                    .arg(&own)
                    .arg(1)
                    .arg(element)
                    .exec_async(&mut connection)
                    .await
                    .unwrap();
                continue;
            }
            let take = cmd(if way == Way::SortedSet { "BZPOPMIN" } else { "BLPOP" })
                .arg("q")
                .arg(0)
                .take();
            let reply: Vec<Vec<u8>> = take.query_async(&mut connection).await.unwrap();
            if way != Way::NextPop {
                cmd("ACK").arg("q").arg(&reply[1]).exec_async(&mut connection).await.unwrap();
            }
        }
        connection
    };
    let (connections, started) =
        (join_all((0..consumers).map(|_| connect(url))).await, Instant::now());
    let connections =
        join_all(connections.into_iter().zip(0..).map(|each| tokio::spawn(consume(each)))).await;
    let rate = Figure::rate(count, started.elapsed());
    // With NextPop each consumer's last element is unacknowledged, and comes back.
    drop(connections);
    tokio::time::sleep(Duration::from_millis(200)).await;
    redis.query::<()>(&["DEL", "q"]).await;
    rate
}

async fn latency(redis: &Redis, gateway: &Gateway) -> Duration {
    let (mut consumer, mut producer, mut waits) =
        (gateway.consumer().await, redis.connect().await, Vec::new());
    for _ in 0..500 {
        consumer.send("BLPOP q 0").await;
        tokio::time::sleep(Duration::from_millis(10)).await;
        let started = Instant::now();
        cmd("RPUSH").arg("q").arg("x").exec_async(&mut producer).await.unwrap();
        consumer.reply().await;
        waits.push(started.elapsed());
        consumer.ask("ACK q x").await;
    }
    p99(waits)
}

async fn crowd(table: &mut Table, redis: &Redis, gateway: Gateway) {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )
    .unwrap();
    let (mut blocked, mut connections) = (Vec::new(), Vec::new());
    for wanted in [1, 10_000] {
        while blocked.len() < wanted {
            blocked.push(gateway.consumer().await);
            blocked.last_mut().unwrap().send("BLPOP q 0").await;
        }
        gateway.metrics.wait_for("weir_handoff_waiters", wanted as i64).await;
        connections.push(Count(redis.info("connected_clients").await.parse().unwrap()));
    }
    table.add(
        Row::new("Peak RSS, 10000 blocked clients", Bytes(gateway.process.peak_rss()))
            .needs_within(Bytes(64 << 20)),
    );
    table.add(
        Row::new("Redis's connections then", connections[1])
            .beside("with one client", connections[0])
            .needs_ratio(1.0),
    );
}
