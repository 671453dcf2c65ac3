//! The one-off commands: `weir run --once`, `check --connect`, `dead-letters` and `hand-back`.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{buffer::Look, config::claim, context::Context, flusher::Flusher, worker::inspect};
use crate::{
    api::{Problem, Reason, buffer_flush::BufferFlushSpec},
    engine::{Assignment, DeadLetters, Finding, Host, dead_letters},
    store::redis::{Redis, RedisSettings},
};

/// Checks both stores, and returns everything that is wrong.
pub async fn check(assignment: &Assignment<BufferFlushSpec>) -> Vec<Problem> {
    let context = match Context::alone(assignment) {
        Ok(context) => context,
        Err(problem) => return vec![problem],
    };
    let election = context.election();
    let (survey, found) = tokio::join!(election.survey(), inspect(&context));
    let redis = survey.and_then(|survey| found.buffer.map(|_| survey.safety()));
    let verdicts = [redis, found.sink].into_iter();
    verdicts.filter_map(|it| it.map_or_else(Some, |safety| safety.problem().cloned())).collect()
}

/// Works on the dead letters. It needs no sink.
pub async fn dead_letters(
    assignment: &Assignment<BufferFlushSpec>,
    asked: &DeadLetters,
) -> Result<Vec<String>, Problem> {
    let redis = Redis::new(RedisSettings::resolve(&assignment.spec.redis, &assignment.secrets)?);
    dead_letters::run(&redis, &[claim(assignment)], asked).await
}

/// Flushes the rows that are there.
pub async fn once(assignment: &Assignment<BufferFlushSpec>, stop: &CancellationToken) -> Finding {
    let context = &Context::alone(assignment)?;
    if let Some(may_evict) = context.redis.survey().await?.may_evict {
        tracing::warn!("{may_evict}");
    }
    context.sink.inspect().await?;
    context
        .election()
        .with_lease(stop, |lease| async move {
            let before = Look::at(context).await?;
            let mut flusher = Flusher::take_over(context.clone(), lease).await?;
            flusher.drain(stop).await?;
            flusher.look_for_awaited_columns().await?;
            let now = jiff::Timestamp::now().as_millisecond();
            while must_wait(flusher.buffer.seal(now).await, stop).await? {}
            flusher.drain(stop).await?;
            flusher.buffer.unlock().await?;

            let after = Look::at(context).await?;
            let committed = after.ledger.committed - before.ledger.committed;
            let dead = flusher.buffer.letters_written;
            Ok(format!("{committed} rows committed, {dead} made dead letters"))
        })
        .await
}

/// Returns the unsent rows to the list.
pub async fn hand_back(
    assignment: &Assignment<BufferFlushSpec>,
    host: &Host,
    stop: &CancellationToken,
) -> Finding {
    // Unless the command came with files, this is the worker itself.
    if host.files.is_none() && !assignment.spec.common.suspend {
        return Err(still_flushing());
    }
    let context = Context::alone(assignment)?;
    let election = context.election();
    let (give_up, patience) = (stop.child_token(), context.config.lease_duration * 2);
    let timer = give_up.clone();
    let timer = tokio::spawn(async move {
        tokio::time::sleep(patience).await;
        timer.cancel();
    });
    let returned = election.with_lease(&give_up, |lease| async {
        timer.abort();
        let mut flusher = Flusher::take_over(context.clone(), lease).await?;
        let rows = flusher.buffer.ledger().backlog();
        while must_wait(flusher.buffer.hand_back().await, stop).await? {}
        flusher.buffer.unlock().await?;
        Ok(format!("{rows} rows returned to {:?}", context.config.keys.list))
    });
    returned.await.map_err(|problem| match give_up.is_cancelled() {
        true => still_flushing(),
        false => problem,
    })
}

fn still_flushing() -> Problem {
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
