//! The one-off commands: `weir run --once` and `weir hand-back`.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{buffer::Look, context::Context, flusher::Flusher, session::with_lease};
use crate::{
    api::{Problem, Reason},
    worker::Finding,
};

/// Flushes the rows that are there.
pub async fn flush(context: &Arc<Context>, stop: &CancellationToken) -> Finding {
    if let Some(may_evict) = context.redis.survey().await?.may_evict {
        tracing::warn!("{may_evict}");
    }
    context.sink.inspect().await?;
    with_lease(context, stop, |lease| async move {
        let before = Look::at(context).await?;
        let mut flusher = Flusher::take_over(context.clone(), lease).await?;
        flusher.drain(stop).await?;
        let now = jiff::Timestamp::now().as_millisecond();
        while must_wait(flusher.buffer.seal(now).await, stop).await? {}
        flusher.drain(stop).await?;
        flusher.buffer.unlock().await?;

        let after = Look::at(context).await?;
        let committed = after.ledger.committed - before.ledger.committed;
        let dead = after.dead.saturating_sub(before.dead);
        Ok(format!("{committed} rows committed, {dead} made dead letters"))
    })
    .await
}

/// Returns the unsent rows to the list.
pub async fn hand_back(context: &Arc<Context>, stop: &CancellationToken) -> Finding {
    let (give_up, patience) = (stop.child_token(), context.setup.lease_duration * 2);
    let timer = give_up.clone();
    let timer = tokio::spawn(async move {
        tokio::time::sleep(patience).await;
        timer.cancel();
    });
    let returned = with_lease(context, &give_up, |lease| async {
        timer.abort();
        let mut flusher = Flusher::take_over(context.clone(), lease).await?;
        let rows = flusher.buffer.ledger().backlog();
        while must_wait(flusher.buffer.hand_back().await, stop).await? {}
        flusher.buffer.unlock().await?;
        Ok(format!("{rows} rows returned to {:?}", context.setup.keys.list))
    });
    returned.await.map_err(|problem| match give_up.is_cancelled() {
        true => still_flushing(),
        false => problem,
    })
}

pub fn still_flushing() -> Problem {
    let message =
        "A worker is flushing. Set spec.suspend to true, or stop the worker, and try again.";
    Problem::new(Reason::CommandRefused, message)
}

/// Pauses and returns true if `attempt` found the old flusher holding its lock.
async fn must_wait(
    attempt: Result<(), Problem>,
    stop: &CancellationToken,
) -> Result<bool, Problem> {
    match attempt {
        Err(problem) if problem.reason == Reason::WaitingForLegacyLock && !stop.is_cancelled() => {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Ok(true)
        }
        attempt => attempt.map(|()| false),
    }
}
