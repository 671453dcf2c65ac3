//! What the driver needs of workers, wherever they run.

use std::collections::HashSet;

use kube::api::DynamicObject;

use super::{in_process::InProcess, pods::Pods};
use crate::{
    api::{Problem, Reason},
    worker::{Declared, Report},
};

/// The workers of one kind.
pub(super) enum Fleet {
    Pods(Box<Pods>),
    InProcess(Box<InProcess>),
}

/// What can be seen of one resource's workers.
#[derive(Default)]
pub(super) struct Observed {
    /// Each running worker by name, with its report if it has made one.
    pub workers: Vec<(String, Option<Report>)>,
    /// What keeps workers from running.
    pub problems: Vec<Problem>,
    /// Whether no worker is meant to run.
    pub scaled_to_zero: bool,
}

/// Why a stage must be tried again.
pub(crate) enum Setback {
    /// A cache was behind the API server. That is no news for status.
    Stale,
    Failed(Problem),
}

impl Setback {
    /// The setback of a request to `action`, such as "create Role a".
    pub(crate) fn of_request(action: &str, error: kube::Error) -> Self {
        let cause = match error {
            kube::Error::Api(status) if status.code == 409 => return Self::Stale,
            kube::Error::Api(status) => status.message,
            error => error.to_string(),
        };
        let message = format!("Cannot {action}: {cause}. Check the API server; Weir tries again.");
        Self::Failed(Problem::new(Reason::ApiRequestFailed, message))
    }

    pub(crate) fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Stale => None,
            Self::Failed(problem) => Some(problem),
        }
    }
}

impl Fleet {
    /// Takes in a resource straight from the watch, ahead of its reconcile.
    pub(super) fn notice(&self, object: &DynamicObject) {
        if let Self::InProcess(workers) = self {
            workers.feed(object);
        }
    }

    /// Forgets every resource but those with these uids.
    pub(super) fn retain(&self, uids: &HashSet<String>) {
        match self {
            Self::Pods(pods) => pods.retain(uids),
            Self::InProcess(workers) => workers.retain(uids),
        }
    }

    /// Makes the objects that the resource's workers need.
    pub(super) async fn ensure(
        &self,
        object: &DynamicObject,
        declared: &Declared,
    ) -> Result<(), Setback> {
        match self {
            Self::Pods(pods) => pods.ensure(object, declared).await,
            Self::InProcess(_) => Ok(()),
        }
    }

    pub(super) fn observe(&self, object: &DynamicObject) -> Observed {
        match self {
            Self::Pods(pods) => pods.observe(object),
            Self::InProcess(workers) => workers.observe(object),
        }
    }

    /// Stops the workers that cannot outlive the operator, and waits for them.
    pub(super) async fn stop(&self) {
        if let Self::InProcess(workers) = self {
            workers.stop().await;
        }
    }
}
