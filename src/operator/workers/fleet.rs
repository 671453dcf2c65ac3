//! What the driver needs of workers, wherever they run.

use std::collections::HashSet;

use kube::api::DynamicObject;

use super::{in_process::InProcess, pods::Pods};
use crate::{
    api::Problem,
    engine::{Declared, Report},
    operator::setback::Setback,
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
