//! The protocol that moves a segment's rows into the sink.
//!
//! A batch is recorded before it is sent, and stays recorded until its outcome is known. While one is
//! unknown nothing new is sent, so that Weir's own inserts do not push it out of the sink's window.

mod read;
mod resolve;
mod retry;
mod settle;

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use read::{Prepared, Read};
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    buffer::{Buffer, Room},
    context::Context,
    ledger::Ledger,
    screen::{Screened, Selection},
    search::Step,
    sink::{Attempt, Batch, Body, Failure, Table},
};
use crate::{
    api::{Problem, Reason},
    store::lease::Lease,
};

/// How many batches may start while an earlier one is still running.
const LEAD: u64 = 24;
/// How often replicas are counted while inserts are waited for.
const REPLICA_PAUSE: Duration = Duration::from_secs(1);

/// Flushes one buffer while its lease is held. After an error it is of no more use.
pub struct Flusher {
    /// The buffer.
    pub buffer: Buffer,
    context: Arc<Context>,
    sends: JoinSet<(u64, Outcome)>,
    /// The batches in `sends` by their serial numbers, each with its room in the dead letters.
    running: BTreeMap<u64, Room>,
    /// The serial number of the next.
    serial: u64,
    /// If so, a batch has no more rows than may be bad, since Postgres would go through them in vain.
    meets_many_bad_rows: bool,
    prepared: Option<Prepared>,
}

/// A batch that the ledger has as sent.
struct Recorded {
    positions: Range<u64>,
    attempt: Attempt,
    screened: Screened,
    /// The schema that judged its rows this time.
    schema: String,
    /// What is left for rows that the sink itself refuses.
    room: Room,
}

struct Outcome {
    batch: Recorded,
    result: Result<(), Failure>,
}

impl Flusher {
    /// Claims the buffer, and settles the batches that an earlier holder left unknown.
    pub async fn take_over(context: Arc<Context>, lease: Arc<Lease>) -> Result<Self, Problem> {
        let buffer = Buffer::claim(context.clone(), lease).await?;
        context.search.lock().resume();
        let mut flusher = Self {
            buffer,
            context,
            sends: JoinSet::new(),
            running: BTreeMap::new(),
            serial: 0,
            meets_many_bad_rows: false,
            prepared: None,
        };
        while let Some((positions, first)) = flusher.buffer.ledger().first_sent() {
            Box::pin(flusher.resolve(positions, first)).await?;
        }
        Ok(flusher)
    }

    /// Flushes the segment to its end, or until `stop`. Even after an error, it waits for the
    /// inserts that are running, so that their outcomes are known.
    pub async fn drain(&mut self, stop: &CancellationToken) -> Result<(), Problem> {
        let mut drained = Box::pin(self.pump(stop)).await;
        while let Some(ended) = self.sends.join_next().await {
            drained = drained.and(self.finish(ended).await);
        }
        drained
    }

    async fn pump(&mut self, stop: &CancellationToken) -> Result<(), Problem> {
        while !stop.is_cancelled() && self.buffer.ledger().length() > 0 {
            if let Some(ended) = self.sends.try_join_next() {
                self.finish(ended).await?;
            } else if self.has_lane() && self.buffer.ledger().has_waiting() {
                self.start_batch().await?;
            } else if !self.sends.is_empty() {
                match timeout(REPLICA_PAUSE, self.sends.join_next()).await {
                    Ok(Some(ended)) => self.finish(ended).await?,
                    // A replica can come and be promoted while an insert waits.
                    _ => drop(self.buffer.count_replicas().await?),
                }
            } else {
                self.judge_deferred().await?;
            }
        }
        Ok(())
    }

    fn has_lane(&self) -> bool {
        let lanes = match self.buffer.ledger().deferred() {
            0 => self.context.config.batch.in_flight as usize,
            _ => 1,
        };
        self.running.len() < lanes
            && self.running.keys().next().is_none_or(|it| self.serial - it < LEAD)
    }

    async fn start_batch(&mut self) -> Result<(), Problem> {
        let limits = self.context.config.batch;
        let next = self.context.search.lock().next(self.buffer.ledger(), limits.in_flight == 1);
        let Some(Range { start, end }) = next else { return Ok(()) };
        let mut room = self.buffer.room(self.running.values().map(Room::bytes).sum()).await?;
        let most_rows = if self.meets_many_bad_rows { room.letters() as u64 } else { u64::MAX };
        let offered = start..end.min(start + most_rows.min(limits.max_rows as u64));
        let selection = Selection::New { max_bytes: limits.max_bytes.0, room };
        let prepared = self.prepared.take().filter(Prepared::is_fresh);
        let Read { table, body, screened, is_stale } =
            self.read(offered, selection, prepared).await?;
        self.prepared = Some(Prepared::of(&table));
        if self.take_in(&table).await? || is_stale {
            return Ok(());
        }
        if screened.rows == 0 {
            return Err(self.buffer.dead_letters_full());
        }
        screened.bad.iter().for_each(|bad| room.spend(bad));

        let positions = start..start + u64::from(screened.rows);
        let left_out = Some(screened.bad.iter().map(|bad| bad.index).collect());
        let attempt = Attempt { left_out, ..table.attempt().clone() };
        self.buffer.update(|ledger| ledger.begin(positions.clone(), attempt.clone())).await?;
        let batch = Recorded { positions, schema: attempt.schema.clone(), attempt, screened, room };
        if batch.screened.good() == 0 {
            return self.settle(Outcome { batch, result: Ok(()) }).await;
        }
        if let Err(problem) = self.buffer.wait_for_replicas().await {
            return self.settle(Outcome { batch, result: Err(Failure::Refused(problem)) }).await;
        }
        let (serial, send) = (self.serial, self.send(table, body, batch, None));
        self.sends.spawn(async move { (serial, send.await) });
        self.running.insert(serial, room);
        self.serial += 1;
        Ok(())
    }

    /// Inserts a batch. `first` is the first of its earlier attempts, if any may have landed.
    fn send(
        &self,
        table: Table,
        body: Body,
        mut batch: Recorded,
        first: Option<Attempt>,
    ) -> impl Future<Output = Outcome> + use<> {
        let (context, lease) = (self.context.clone(), self.buffer.lease.clone());
        let ledger = self.buffer.ledger();
        let (stream, segment) = (ledger.stream.clone(), ledger.segment.clone());
        let token = ledger.token(&batch.positions);
        async move {
            let Recorded { screened, room, schema, positions, .. } = &mut batch;
            let sent = Batch { stream, segment, token: token.clone(), screened, room: *room };
            let mut result =
                table.insert(&sent, body, lease).await.map(|bad| screened.add_bad(bad));
            // A rejection speaks of the rows only if the schema stood still during the attempt.
            if matches!(result, Err(Failure::Rejected(_)))
                && (screened.rows == 1 || first.is_some())
            {
                match context.sink.inspect().await {
                    Ok(now) if now.attempt().schema == *schema => {}
                    Ok(_) => result = Err(Failure::Refused(schema_changed())),
                    Err(problem) => result = Err(Failure::Refused(problem)),
                }
            }
            if let Some(first) = first {
                result = result
                    .map_err(|it| resolve::after_resend(it, &table, &token, &first, positions));
            }
            Outcome { batch, result }
        }
    }

    async fn finish(
        &mut self,
        ended: Result<(u64, Outcome), tokio::task::JoinError>,
    ) -> Result<(), Problem> {
        let (serial, outcome) =
            ended.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
        self.running.remove(&serial);
        self.settle(outcome).await
    }

    async fn judge_deferred(&mut self) -> Result<(), Problem> {
        self.inspect().await?;
        let mut ledger = self.buffer.ledger().clone();
        if ledger.has_waiting() {
            return Ok(());
        }
        let step = self.context.search.lock().step(&mut ledger);
        match step {
            Step::Retry => self.buffer.update(|stored| *stored = ledger).await,
            Step::Extend => self.buffer.extend().await,
            Step::GiveUp(fault) => {
                let example = fault.as_ref().map(|it| format!(" One of them: {it}"));
                let message = format!(
                    "{} takes none of the waiting rows, so none is made a dead letter: they wait until it takes one. Correct the table or the producers.{}",
                    self.context.sink,
                    example.unwrap_or_default()
                );
                Err(Problem::new(fault.map_or(Reason::SinkRejectsRows, |it| it.reason), message))
            }
        }
    }

    async fn inspect(&mut self) -> Result<(), Problem> {
        let table = self.context.sink.inspect().await?;
        self.take_in(&table).await.map(drop)
    }

    /// If the table has changed, has the rows that did not fit it tried again. Returns whether any are.
    async fn take_in(&mut self, table: &Table) -> Result<bool, Problem> {
        let has_deferred =
            self.context.search.lock().meet(self.buffer.ledger(), &table.attempt().schema);
        if has_deferred {
            self.buffer.update(Ledger::reconsider).await?;
        }
        Ok(self.retry_dead_letters(table).await? || has_deferred)
    }
}

fn schema_changed() -> Problem {
    Problem::new(Reason::SinkFailed, "The table changed during an insert, which is tried again.")
}
