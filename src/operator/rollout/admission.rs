//! Finding out whether the admission policies are in force, by asking for what they must refuse.
//!
//! That they exist proves little: the API server takes a while to apply one, and lets requests pass if
//! it cannot evaluate it.

use std::time::Duration;

use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::Instant;

use super::observe::Subject;
use crate::store::Backoff;

/// Each policy refuses an object with this annotation, and quotes it.
const TEST: &str = "weir.dev/admission-test";
const RECHECK: Duration = Duration::from_secs(600);

/// What the policies were last found to do.
#[derive(Clone, Copy)]
pub struct InForce {
    pub gates_targets: bool,
    pub checks_authors: bool,
}

pub struct Admission {
    pub in_force: Option<InForce>,
    due: Instant,
    tested: usize,
    retries: Backoff,
}

impl Admission {
    pub fn new() -> Self {
        Self {
            in_force: None,
            tested: 0,
            due: Instant::now(),
            retries: Backoff::new(Duration::from_millis(50), Duration::from_secs(10)),
        }
    }

    /// Tests the policies with dry runs, if that is due. `subjects` are the targets that exist.
    pub async fn check(
        &mut self,
        rollouts: &Api<DynamicObject>,
        name: &str,
        subjects: Vec<&Subject>,
    ) {
        if subjects.is_empty() || (Instant::now() < self.due && subjects.len() <= self.tested) {
            return;
        }
        self.tested = subjects.len();
        let tests: Vec<_> =
            subjects.iter().map(|it| is_refused(&it.workloads, &it.target().name, name)).collect();
        let (order, author) =
            tokio::join!(futures::future::join_all(tests), is_refused(rollouts, name, name));
        let order = !order.contains(&false);
        self.in_force = Some(InForce { gates_targets: order, checks_authors: author });
        self.due =
            Instant::now() + if order && author { RECHECK } else { self.retries.next_pause() };
    }

    pub fn next(&self) -> Option<Duration> {
        self.in_force.and(self.due.checked_duration_since(Instant::now()))
    }
}

async fn is_refused(api: &Api<DynamicObject>, name: &str, rollout: &str) -> bool {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {TEST: rollout}}}));
    let answer = api.patch(name, &PatchParams::default().dry_run(), &patch).await;
    matches!(answer, Err(kube::Error::Api(status)) if status.message.contains(TEST))
}
