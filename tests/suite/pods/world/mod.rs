//! All five kinds at work together on real pods, and a record of all that went in.

mod check;
mod consumer;
mod truth;

use std::{sync::Arc, time::Duration};

use consumer::Receipts;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::flag_observer::Observer;
use crate::support::{
    Exports, Handler, Node, Postgres, Redis, Relay, lines, members, two_flags, workload,
};

/// Every Secret holds this, and nothing that Weir shows may.
pub const PLANTED: &str = "planted-secret";
pub const BUDGET: usize = 2;
/// What one step of load adds.
const ROWS: u64 = 50;
const ELEMENTS: u64 = 5;
const GROUPS: u64 = 6;

pub struct World {
    pub node: Node,
    /// The master, and its replica.
    pub redis: [Redis; 2],
    pub postgres: Postgres,
    pub to_redis: Relay,
    pub to_postgres: Relay,
    exports: Exports,
    handler: Handler,
    observer: Observer,
    receipts: Arc<Mutex<Receipts>>,
    /// How many steps of load there have been.
    steps: u64,
    _to_handler: Relay,
    _consumers: Vec<AbortOnDropHandle<()>>,
}

pub fn rollout(enabled: usize) -> Value {
    two_flags("Manage", &[("Deployment", "app")], enabled)
}

impl World {
    pub async fn start(node: Node) -> Self {
        let user = ["--user", "weir", "on", &format!(">{PLANTED}-1"), "~*", "&*", "+@all"]
            .map(String::from);
        let options = Redis::options()
            .args([
                "--appendonly",
                "yes",
                "--appendfsync",
                "always",
                "--repl-diskless-sync-delay",
                "0",
            ])
            .args(user);
        let (master, replica, postgres) =
            tokio::join!(options.clone().start(), options.start(), Postgres::start());
        replica.query::<()>(&["REPLICAOF", "127.0.0.1", &master.port().to_string()]).await;
        let tables = "create table events (n bigint); create table loaded (id bigserial, group_key text, n bigint)";
        postgres.execute(&format!("create user weir password '{PLANTED}-1'; alter database postgres owner to weir; set role weir; {tables}")).await;
        let handler = Handler::start(async |_| {
            (tokio::time::sleep(Duration::from_millis(10)).await, (200, "")).1
        })
        .await;
        let handler_port = handler.url().rsplit(':').next().unwrap().parse().unwrap();
        let relay = |port| Relay::start(node.address(), port);
        let (to_redis, to_postgres, _to_handler) =
            tokio::join!(relay(master.port()), relay(postgres.port()), relay(handler_port));
        let (exports, observer) = (node.exports().await, Observer::start(&node).await);
        let (redis, receipts, _consumers) = ([master, replica], Arc::default(), Vec::new());
        let mut world = Self {
            node,
            redis,
            postgres,
            to_redis,
            to_postgres,
            exports,
            handler,
            observer,
            receipts,
            steps: 0,
            _to_handler,
            _consumers,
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
        let redis = format!("redis://{login}@{}", self.to_redis.address);
        let postgres = format!("postgres://{login}@{}/postgres", self.to_postgres.address);
        let handler = format!("http://{login}@{}/?token={PLANTED}", self._to_handler.address);
        let export = format!("{}?token={PLANTED}", self.exports.url("/vip"));
        let entries = [
            ("redis", &*redis),
            ("postgres", &postgres),
            ("handler", &handler),
            ("export", &export),
            ("gateway", PLANTED),
        ];
        self.node.apply_secret("keys", &entries).await;
    }

    fn manifests(&self) -> [Value; 7] {
        let secret = |key: &str| json!({"name": "keys", "key": key});
        let [redis, postgres, handler] =
            ["redis", "postgres", "handler"].map(|key| json!({"urlSecretRef": secret(key)}));
        let resource = |kind: &str, name: &str, mut spec: Value| {
            (spec["leaseDuration"], spec["workers"]) =
                ("3s".into(), json!({"replicas": 2, "resources": {"requests": {"cpu": "10m"}}}));
            json!({"apiVersion": "weir.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        };
        let budget = |deliver: Value| json!({"postgres": postgres, "budget": {"default": BUDGET}, "deliver": deliver, "retry": {"maxAttempts": 1000, "backoff": "10ms"}});
        let cohort =
            json!({"id": "vip", "http": {"urlSecretRef": secret("export"), "format": "Lines"}});
        let table = json!({"postgres": {"urlSecretRef": secret("postgres"), "table": "events"}});
        let load = json!({"urlSecretRef": secret("postgres"), "statement": "insert into loaded (group_key, n) values ($3, $1::bigint)"});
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
                json!({"redis": redis, "listKey": "buffer", "sink": table, "batch": {"maxRows": 20, "maxDelay": "100ms"}}),
            ),
            resource("SinkBudget", "http", budget(json!({"http": handler}))),
            resource("SinkBudget", "sql", budget(json!({"postgres": load, "jobsPerDelivery": 5}))),
            resource(
                "QueueHandoff",
                "jobs",
                json!({"redis": redis, "queues": ["jobs"], "ack": "Explicit", "maxDeliveries": 1000, "listen": listen}),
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

    /// Adds a step of load. It goes straight to the stores, which are up, so all of it is known to be in.
    pub async fn feed(&mut self) {
        let step = self.steps;
        self.steps += 1;
        self.exports.put("/vip", lines(&self.members()));
        let mut pushes = redis::pipe();
        pushes.rpush(
            "buffer",
            Vec::from_iter((step * ROWS..self.steps * ROWS).map(|n| format!(r#"{{"n":{n}}}"#))),
        );
        pushes.rpush("jobs", Vec::from_iter(step * ELEMENTS..self.steps * ELEMENTS));
        pushes.exec_async(&mut self.redis[0].connect().await).await.unwrap();
        let jobs = format!("unnest(array['http', 'sql']) queue, generate_series(1, {GROUPS}) g");
        self.postgres
            .execute(&format!("select weir.enqueue(queue, 'acme', g::text, '{step}') from {jobs}"))
            .await;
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
