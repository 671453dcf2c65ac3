//! A running worker: it watches the stores, and flushes whenever it has the lease.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{buffer::Look, context::Context, flusher::Flusher};
use crate::{
    api::{Problem, Reason, Safety, buffer_flush::BufferFlushSpec},
    engine::Edits,
    store::{Backoff, lease::Lease},
};

const INSPECTION_PAUSE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// What one look at both stores found.
pub struct Inspection {
    /// The buffer.
    pub buffer: Result<Look, Problem>,
    /// Whether the sink can take batches once.
    pub sink: Result<Safety, Problem>,
}

/// Checks the buffer and the sink. It writes nothing.
pub async fn inspect(context: &Context) -> Inspection {
    let (buffer, sink) = tokio::join!(Look::at(context), context.sink.inspect());
    Inspection { buffer, sink: sink.map(|table| table.safety()) }
}

/// Runs until `stop`.
pub async fn run(
    context: Arc<Context>,
    mut edits: Edits<BufferFlushSpec>,
    stop: CancellationToken,
) {
    let (status, election) = (&context.status, context.election());
    let summary = format!("Flushing {:?} to {}.", context.config.keys.list, context.sink);
    status.begin(summary, context.config.batch.max_delay.0);
    let watch_stores = async {
        loop {
            status.inspected(inspect(&context).await);
            sleep(INSPECTION_PAUSE).await;
        }
    };
    // The config holds all that a flusher goes by, so other edits only need acknowledging.
    let take_edits = async {
        loop {
            edits.next().await;
            status.report_again();
        }
    };
    let lead = |lease| serve(&context, lease, &stop);
    tokio::select! {
        () = watch_stores => {}
        () = take_edits => {}
        () = election.campaign(&stop, |standing| status.set_standing(standing), lead) => {}
    }
}

/// Flushes through every failure but the loss of the lease.
async fn serve(
    context: &Arc<Context>,
    lease: Arc<Lease>,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    let mut pauses = Backoff::new(POLL, Duration::from_secs(10));
    let mut settled = context.status.settled_batches();
    while let Err(problem) = flush(context, &lease, stop).await {
        if context.status.settled_batches() > settled {
            settled = context.status.settled_batches();
            pauses.reset();
        }
        match problem.reason {
            Reason::LeaseLost | Reason::StoreChanged | Reason::OwnedElsewhere => {
                return Err(problem);
            }
            // The old flusher may leave its lock free for moments only.
            Reason::WaitingForLegacyLock => pauses.reset(),
            _ => {}
        }
        context.status.set_problem(Some(problem));
        if !pauses.wait(stop).await {
            break;
        }
    }
    Ok(())
}

async fn flush(
    context: &Arc<Context>,
    lease: &Arc<Lease>,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    let (status, batch) = (&context.status, context.config.batch);
    let mut flusher = Flusher::take_over(context.clone(), lease.clone()).await?;
    flusher.drain(stop).await?;
    let (mut seal_due, mut lock_due) = (Instant::now(), Instant::now());
    while !stop.is_cancelled() {
        let (now, unsealed) = (Instant::now(), flusher.buffer.unsealed().await?);
        // Counted from the last seal, so that a row that finds the buffer idle does not wait at all.
        if unsealed >= batch.max_rows as u64 || (unsealed > 0 && now >= seal_due) {
            flusher.buffer.seal(status.unsealed_since()).await?;
            status.list_was_empty();
            seal_due = now + batch.max_delay.0;
            flusher.drain(stop).await?;
            continue;
        }
        if now >= lock_due {
            flusher.buffer.lock().await?;
            flusher.buffer.count_replicas().await?;
            flusher.look_for_awaited_columns().await?;
            lock_due = now + lease.duration() / 4;
        }
        if unsealed == 0 {
            status.list_was_empty();
        }
        status.set_problem(None);
        sleep(POLL.min(batch.max_delay.0)).await;
    }
    Ok(())
}
