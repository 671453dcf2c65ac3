//! What comes out of the seam.

use std::time::Duration;

use futures::Stream;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::api::{Answer, Notice, Problem, Reason, Role};

/// The least time between two reports, so that a burst of changes costs one write.
const VERDICT_GAP: Duration = Duration::from_millis(250);
/// The least time before a report whose only news is its figures.
const FIGURES_GAP: Duration = Duration::from_secs(30);

/// One worker's verdict on itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The generation that it runs.
    pub generation: i64,
    /// Whether it does the work or waits to take it over.
    pub role: Role,
    /// Whether another active worker answers commands.
    #[serde(skip)]
    pub leaves_commands: bool,
    /// Why it is not doing its job. None means that it is, or on standby that it could.
    pub problem: Option<Problem>,
    /// Whether the stores' settings support the promise.
    pub safety: Safety,
    /// The message for `Ready` when there is no problem. It holds no moving figure.
    pub summary: String,
    /// The last value of `weir.dev/sync` that it has acted on.
    pub handled_sync: Option<String>,
    /// The last thing that it found wrong and put right.
    pub notice: Option<Notice>,
    /// What came of the last command that it ran. Engines leave this unset.
    pub answer: Option<Answer>,
    /// The kind's own status fields.
    pub detail: Map<String, Value>,
}

/// Whether the stores' settings support the promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Safety {
    /// They could not be read.
    #[default]
    Unknown,
    /// They were read, and leave it open. Work goes on.
    Unverified(Problem),
    /// They do.
    Safe,
    /// They do not.
    Unsafe(Problem),
}

impl Safety {
    /// What there is to say of the settings, if they were read and are not known to be safe.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Unverified(problem) | Self::Unsafe(problem) => Some(problem),
            Self::Unknown | Self::Safe => None,
        }
    }

    /// The verdict on two stores together, which is the worse of the two.
    pub fn and(self, other: Self) -> Self {
        let rank = |safety: &Self| match safety {
            Self::Unsafe(_) => 0,
            Self::Unknown => 1,
            Self::Unverified(_) => 2,
            Self::Safe => 3,
        };
        std::cmp::min_by_key(self, other, rank)
    }
}

impl Report {
    /// The report of a worker that is not working, and has not looked at its stores.
    pub fn idle(generation: i64, problem: Problem) -> Self {
        Self { generation, problem: Some(problem), ..Self::default() }
    }

    /// The report of a worker whose engine has yet to speak.
    pub fn starting(generation: i64) -> Self {
        Self::idle(generation, Problem::new(Reason::WorkerStarting, "The worker is starting."))
    }

    /// Sets the kind's own status fields.
    pub fn with_detail(mut self, detail: &impl Serialize) -> Self {
        if let Ok(Value::Object(fields)) = serde_json::to_value(detail) {
            self.detail = fields;
        }
        self
    }

    /// Makes this the current report, with the generation and the echo that that has.
    pub fn publish(self, reports: &watch::Sender<Report>) {
        reports.send_if_modified(|old| {
            let new =
                Self { generation: old.generation, handled_sync: old.handled_sync.clone(), ..self };
            let changed = *old != new;
            *old = new;
            changed
        });
    }

    fn has_verdict_of(&self, other: &Self) -> bool {
        let verdict = |report: &Self| Self { detail: Map::new(), ..report.clone() };
        verdict(self) == verdict(other)
    }
}

/// The reports worth passing on: the current one, each new verdict, and new figures now and then.
pub fn paced(reports: watch::Receiver<Report>) -> impl Stream<Item = Report> + Send {
    futures::stream::unfold((reports, None), |(mut reports, last)| async move {
        if let Some((sent, at)) = last {
            sleep_until(at + VERDICT_GAP).await;
            reports.wait_for(|report| *report != sent).await.ok()?;
            let new_verdict = reports.wait_for(|report| !report.has_verdict_of(&sent));
            if let Ok(Err(_)) = tokio::time::timeout_at(at + FIGURES_GAP, new_verdict).await {
                return None;
            }
        }
        let report = reports.borrow().clone();
        Some((report.clone(), (reports, Some((report, Instant::now())))))
    })
}
