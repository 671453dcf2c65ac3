//! All five kinds at work together on real pods, and a record of all that went in.

mod check;
mod consumer;
mod orgs;
mod postgres_site;
mod redis_site;
mod truth;

use std::{sync::Arc, time::Duration};

use check::Losses;
use consumer::Receipts;
use orgs::Org;
use parking_lot::Mutex;
use postgres_site::PostgresSite;
use redis_site::RedisSite;
pub use redis_site::{Ending, Layout};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::flag_observer::Observer;
use crate::support::{
    ClickHouse, Exports, Handler, Keyspace, Node, Relay, lines, members, two_flags, workload,
};

/// Every Secret holds this, and nothing that Weir shows may.
pub const PLANTED: &str = "planted-secret";
pub const BUDGET: usize = 2;
/// What one step of load adds.
const ROWS: u64 = 50;
const ELEMENTS: u64 = 5;
const GROUPS: u64 = 6;
/// The keys in Redis that work goes through.
pub const TO_POSTGRES: &str = "buffer";
pub const TO_CLICKHOUSE: &str = "clicks";
pub const QUEUE: &str = "jobs";
pub const COHORT: &str = "audiences:cohort:vip";

pub struct World {
    pub node: Node,
    pub redis: RedisSite,
    /// The database of the SinkBudgets' queues.
    pub queue: PostgresSite,
    /// Where rows and jobs are delivered.
    pub sink: PostgresSite,
    clickhouse: ClickHouse,
    pub to_clickhouse: Relay,
    exports: Exports,
    handler: Handler,
    observer: Observer,
    receipts: Arc<Mutex<Receipts>>,
    /// How many steps of load there have been.
    steps: u64,
    /// The orgs beside `acme`, and their overruns under limits that have since changed.
    orgs: Vec<Org>,
    overruns: Vec<String>,
    losses: Losses,
    to_handler: Relay,
    _consumers: Vec<AbortOnDropHandle<()>>,
}

pub fn rollout(enabled: usize) -> Value {
    two_flags("Manage", &[("Deployment", "app")], enabled)
}

impl World {
    pub async fn start(node: Node, layout: Layout) -> Self {
        let tables = "create table events (n bigint); create table loaded (id bigserial, group_key text, n bigint)";
        let (redis, queue, sink, clickhouse) = tokio::join!(
            RedisSite::start(&node, layout),
            PostgresSite::start(&node, "create table steps (step bigint)"),
            PostgresSite::start(&node, tables),
            ClickHouse::start(),
        );
        let window = "SETTINGS non_replicated_deduplication_window = 10000";
        clickhouse
            .query(&format!(
                "CREATE TABLE $db.events (n UInt64) ENGINE = MergeTree ORDER BY n {window}"
            ))
            .await;
        let handler = Handler::start(async |_| {
            (tokio::time::sleep(Duration::from_millis(10)).await, (200, "")).1
        })
        .await;
        let relay = |url: &str| {
            Relay::start(node.address(), url.rsplit(':').next().unwrap().parse().unwrap())
        };
        let mut world = Self {
            to_clickhouse: relay(clickhouse.url()).await,
            to_handler: relay(handler.url()).await,
            exports: node.exports().await,
            observer: Observer::start(&node).await,
            node,
            redis,
            queue,
            sink,
            clickhouse,
            handler,
            receipts: Arc::default(),
            steps: 0,
            orgs: Vec::new(),
            overruns: Vec::new(),
            losses: Losses::default(),
            _consumers: Vec::new(),
        };

        world.exports.put("/vip", lines(&world.members()));
        world.apply_secret(1).await;
        world.node.load_app().await;
        world.node.apply(&world.manifests().map(|manifest| manifest.to_string()).join("\n")).await;
        world.wait_until_ready().await;
        let address = world.node.get("service/jobs-handoff").await["spec"]["clusterIP"]
            .as_str()
            .unwrap()
            .to_owned();
        let consume = |_| {
            AbortOnDropHandle::new(tokio::spawn(consumer::run(
                address.clone(),
                world.receipts.clone(),
            )))
        };
        world._consumers = (0..3).map(consume).collect();
        world
    }

    /// Gives the workers the passwords of this `version`.
    pub async fn apply_secret(&self, version: u8) {
        let login = format!("weir:{PLANTED}-{version}");
        let redis = self.redis.spec().1.replace("//", &format!("//{login}@"));
        let [queue, sink] = [&self.queue, &self.sink]
            .map(|it| format!("postgres://{login}@{}/postgres", it.relay.address));
        let handler = format!("http://{login}@{}/?token={PLANTED}", self.to_handler.address);
        let clickhouse = format!(
            "http://{}:{}@{}",
            ClickHouse::USER,
            self.clickhouse.password(),
            self.to_clickhouse.address
        );
        let export = format!("{}?token={PLANTED}", self.exports.url("/vip"));
        let entries = [
            ("redis", &*redis),
            ("queue", &queue),
            ("sink", &sink),
            ("clickhouse", &clickhouse),
            ("handler", &handler),
            ("export", &export),
            ("gateway", PLANTED),
        ];
        self.node.apply_secret("keys", &entries).await;
    }

    fn manifests(&self) -> [Value; 8] {
        let secret = |key: &str| json!({"name": "keys", "key": key});
        let [postgres, handler] =
            ["queue", "handler"].map(|key| json!({"urlSecretRef": secret(key)}));
        let (mut redis, _) = self.redis.spec();
        redis["urlSecretRef"] = secret("redis");
        let resource = |kind: &str, name: &str, mut spec: Value| {
            (spec["leaseDuration"], spec["workers"]) =
                ("3s".into(), json!({"replicas": 2, "resources": {"requests": {"cpu": "10m"}}}));
            json!({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        };
        let budget = |deliver: Value| json!({"postgres": postgres, "budget": {"default": BUDGET}, "deliver": deliver, "retry": {"maxAttempts": 1000, "backoff": "10ms"}});
        let cohort =
            json!({"id": "vip", "http": {"urlSecretRef": secret("export"), "format": "Lines"}});
        let table = json!({"postgres": {"urlSecretRef": secret("sink"), "table": "events"}});
        let clicks = json!({"clickhouse": {"urlSecretRef": secret("clickhouse"), "database": ClickHouse::DATABASE, "table": "events"}});
        let load = json!({"urlSecretRef": secret("sink"), "statement": "insert into loaded (group_key, n) values ($3, $1::bigint)"});
        let listen = json!({"passwordSecretRef": secret("gateway")});
        [
            resource(
                "CohortSync",
                "audiences",
                json!({"redis": redis, "interval": "1s", "cohorts": [cohort], "removalLimit": {"percent": 100}}),
            ),
            resource(
                "BufferFlush",
                "events",
                json!({"redis": redis, "listKey": TO_POSTGRES, "sink": table, "batch": {"maxRows": 20, "maxDelay": "100ms"}}),
            ),
            resource(
                "BufferFlush",
                "clicks",
                json!({"redis": redis, "listKey": TO_CLICKHOUSE, "sink": clicks}),
            ),
            resource("SinkBudget", "http", budget(json!({"http": handler}))),
            resource(
                "SinkBudget",
                "sql",
                budget(json!({"postgres": load, "jobsPerDelivery": 5, "timeout": "20s"})),
            ),
            resource(
                "QueueHandoff",
                "jobs",
                json!({"redis": redis, "queues": [QUEUE], "ack": "Explicit", "maxDeliveries": 1000, "listen": listen}),
            ),
            workload("Deployment", "app", 2, &[]),
            rollout(2),
        ]
    }

    pub async fn wait_until_ready(&self) {
        for resource in self.node.run(&["get", "weir", "--output=name"]).await.lines() {
            crate::support::eventually_within(
                Duration::from_secs(400),
                &format!("{resource} to be Ready"),
                async || {
                    let wait = self
                        .node
                        .attempt(&["wait", resource, "--for=condition=Ready", "--timeout=5s"], "")
                        .await;
                    crate::support::ensure(
                        wait.status.success(),
                        self.node.attempt(&["get", resource], "").await.stdout,
                    )
                },
            )
            .await;
        }
    }

    fn members(&self) -> Vec<String> {
        members(self.steps as usize * 20..self.steps as usize * 20 + 2000)
    }

    /// Adds a step of load, straight to the stores. Each part commits with a note of its step, so a
    /// step with no note is one that the store itself has lost.
    pub async fn feed(&mut self) {
        let step = self.steps;
        self.steps += 1;
        self.exports.put("/vip", lines(&self.members()));
        let rows =
            Vec::from_iter((step * ROWS..self.steps * ROWS).map(|n| format!(r#"{{"n":{n}}}"#)));
        let elements =
            Vec::from_iter((step * ELEMENTS..self.steps * ELEMENTS).map(|n| n.to_string()));
        for (list, values) in [(TO_POSTGRES, &rows), (TO_CLICKHOUSE, &rows), (QUEUE, &elements)] {
            let mut push = redis::pipe();
            push.atomic().rpush(list, values).sadd(check::steps_key(list), step);
            push.exec_async(&mut self.redis.master_of(list).connect().await).await.unwrap();
        }
        let jobs = format!("unnest(array['http', 'sql']) queue, generate_series(1, {GROUPS}) g");
        let enqueue = format!("select weir.enqueue(queue, 'acme', g::text, '{step}') from {jobs}");
        self.queue.server.execute(&format!("{enqueue}; insert into steps values ({step})")).await;
    }

    /// Keeps the load going until `work` ends.
    pub async fn under_load<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            self.feed().await;
            if let Ok(done) = tokio::time::timeout(Duration::from_millis(500), &mut work).await {
                return done;
            }
        }
    }
}
