//! A running worker: it watches the stores, and flushes whenever it has the lease.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{buffer::Look, context::Context, flusher::Flusher};
use crate::{
    api::{Problem, Reason, Role},
    store::{
        Backoff,
        lease::{Lease, Standing},
    },
    worker::Safety,
};

const INSPECTION_PAUSE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// How long running inserts are waited for at a stop. Past it their outcomes are left unknown.
const GRACE: Duration = Duration::from_secs(15);

/// What one look at both stores found.
pub struct Inspection {
    /// Whether Redis may evict the buffer, and the buffer itself.
    pub redis: Result<(Safety, Look), Problem>,
    /// Whether the sink can take batches once.
    pub sink: Result<Safety, Problem>,
}

impl Inspection {
    /// Everything that is wrong.
    pub fn problems(self) -> Vec<Problem> {
        let verdicts = [self.redis.map(|(safety, _)| safety), self.sink];
        verdicts
            .into_iter()
            .filter_map(|it| it.map_or_else(Some, |it| it.problem().cloned()))
            .collect()
    }
}

/// Checks both stores. It writes nothing.
pub async fn inspect(context: &Context) -> Inspection {
    let redis = async {
        let safety = Standing::survey(&context.redis, &context.setup.keys.record).await?.safety();
        Ok((safety, Look::at(context).await?))
    };
    let (redis, sink) = tokio::join!(redis, context.sink.inspect());
    Inspection { redis, sink: sink.map(|table| table.safety()) }
}

/// Runs until `stop`.
pub async fn run(context: Arc<Context>, stop: CancellationToken) {
    let board = &context.board;
    let summary = format!("Flushing {:?} to {}.", context.setup.keys.list, context.sink);
    board.begin(summary, context.setup.batch.max_delay.0);
    let watch = async {
        loop {
            board.inspected(inspect(&context).await);
            sleep(INSPECTION_PAUSE).await;
        }
    };
    let compete = async {
        while !stop.is_cancelled() {
            let ended = with_lease(&context, &stop, |lease| serve(&context, lease, &stop)).await;
            board.set_role(Role::Standby);
            if let Err(problem) = ended {
                tracing::debug!("{problem}");
            }
            stop.run_until_cancelled(sleep(POLL * 5)).await;
        }
    };
    tokio::select! {
        () = watch => {}
        () = compete => {}
    }
}

/// Waits for the lease and runs `work`, which has some time to end by itself after `stop`.
pub async fn with_lease<T, F: Future<Output = Result<T, Problem>>>(
    context: &Context,
    stop: &CancellationToken,
    work: impl FnOnce(Arc<Lease>) -> F,
) -> Result<T, Problem> {
    let (setup, abort, begun) = (&context.setup, CancellationToken::new(), AtomicBool::new(false));
    let held = async {
        // Another resource's lease is not even asked for.
        abort.run_until_cancelled(Look::at(context)).await.transpose()?;
        let work = |lease| {
            begun.store(true, Relaxed);
            work(lease)
        };
        Lease::hold(&context.redis, &setup.keys.record, setup.lease_duration, &abort, work).await
    };
    let timer = async {
        stop.cancelled().await;
        sleep(if begun.load(Relaxed) { GRACE } else { Duration::ZERO }).await;
        abort.cancel();
        std::future::pending().await
    };
    tokio::select! {
        outcome = held => outcome,
        never = timer => never,
    }
}

/// Flushes through every failure but the loss of the lease.
async fn serve(
    context: &Arc<Context>,
    lease: Arc<Lease>,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    context.board.set_role(Role::Active);
    let mut pauses = Backoff::new(POLL, Duration::from_secs(10));
    let mut settled = context.board.settled_batches();
    while let Err(problem) = flush(context, &lease, stop).await {
        let settled_before = std::mem::replace(&mut settled, context.board.settled_batches());
        if settled > settled_before {
            pauses.reset();
        }
        match problem.reason {
            Reason::LeaseLost | Reason::OwnedElsewhere => return Err(problem),
            // The old flusher may leave its lock free for moments only.
            Reason::WaitingForLegacyLock => pauses.reset(),
            _ => {}
        }
        context.board.set_problem(Some(problem));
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
    let (board, batch) = (&context.board, context.setup.batch);
    let mut flusher = Flusher::take_over(context.clone(), lease.clone()).await?;
    flusher.drain(stop).await?;
    let (mut seal_due, mut lock_due) = (Instant::now(), Instant::now());
    while !stop.is_cancelled() {
        let (now, unsealed) = (Instant::now(), flusher.buffer.unsealed().await?);
        // Counted from the last seal, so that a row that finds the buffer idle does not wait at all.
        if unsealed >= batch.max_rows as u64 || (unsealed > 0 && now >= seal_due) {
            flusher.buffer.seal(board.unsealed_since()).await?;
            board.list_was_empty();
            seal_due = now + batch.max_delay.0;
            flusher.drain(stop).await?;
            continue;
        }
        if now >= lock_due {
            flusher.buffer.lock().await?;
            flusher.buffer.count_replicas().await?;
            lock_due = now + lease.duration() / 4;
        }
        if unsealed == 0 {
            board.list_was_empty();
        }
        board.set_problem(None);
        sleep(POLL.min(batch.max_delay.0)).await;
    }
    Ok(())
}
