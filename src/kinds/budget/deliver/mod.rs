//! One delivery: handing a group's jobs to their sink, for no longer than the lease is sure to last.

mod http;
mod postgres;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

pub use postgres::Kept;
use tokio::time::sleep;

use super::{
    config::Plan,
    queue::{Delivery, Queue},
    timing::Deadline,
};
use crate::{
    api::{
        Problem, Reason,
        sink_budget::{Deliver, Retry},
    },
    store::Secrets,
};

pub enum Destination {
    Http(Box<http::Handler>),
    Postgres(Box<postgres::Statement>),
}

/// How a delivery ended.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// It costs an attempt.
    Failed(String),
    /// It failed in a way that no retry would change.
    FailedForGood(String),
    /// The sink could not take it, so its org waits. The cause reaches status.
    SinkDown {
        cause: String,
        retry_after: Option<Duration>,
        /// Whether it works, and only asks for fewer requests.
        is_throttling: bool,
    },
    /// The worker gave it up, through no fault of its jobs.
    Aborted,
}

impl Outcome {
    fn down(cause: impl ToString) -> Self {
        Self::SinkDown { cause: cause.to_string(), retry_after: None, is_throttling: false }
    }
}

impl Destination {
    pub fn resolve(spec: &Deliver, retry: &Retry, secrets: &Secrets) -> Result<Self, Problem> {
        match (&spec.http, &spec.postgres) {
            (Some(http), _) => {
                http::Handler::resolve(http, retry, secrets).map(|it| Self::Http(it.into()))
            }
            (_, Some(sink)) => {
                postgres::Statement::resolve(sink, secrets).map(|sink| Self::Postgres(sink.into()))
            }
            _ => Err(Problem::new(Reason::InvalidSpec, "Set deliver.http or deliver.postgres.")),
        }
    }

    /// Finds out what it can without a delivery. `org` is one whose sink to try, if any is known.
    pub async fn check(&self, org: Option<&str>) -> Result<(), Problem> {
        match self {
            Self::Http(_) => Ok(()),
            Self::Postgres(sink) => sink.check(org).await,
        }
    }
}

/// Runs `delivery`. When this returns, its connection is closed, idle or in `kept`. Its slot may be
/// freed once `kept` is empty.
pub async fn run(
    queue: &Queue,
    plan: &Plan,
    delivery: &Delivery,
    deadline: Deadline,
    kept: &mut Option<Kept>,
) -> Outcome {
    let Some(route) = &plan.route else { return Outcome::Aborted };
    // False while a delivery waits for its sink, and not for its jobs.
    let is_at_work = AtomicBool::new(true);
    let send = async {
        match &route.sink {
            Destination::Http(handler) => handler.post(&queue.name, delivery).await,
            Destination::Postgres(sink) => {
                sink.apply(queue, delivery, route.timeout, &is_at_work, kept).await
            }
        }
    };
    let cut_short = tokio::select! {
        biased;
        () = deadline.passed() => Outcome::Aborted,
        outcome = send => return outcome,
        () = sleep(route.timeout) => match is_at_work.load(Relaxed) {
            true => Outcome::Failed(format!("it took longer than {:?}", route.timeout)),
            false => Outcome::down(format!("it did not begin or commit within {:?}", route.timeout)),
        },
    };
    // The sink needs a moment to see that the connection is gone.
    sleep(postgres::CONNECTION_CHECK * 3).await;
    cut_short
}
