//! Requests to the API server that failed, and when to try again.

use std::time::Duration;

use crate::{
    api::{Problem, Reason},
    store::Backoff,
};

/// For each stage that makes requests, so that one that hangs still leaves time to write status.
const STAGE_DEADLINE: Duration = Duration::from_secs(15);
/// The longest pause while the API server may be away, so that status is soon true once it is back.
const LONGEST_API_RETRY: Duration = Duration::from_secs(2);

/// Why a stage must be tried again.
pub enum Setback {
    /// A cache was behind the API server. That is no news for status.
    Stale,
    Failed(Problem),
}

impl Setback {
    /// The setback of a request to `action`, such as "create Role a".
    pub fn of_request(action: &str, error: kube::Error) -> Self {
        let cause = match error {
            kube::Error::Api(status) if status.code == 409 => return Self::Stale,
            kube::Error::Api(status) => status.message,
            error => error.to_string(),
        };
        let message = format!("Cannot {action}: {cause}. Check the API server; Weir tries again.");
        Self::Failed(Problem::new(Reason::ApiRequestFailed, message))
    }

    /// The pause before the next try.
    pub fn pause(&self, retries: &mut Backoff) -> Duration {
        match self.problem() {
            Some(it) if it.reason == Reason::ApiRequestFailed => {
                retries.next_pause().min(LONGEST_API_RETRY)
            }
            _ => retries.next_pause(),
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Stale => None,
            Self::Failed(problem) => Some(problem),
        }
    }
}

/// Gives up a stage that takes too long.
pub async fn in_time(stage: impl Future<Output = Result<(), Setback>>) -> Result<(), Setback> {
    tokio::time::timeout(STAGE_DEADLINE, stage).await.unwrap_or_else(|_| {
        let message = format!(
            "The API server did not answer within {STAGE_DEADLINE:?}. Check it and its admission \
             webhooks; Weir tries again."
        );
        Err(Setback::Failed(Problem::new(Reason::ApiRequestFailed, message)))
    })
}
