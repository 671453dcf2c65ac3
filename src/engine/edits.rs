//! Edits that reach a worker while it works.

use tokio::sync::watch;

use super::{Assignment, Reporter};
use crate::api::Spec;

/// A worker's assignment as it changes. Reports speak for an edit only once the worker has taken it.
pub struct Edits<S> {
    assignments: watch::Receiver<Assignment<S>>,
    reporter: Reporter,
}

impl<S: Spec> Edits<S> {
    pub(super) fn new(assignments: watch::Receiver<Assignment<S>>, reporter: Reporter) -> Self {
        let mut edits = Self { assignments, reporter };
        edits.current();
        edits
    }

    /// Takes the assignment as it is now.
    pub fn current(&mut self) -> Assignment<S> {
        let assignment = self.assignments.borrow_and_update().clone();
        self.reporter.speak_for(&assignment);
        assignment
    }

    /// Waits for an edit, and takes it.
    pub async fn next(&mut self) -> Assignment<S> {
        changed(&mut self.assignments).await;
        self.current()
    }
}

/// Waits for a new value. Once the sender is gone, the last one stands.
pub(super) async fn changed<T>(values: &mut watch::Receiver<T>) {
    if values.changed().await.is_err() {
        std::future::pending().await
    }
}
