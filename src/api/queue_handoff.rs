//! QueueHandoff: a gateway for Redis's blocking pops, where an element is delivered or it stays.
#![allow(missing_docs, reason = "derived types and schema enums cannot carry docs on every item")]
#![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

use std::collections::BTreeSet;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Common, Duration, RedisEndpoint, SecretKeyRef, Service, Spec, Status, Tls, rules::rule,
};

/// The queues, and how consumers reach and acknowledge them.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "QueueHandoff",
    namespaced,
    status = "QueueHandoffStatus",
    doc = "A gateway for Redis's blocking pops, where an element is delivered or it stays.",
    printcolumn(name = "Queued", type_ = "integer", json_path = ".status.queued"),
    printcolumn(name = "Held", type_ = "integer", json_path = ".status.held"),
    printcolumn(name = "Dead", type_ = "integer", json_path = ".status.deadLetters")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "!has(self.passThrough) || self.redis.mode != 'Cluster'",
    "passThrough does not work with a Cluster: remove it, and give consumers a second client for their other commands",
).at("passThrough"))]
pub struct QueueHandoffSpec {
    /// The Redis that holds the queues.
    pub redis: RedisEndpoint,
    /// The keys of lists or sorted sets. A pop on any other is refused, or passed through.
    #[schemars(length(min = 1, max = 128), inner(length(min = 1, max = 512)), extend("x-kubernetes-list-type" = "set"))]
    pub queues: Vec<String>,
    /// What acknowledges an element: `ACK` (Explicit), or also asking for more (NextPop).
    pub ack: Ack,
    /// How long a consumer may hold an element, from its delivery or its last `EXTEND`.
    #[serde(default = "default_ack_timeout")]
    #[schemars(transform = Duration::at_least("1s"))]
    pub ack_timeout: Duration,
    /// The deliveries after which an element that comes back is a dead letter.
    #[serde(default = "default_deliveries")]
    #[schemars(range(min = 1, max = 1000))]
    pub max_deliveries: i32,
    /// Where consumers connect.
    pub listen: Listen,
    /// Sends every command that the gateway does not serve on to Redis.
    pub pass_through: Option<PassThrough>,
    #[serde(flatten)]
    pub common: Common,
}

fn default_ack_timeout() -> Duration {
    Duration::seconds(300)
}

fn default_deliveries() -> i32 {
    5
}

/// What acknowledges an element.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Ack {
    Explicit,
    NextPop,
}

/// Where consumers connect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listen {
    /// The port of the gateway and of its Service.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1024, max = 65535), transform = rule("self != 8080", "8080 serves metrics: write another port"))]
    pub port: i32,
    /// The password that consumers must give.
    pub password_secret_ref: SecretKeyRef,
    /// Serves TLS with `tls.crt` and `tls.key` of this Secret.
    pub tls: Option<Tls>,
}

/// The Redis user that consumers' other commands run as. By default it is the gateway's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PassThrough {
    /// A user with fewer rights than the gateway.
    #[schemars(length(min = 1, max = 256))]
    pub username: Option<String>,
    /// That user's password.
    pub password_secret_ref: Option<SecretKeyRef>,
}

fn default_port() -> i32 {
    6380
}

/// The state of the resource and of its queues.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueHandoffStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub detail: QueueHandoffDetail,
}

/// The part of the status that a worker supplies, over all queues.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueHandoffDetail {
    /// The elements in the queues.
    pub queued: Option<i64>,
    /// The elements held for consumers.
    pub held: Option<i64>,
    /// The elements in the dead letters.
    pub dead_letters: Option<i64>,
}

impl Spec for QueueHandoffSpec {
    type Resource = QueueHandoff;

    const NAME_RULE: (&str, &str) = (
        "self.metadata.name.matches('^[a-z][-a-z0-9]{0,54}$')",
        "metadata.name starts a Service's name: begin with a letter, use no dot, and write 55 characters at most",
    );

    fn common(&self) -> &Common {
        &self.common
    }

    fn secret_names(&self) -> BTreeSet<String> {
        let tls = self.listen.tls.iter().map(|tls| &tls.secret_name);
        let passed = self.pass_through.iter().flat_map(|it| &it.password_secret_ref);
        self.redis
            .secret_names()
            .chain(passed.map(|key| &key.name))
            .chain([&self.listen.password_secret_ref.name])
            .chain(tls)
            .cloned()
            .collect()
    }

    fn service(&self) -> Option<Service> {
        Some(Service { suffix: "handoff", port: self.listen.port as u16 })
    }
}
