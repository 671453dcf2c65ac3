//! What an engine tells its host.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::api::{Answer, Notice, Problem, Reason, Role, Safety};

/// One worker's verdict on itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The generation that it runs. The reporter sets this.
    pub generation: i64,
    /// Whether it does the work or waits to take it over.
    pub role: Role,
    /// Whether another active worker answers commands.
    #[serde(skip)]
    pub leaves_commands: bool,
    /// Why it is not doing its job. None means that it is, or on standby that it could.
    pub problem: Option<Problem>,
    /// Whether it cannot stand in for another worker yet. Its pod is then not Ready.
    pub is_unfit: bool,
    /// What it waits for a person to approve.
    pub awaiting_approval: Vec<String>,
    /// Whether the stores' settings support the promise.
    pub safety: Safety,
    /// The message for `Ready` when there is no problem. It holds no moving figure.
    pub summary: String,
    /// The last value of `weir.dev/sync` that it has acted on. The reporter sets this.
    pub handled_sync: Option<String>,
    /// Whether it has yet to act on the current value of `weir.dev/sync`.
    #[serde(skip)]
    pub is_syncing: bool,
    /// The last thing that it found wrong and put right.
    pub notice: Option<Notice>,
    /// What came of the last command that it ran. Engines leave this unset.
    pub answer: Option<Answer>,
    /// The kind's own status fields.
    pub detail: Map<String, Value>,
}

impl Report {
    /// The report of a worker that is not working, and has not looked at its stores.
    pub fn idle(problem: Problem) -> Self {
        Self { problem: Some(problem), is_syncing: true, ..Self::default() }
    }

    /// The report of a worker that cannot begin.
    pub fn unfit(problem: Problem) -> Self {
        Self { is_unfit: true, ..Self::idle(problem) }
    }

    /// The report of a worker whose engine has yet to speak.
    pub fn starting() -> Self {
        Self::unfit(Problem::new(Reason::WorkerStarting, "The worker is starting."))
    }

    /// This report, for a host that speaks in its engine's place.
    pub fn at(self, generation: i64) -> Self {
        Self { generation, ..self }
    }

    /// Sets the kind's own status fields.
    pub fn with_detail(mut self, detail: &impl Serialize) -> Self {
        if let Ok(Value::Object(fields)) = serde_json::to_value(detail) {
            self.detail = fields;
        }
        self
    }
}
