//! One-off commands that need a resource's stores. They run wherever those can be reached: in the
//! `weir` command itself when it has the manifests, and otherwise in the active worker.

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Assignment, Engine, Finding, Host, Input};
use crate::api::{Problem, Reason};

/// What to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// Compare what is stored with what was last written.
    Verify {
        /// Put right whatever differs.
        repair: bool,
        /// Only this cohort.
        cohort: Option<String>,
    },
    /// Show what a refresh would change.
    Diff {
        /// Only for this cohort.
        cohort: Option<String>,
    },
    /// Read one cohort's source now.
    Sync {
        /// Its id.
        cohort: String,
    },
    /// Publish one cohort's held version.
    Approve {
        /// Its id.
        cohort: String,
        /// Only if this is the version's digest.
        digest: Option<String>,
    },
    /// Undo one cohort's last publication.
    RollBack {
        /// Its id.
        cohort: String,
    },
    /// Give one page of the cohorts, each as a line of JSON.
    ListCohorts {
        /// Only this one.
        cohort: Option<String>,
        /// The page starts past the one with this id.
        after: Option<String>,
    },
    /// Work on what could not be delivered.
    DeadLetters(DeadLetters),
    /// Return unsent rows to their list.
    HandBack {},
    /// Say why an org, a group or a job is waiting.
    Explain(Subject),
    /// Take one job out of a queue.
    Cancel {
        /// Its id.
        job: i64,
    },
    /// Erase all that a queue holds of an org.
    Purge {
        /// The org.
        org: String,
        /// Only this group of it.
        group: Option<String>,
    },
}

/// What in a queue to explain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// An org.
    pub org: Option<String>,
    /// One of its groups.
    pub group: Option<String>,
    /// A job's id.
    pub job: Option<i64>,
}

/// What to do with which dead letters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetters {
    /// What to do.
    pub action: DeadLetterAction,
    /// The letters to requeue or discard. None means all.
    pub ids: Option<Vec<String>>,
    /// An export gives one page of JSON lines, from past the one with this `id`.
    pub after: Option<String>,
}

/// What to do with dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeadLetterAction {
    /// Describe the oldest.
    List,
    /// Give them whole.
    Export,
    /// Try them again.
    Requeue,
    /// Give them up.
    Discard,
}

/// The value of the annotation `weir.dev/command`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// Echoed in `status.lastAnswer`.
    pub id: String,
    /// What to do.
    pub command: Command,
    /// Whom to seal the lines for, if they hold users' data.
    pub recipient: Option<String>,
}

impl Command {
    /// What is said of a kind that has no such command.
    pub const UNSUPPORTED: &str = "this kind has no such command: --help names the kinds that do";

    /// The finding of a kind that has no such command.
    pub fn unsupported() -> Vec<Finding> {
        vec![Err(Problem::new(Reason::InvalidSpec, Self::UNSUPPORTED))]
    }

    /// Whether its lines hold users' data.
    pub fn returns_data(&self) -> bool {
        use DeadLetterAction::{Export, List};
        matches!(
            self,
            Self::Explain(_)
                | Self::Diff { .. }
                | Self::ListCohorts { .. }
                | Self::DeadLetters(DeadLetters { action: List | Export, .. })
        )
    }

    /// The command for the page after the one that ends with `last_line`, if it gives pages.
    pub fn next_page(&self, last_line: &str) -> Option<Self> {
        let last: serde_json::Value = serde_json::from_str(last_line).ok()?;
        let after = Some(last["id"].as_str()?.to_owned());
        match self {
            Self::DeadLetters(asked @ DeadLetters { action: DeadLetterAction::Export, .. }) => {
                Some(Self::DeadLetters(DeadLetters { after, ..asked.clone() }))
            }
            Self::ListCohorts { cohort: None, .. } => {
                Some(Self::ListCohorts { cohort: None, after })
            }
            _ => None,
        }
    }

    pub(super) async fn run<E: Engine>(
        self,
        engine: &E,
        input: Input,
        host: Host,
        stop: CancellationToken,
    ) -> Vec<Finding> {
        match Assignment::decode(&input) {
            Ok(assignment) => engine.command(self, assignment, host, stop).await,
            Err(problem) => vec![Err(problem)],
        }
    }
}
