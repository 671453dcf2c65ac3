//! Passing a slot, with its connection, straight to its org's next delivery.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Claimer;
use crate::{
    api::Problem,
    kinds::budget::{
        config::Plan,
        deliver::{Kept, Outcome},
        queue::{Delivery, array},
    },
};

/// The connections are closed if the queue takes longer to answer, since their leases could run out.
const LONGEST_WAIT: Duration = Duration::from_millis(300);

/// The connection of a delivery that is done.
pub struct Idle {
    pub token: i64,
    pub org: String,
    /// The plan that it was opened under.
    pub plan: Arc<Plan>,
    pub kept: Kept,
}

impl Claimer<'_> {
    /// Starts a delivery on each idle connection that can have one, and returns how many. Whatever
    /// happens, no connection is left idle, so the slots of the deliveries that have ended may be freed.
    pub(super) async fn hand_over(&mut self, stop: &CancellationToken) -> Result<usize, Problem> {
        let mut idle = std::mem::take(&mut self.idle);
        let may_go_on = self.room(stop) >= idle.len() && idle.iter().all(|it| self.is_current(it));
        let jobs = idle.first().and_then(|it| Some(it.plan.route.as_ref()?.jobs_per_delivery));
        let Some(jobs) = jobs.filter(|_| may_go_on) else {
            close(idle).await;
            return Ok(0);
        };

        let (queue, done) = (self.queue.clone(), array(idle.iter().map(|it| it.token)));
        let ended: Vec<_> = idle.iter().map(|it| (it.token, it.org.clone())).collect();
        let call = self.numbered(format!("weir.hand_over({}, {done}, {jobs})", queue.quoted));
        let (asked, mut call) = (Instant::now(), pin!(queue.all::<Delivery>(call)));
        let next = match timeout(LONGEST_WAIT, &mut call).await {
            Ok(answer) => answer?,
            Err(_) => {
                idle.clear();
                call.await?
            }
        };

        for (token, _) in ended.iter().filter(|(_, org)| next.iter().any(|it| it.org == *org)) {
            self.ended.retain(|(other, _)| other != token);
            self.forget(*token, &Outcome::Done);
        }
        // The plan may have changed during the call, and with it the sink.
        idle.retain(|it| self.is_current(it));
        let count = next.len();
        for delivery in next {
            let place = idle.iter().position(|it| it.org == delivery.org);
            self.hold(&delivery, asked);
            self.start(delivery, place.map(|place| idle.swap_remove(place).kept), stop);
        }
        close(idle).await;
        Ok(count)
    }

    fn is_current(&self, idle: &Idle) -> bool {
        self.plans.borrow().as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &idle.plan))
    }
}

async fn close(idle: Vec<Idle>) {
    // One that does not close in time is dropped, which closes its socket.
    let _ = timeout(LONGEST_WAIT, join_all(idle.into_iter().map(|it| it.kept.close()))).await;
}
