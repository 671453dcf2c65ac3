//! The protocol that moves a segment's rows into the sink.
//!
//! A batch is recorded before it is sent, and stays recorded until its outcome is known. While one is
//! unknown nothing new is sent, so that Weir's own inserts do not push it out of the sink's window.

use std::{collections::BTreeSet, ops::Range, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    buffer::Buffer,
    context::Context,
    ledger::Ledger,
    notify,
    rows::{Row, Screened},
    sink::{Attempt, Batch, Failure, Rejection, Table},
};
use crate::{
    api::{Problem, Reason, annotation::APPROVE},
    store::lease::Lease,
};

/// How many batches may start while an earlier one is still running.
const LEAD: u64 = 24;
/// The most rejected rows in a row that are tried one by one.
const PATIENCE: u64 = 100;
/// How often replicas are counted while inserts are waited for.
const REPLICA_PAUSE: Duration = Duration::from_secs(1);

/// Flushes one buffer while its lease is held. After an error it is of no more use.
pub struct Flusher {
    /// The buffer.
    pub buffer: Buffer,
    context: Arc<Context>,
    sends: JoinSet<(u64, Outcome)>,
    /// The serial numbers of the batches in `sends`, and the next one.
    running: BTreeSet<u64>,
    serial: u64,
    /// The schema that the last batch met.
    schema: String,
    /// Why the sink last rejected one.
    rejection: Rejection,
    /// Whether newer rows have been fetched, since the last commit, in search of one that lands.
    extended: bool,
    /// Whether each deferred row is being tried, where the search had passed over some.
    thorough: bool,
}

struct Outcome {
    positions: Range<u64>,
    schema: String,
    result: Result<Screened, Failure>,
}

impl Flusher {
    /// Claims the buffer, and settles the batches that an earlier holder left unknown.
    pub async fn take_over(context: Arc<Context>, lease: Arc<Lease>) -> Result<Self, Problem> {
        let buffer = Buffer::claim(context.clone(), lease).await?;
        let mut flusher = Self {
            buffer,
            context,
            sends: JoinSet::new(),
            running: BTreeSet::new(),
            serial: 0,
            schema: String::new(),
            rejection: Rejection::new(""),
            extended: false,
            thorough: false,
        };
        while let Some((positions, first)) = flusher.buffer.ledger().first_sent() {
            flusher.resolve(positions, first).await?;
        }
        Ok(flusher)
    }

    /// Flushes the segment to its end, or until `stop`. Even after an error, it waits for the
    /// inserts that are running, so that their outcomes are known.
    pub async fn drain(&mut self, stop: &CancellationToken) -> Result<(), Problem> {
        let mut drained = self.pump(stop).await;
        while let Some(ended) = self.sends.join_next().await {
            drained = drained.and(self.finish(ended).await);
        }
        drained
    }

    async fn pump(&mut self, stop: &CancellationToken) -> Result<(), Problem> {
        while !stop.is_cancelled() && self.buffer.ledger().length() > 0 {
            if let Some(ended) = self.sends.try_join_next() {
                self.finish(ended).await?;
            } else if self.has_room() && self.buffer.ledger().has_waiting() {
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

    fn has_room(&self) -> bool {
        let lanes = match self.buffer.ledger().deferred() {
            0 => self.context.config.batch.in_flight as usize,
            _ => 1,
        };
        self.running.len() < lanes && self.running.first().is_none_or(|it| self.serial - it < LEAD)
    }

    async fn start_batch(&mut self) -> Result<(), Problem> {
        let (table, limits) = (self.inspect().await?, self.context.config.batch);
        // Passing over rows gives up their order, so a flusher that keeps it tries each for longer.
        let patience = if limits.in_flight == 1 || self.thorough { PATIENCE } else { 4 };
        let Some(Range { start, end }) = self.buffer.ledger().next(patience) else { return Ok(()) };
        let end = end.min(start + limits.max_rows as u64);
        let rows = self.buffer.read(start..end, limits.max_bytes.0).await?;
        let positions = start..start + rows.len() as u64;

        self.buffer.update(|it| it.begin(positions.clone(), table.attempt().clone())).await?;
        if let Err(problem) = self.buffer.wait_for_replicas().await {
            self.buffer.update(|ledger| ledger.withdraw(positions)).await?;
            return Err(problem);
        }
        let (serial, send) = (self.serial, self.send(table, positions, rows, None));
        self.sends.spawn(async move { (serial, send.await) });
        self.running.insert(serial);
        self.serial += 1;
        Ok(())
    }

    /// Sends a batch again under its token, if the sink would still know it or a person has spoken.
    async fn resolve(&mut self, positions: Range<u64>, first: Attempt) -> Result<(), Problem> {
        let rows = self.buffer.read(positions.clone(), u64::MAX).await?;
        let (table, token) = (self.inspect().await?, self.buffer.ledger().token(&positions));
        let case = case(&token, &first);
        let said = |word| self.context.config.approvals.contains(&format!("{word}:{case}"));
        if said("drop") {
            let screened = super::rows::screen(&rows, None, |_, _| Ok(()));
            let result = Ok(Screened { malformed: screened.malformed, ..Screened::default() });
            return self.settle(Outcome { positions, schema: first.schema, result }).await;
        }
        let (mut attempt, resent) = (table.attempt().clone(), first.resent + 1);
        let first = match said("resend") {
            true => None,
            false => match table.why_it_may_not_know(&first) {
                None => Some(first),
                Some(cause) => return Err(held(&token, &first, &positions, cause)),
            },
        };
        attempt.resent = resent;
        let attempt = first.clone().unwrap_or(attempt);
        self.buffer.update(|ledger| ledger.restart(positions.clone(), attempt)).await?;
        self.buffer.wait_for_replicas().await?;
        let outcome = self.send(table, positions, rows, first).await;
        self.settle(outcome).await
    }

    /// Inserts a batch. `first` is the first of its earlier attempts, if any may have landed.
    fn send(
        &self,
        table: Table,
        positions: Range<u64>,
        rows: Vec<Row>,
        first: Option<Attempt>,
    ) -> impl Future<Output = Outcome> + use<> {
        let (context, lease) = (self.context.clone(), self.buffer.lease.clone());
        let ledger = self.buffer.ledger();
        let (token, alone) = (ledger.token(&positions), rows.len() == 1);
        let batch = Batch {
            stream: ledger.stream.clone(),
            segment: ledger.segment.clone(),
            token: token.clone(),
            count_by: context.config.notify.as_ref().and_then(|notify| notify.count_by.clone()),
            rows,
        };
        async move {
            let schema = table.attempt().schema.clone();
            let mut result = table.insert(batch, lease).await;
            // A rejection speaks of the rows only if the schema stood still during the attempt.
            if matches!(result, Err(Failure::Rejected(_))) && (alone || first.is_some()) {
                match context.sink.inspect().await {
                    Ok(now) if now.attempt().schema == schema => {}
                    Ok(_) => result = Err(Failure::Refused(schema_changed())),
                    Err(problem) => result = Err(Failure::Refused(problem)),
                }
            }
            let result = result.map_err(|failure| match (failure, first) {
                (Failure::Refused(problem), Some(_)) => Failure::Unknown(problem),
                (Failure::Rejected(Rejection { error, .. }), Some(first))
                    if !table.rules_out(&first) =>
                {
                    let cause = format!(
                        "it may judge rows otherwise by now, and rejects the batch ({error})"
                    );
                    Failure::Unknown(held(&token, &first, &positions, &cause))
                }
                (failure, _) => failure,
            });
            Outcome { positions, schema, result }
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

    async fn settle(
        &mut self,
        Outcome { positions, schema, result }: Outcome,
    ) -> Result<(), Problem> {
        let (mut ledger, start) = (self.buffer.ledger().clone(), positions.start);
        match result {
            Ok(Screened { objects, malformed, counts, .. }) => {
                ledger.commit(positions, objects, &schema);
                let dead =
                    malformed.into_iter().map(|(index, error)| (start + index as u64, error));
                let context = self.context.clone();
                let (keys, notify) = (&context.config.keys, context.config.notify.as_ref());
                let messages =
                    notify.map_or(Vec::new(), |notify| notify::messages(notify, &counts));
                let (first, rest) = messages.split_at(messages.len().min(notify::MESSAGES_AT_ONCE));
                self.buffer.save_and_publish(ledger, dead.collect(), first).await?;
                if objects > 0 {
                    (self.extended, self.thorough) = (false, false);
                }
                context.status.committed(objects);
                if let Some(notify) = notify
                    && let Err(problem) =
                        notify::publish(&context.redis, &keys.list, &notify.channel, rest).await
                {
                    context.status.notification_failed(&problem.message);
                }
                self.buffer.renew_lock().await.map(drop)
            }
            Err(Failure::Rejected(rejection)) => {
                let (culprit, error) = (rejection.culprit, rejection.error.clone());
                let bad = ledger.reject(positions, culprit.map(|index| index as u64), &schema);
                self.rejection = rejection;
                self.buffer.save(ledger, Vec::from_iter(bad.then_some((start, error)))).await
            }
            Err(Failure::Refused(problem)) => {
                self.buffer.update(|ledger| ledger.withdraw(positions)).await?;
                Err(problem)
            }
            Err(Failure::Unknown(problem)) => Err(problem),
        }
    }

    /// Only deferred rows are left. Either they are bad, or the sink takes no rows at all.
    async fn judge_deferred(&mut self) -> Result<(), Problem> {
        self.inspect().await?;
        let mut ledger = self.buffer.ledger().clone();
        if ledger.has_waiting() || ledger.give_benefit_of_doubt(&self.schema) {
            return self.buffer.save(ledger, Vec::new()).await;
        }
        if !self.extended {
            self.extended = true;
            return self.buffer.extend().await;
        }
        if ledger.deferred() <= PATIENCE && !self.thorough {
            self.thorough = true;
            return self.buffer.update(Ledger::reconsider).await;
        }
        let message = format!(
            "{} takes none of the waiting rows, so none is made a dead letter: they wait until it takes one. Correct the table or the producers. It said: {}",
            self.context.sink, self.rejection.error
        );
        Err(Problem::new(self.rejection.reason, message))
    }

    async fn inspect(&mut self) -> Result<Table, Problem> {
        let table = self.context.sink.inspect().await?;
        let before = std::mem::replace(&mut self.schema, table.attempt().schema.clone());
        if before != self.schema && self.buffer.ledger().deferred() > 0 {
            self.buffer.update(Ledger::reconsider).await?;
        }
        Ok(table)
    }
}

fn schema_changed() -> Problem {
    Problem::new(Reason::SinkFailed, "The table changed during an insert, which is tried again.")
}

/// What a person names in an approval.
fn case(token: &str, first: &Attempt) -> String {
    if first.resent == 0 { token.into() } else { format!("{token}:{}", first.resent) }
}

fn held(token: &str, first: &Attempt, positions: &Range<u64>, cause: &str) -> Problem {
    let case = case(token, first);
    let message = format!(
        "Look in the sink for the {} rows of batch {token}, which is also its query_id. If they are missing, set the annotation {APPROVE}=resend:{case}. If they are there, set {APPROVE}=drop:{case}. The sink cannot tell, because {cause}.",
        positions.end - positions.start
    );
    let approvals = vec![format!("resend:{case}"), format!("drop:{case}")];
    Problem { approvals, ..Problem::new(Reason::OutcomeUnknown, message) }
}
