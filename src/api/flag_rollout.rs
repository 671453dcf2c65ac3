//! FlagRollout: turns flags on in order and off in reverse, on workloads that know nothing of Weir.
#![allow(missing_docs, reason = "derived types and schema enums cannot carry docs on every item")]
#![allow(clippy::duplicated_attributes, reason = "printer columns share their type")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Status, rules::rule};

const NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
/// The indexes that a flag can have. CEL in Kubernetes 1.30 cannot count.
const PLACES: &str = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]";
/// What counts as a version. A long number alone is more likely a commit or a date.
pub const VERSION: &str = "^v?([0-9]{1,9}([.][0-9]{1,9}){1,5}|[0-9]{1,3})([-+_].*)?$";

/// The workloads, their flags, and the order among those.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "weir.dev",
    version = "v1alpha1",
    kind = "FlagRollout",
    namespaced,
    status = "FlagRolloutStatus",
    doc = "Turns flags on in order and off in reverse, on any workload.",
    printcolumn(
        name = "Enforced",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Enforced")].status"#
    ),
    printcolumn(name = "On", type_ = "string", json_path = ".status.flagsOn")
)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = rule(
        &format!("{PLACES}.all(i, i >= size(self.flags) || !has(self.flags[i].requires) || self.flags[i].requires.all(r, {PLACES}.exists(j, j < i && self.flags[j].name == r)))"),
        "requires may name only flags that come earlier in the list",
    ).at("flags"),
    transform = rule(
        "self.flags.all(f, !f.enabled || !has(f.requires) || self.flags.all(g, g.enabled || !(g.name in f.requires)))",
        "an enabled flag requires a disabled one: enable both, or neither",
    ).at("flags"),
    transform = rule(
        "self.flags.all(f, !has(f.targets) || f.targets.all(name, self.targets.exists(t, t.name == name)))",
        "a flag's targets must be names from spec.targets",
    ).at("flags"),
    transform = rule(
        "self.flags.all(f, self.flags.all(g, f.name == g.name || !(has(f.env) && has(g.env) && f.env == g.env || has(f.arg) && has(g.arg) && f.arg == g.arg) || has(f.targets) && has(g.targets) && f.targets.all(name, !(name in g.targets))))",
        "two flags have the same env or arg in one target: remove one",
    ).at("flags"),
)]
pub struct FlagRolloutSpec {
    /// Who sets the flags: Weir (Manage), or you (Guard). Either way the API server keeps the order.
    #[serde(default)]
    pub mode: Mode,
    /// The workloads, in this namespace.
    #[schemars(length(min = 1, max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub targets: Vec<Target>,
    /// The flags, each after those that it requires.
    #[schemars(length(min = 1, max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub flags: Vec<Flag>,
    /// How long a step may make no progress before the rollout is Stalled.
    #[serde(default = "default_deadline")]
    #[schemars(transform = Duration::at_least("1s"))]
    pub progress_deadline: Duration,
    /// Stops Weir's own changes to workloads. The order is still enforced.
    #[serde(default)]
    pub suspend: bool,
}

fn default_deadline() -> Duration {
    Duration::seconds(600)
}

/// Who sets the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Guard,
    Manage,
}

/// A workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// Its kind.
    pub kind: TargetKind,
    /// Its name.
    #[schemars(length(max = 63), pattern(NAME))]
    pub name: String,
    /// The container that has the flags. The default is the first.
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// Where each pod says which flags it runs with.
    pub probe: Option<Probe>,
}

/// A kind of workload.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

/// An HTTP endpoint that gives `{"flags": [{"name", "value"}]}`, or an object of names and values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// The pod's port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// The path, from its first slash.
    #[schemars(length(max = 512), pattern("^/[!-~]*$"))]
    pub path: String,
}

/// A flag, and what must hold before it is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = rule("has(self.env) ? !has(self.arg) : has(self.arg) || has(self.probeKey)", "set one of env and arg, or for a flag that only a probe can see, probeKey"),
    transform = rule("!self.irreversible || has(self.minVersion)", "an irreversible flag needs minVersion").at("irreversible"),
    transform = rule("self.onValue != self.offValue", "onValue and offValue must differ").at("offValue"),
)]
pub struct Flag {
    /// Its name in this resource.
    #[schemars(length(max = 63), pattern(NAME))]
    pub name: String,
    /// The environment variable that holds it.
    #[schemars(length(max = 128), pattern("^[-._a-zA-Z][-._a-zA-Z0-9]*$"))]
    pub env: Option<String>,
    /// The argument that holds it, with its dashes.
    #[schemars(length(max = 128), pattern("^--?[a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    pub arg: Option<String>,
    /// Whether it should be on.
    pub enabled: bool,
    /// The earlier flags that must be on in every pod first.
    #[schemars(length(max = 15), inner(length(max = 63)))]
    pub requires: Option<Vec<String>>,
    /// The version that every pod of every target must have first. Quote it.
    #[schemars(length(max = 64), pattern(VERSION))]
    pub min_version: Option<String>,
    /// Whether, once it may have run, no target may ever go below minVersion.
    #[serde(default)]
    pub irreversible: bool,
    /// How long it must have been on before a flag that requires it.
    pub soak: Option<Duration>,
    /// The exact value that means on.
    #[serde(default = "default_on")]
    #[schemars(length(max = 256))]
    pub on_value: String,
    /// The exact value that means off.
    #[serde(default = "default_off")]
    #[schemars(length(max = 256))]
    pub off_value: String,
    /// Whether the program has it on when it is not set.
    #[serde(default)]
    pub on_when_absent: bool,
    /// The targets that have it. The default is all.
    #[schemars(length(min = 1, max = 16), inner(length(max = 63)))]
    pub targets: Option<Vec<String>>,
    /// Its name in a probe's answer. The default is that of env or arg, in any letter case.
    #[schemars(length(min = 1, max = 256))]
    pub probe_key: Option<String>,
}

fn default_on() -> String {
    "true".into()
}

fn default_off() -> String {
    "false".into()
}

impl Flag {
    /// Whether `target` has this flag.
    pub fn is_in(&self, target: &Target) -> bool {
        self.targets.as_ref().is_none_or(|names| names.contains(&target.name))
    }

    /// Whether this flag requires `other`.
    pub fn needs(&self, other: &Self) -> bool {
        self.requires.iter().flatten().any(|name| *name == other.name)
    }
}

/// The state of the resource and of its flags.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FlagRolloutStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub detail: FlagRolloutDetail,
}

/// The state of the flags. The admission policy goes by it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlagRolloutDetail {
    /// Each flag, in the spec's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<FlagStatus>,
    /// Each target that has been seen, as it last was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetStatus>,
    /// How many flags are on, and how many there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flags_on: Option<String>,
    /// The version that no target may go below, because an irreversible flag may have run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version_floor: Option<String>,
    /// When a flag's state, its count of pods or what it waits for last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_progress_time: Option<Time>,
}

/// One flag.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlagStatus {
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub state: FlagState,
    /// The live pods that have it on.
    pub pods_on: i64,
    /// The live pods of its targets.
    pub pods: i64,
    /// What must happen next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    /// Since when every pod has had it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_since: Option<Time>,
    /// Whether a target may turn it on now.
    pub may_turn_on: bool,
    /// Whether a target may turn it off now.
    pub may_turn_off: bool,
    /// Whether a target that has never been seen may be created with it on.
    pub may_start_on: bool,
    /// Whether such a target may be created with it off.
    pub may_start_off: bool,
    /// Whether no pod can come up with it on: it was off after a finished rollout, and has stayed so.
    pub is_cleared: bool,
    /// Whether targets must keep its minVersion, because it is permitted or may be on.
    pub holds_version: bool,
}

/// Where a flag stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum FlagState {
    Off,
    Blocked,
    Enabling,
    Soaking,
    On,
    Disabling,
    #[default]
    Unknown,
}

/// A target's pod template as it was last seen. One that is created anew is judged against this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetStatus {
    /// Its name.
    pub name: String,
    /// Its version, or nothing if that could not be read.
    pub version: String,
    /// Each flag: `on`, `off` or `unknown`.
    pub flags: BTreeMap<String, String>,
    /// How often Weir has set each flag under this generation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub writes: BTreeMap<String, i32>,
}
