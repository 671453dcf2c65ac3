//! The status that every kind has. It follows kstatus.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The status that every kind has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that the conditions describe; -1 until the operator has seen the resource.
    #[serde(default = "unseen")]
    pub observed_generation: i64,
    /// Ready and Safe, and Reconciling or Stalled while true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The running workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<WorkerStatus>,
    /// What `weir approve` takes now: digests of held versions, or `resend:BATCH` and `drop:BATCH`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaiting_approval: Vec<String>,
    /// SQL that puts right what Ready names, each statement whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statements: Vec<String>,
    /// The last value of the annotation `weir.dev/sync` that has been acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_sync: Option<String>,
    /// The last thing that a worker found wrong and put right by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_notice: Option<Notice>,
    /// What came of the last command that a worker ran, such as `weir verify`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_answer: Option<Answer>,
}

fn unseen() -> i64 {
    -1
}

impl Status {
    /// The condition of this type, if it is present.
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }
}

/// One fact about the resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Which fact.
    #[serde(rename = "type")]
    pub type_: ConditionType,
    /// Whether it holds.
    pub status: Truth,
    /// The stable name of the cause.
    pub reason: String,
    /// The object, the cause and the fix.
    pub message: String,
    /// The generation that this was judged on.
    pub observed_generation: i64,
    /// When it last changed.
    pub last_transition_time: Time,
}

/// The facts that conditions state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "docs on variants would turn the schema's enum into a oneOf")]
pub enum ConditionType {
    Ready,
    Safe,
    Reconciling,
    Stalled,
    Enforced,
}

/// Whether a condition holds. What cannot be observed is Unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "docs on variants would turn the schema's enum into a oneOf")]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// One running worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerStatus {
    /// Its pod, or `in-process`.
    pub pod: String,
    /// The generation of the spec that it runs.
    pub generation: i64,
    /// Whether it does the work or waits to take it over.
    pub role: Role,
}

/// Whether a worker does the work or waits to take it over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "docs on variants would turn the schema's enum into a oneOf")]
pub enum Role {
    Active,
    #[default]
    Standby,
}

/// Something that a worker found wrong and put right by itself. Each one becomes an Event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// When it was found.
    pub time: Time,
    /// The stable name of the cause.
    pub reason: String,
    /// What was found, and what was done.
    pub message: String,
}

impl Notice {
    /// A notice of something found just now.
    pub fn now(reason: impl Into<String>, message: impl Into<String>) -> Self {
        // Kubernetes keeps whole seconds, and a notice must compare equal after a round trip.
        let now = jiff::Timestamp::now();
        let time = Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now));
        Self { time, reason: reason.into(), message: message.into() }
    }
}

/// What came of a command that a worker ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// The id in the annotation `weir.dev/command`.
    pub id: String,
    /// What was found or done.
    pub lines: Vec<String>,
    /// What is wrong or could not be done.
    pub problems: Vec<String>,
    /// Lines that hold users' data, encrypted for the command that asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
}
