//! Recording what has become of a batch.

use super::{Flusher, Outcome, Recorded};
use crate::{
    api::Problem,
    kinds::flush::{
        buffer::next_letters,
        fault::{TABLE_CHANGED, awaits_column},
        ledger::Ledger,
        notify,
        screen::BadRow,
        sink::{Attempt, Failure, Rejection},
    },
};

impl Flusher {
    pub(super) async fn settle(&mut self, outcome: Outcome) -> Result<(), Problem> {
        let Outcome { mut batch, result } = outcome;
        let positions = batch.positions.clone();
        let problem = match result {
            Ok(()) => return self.end_batch(batch, true).await,
            Err(Failure::Rejected(Rejection { culprit, .. })) if batch.screened.rows > 1 => {
                return self.buffer.update(|it| it.split(positions, culprit.map(u64::from))).await;
            }
            Err(Failure::Rejected(Rejection { fault, .. })) => {
                let bad = BadRow { index: 0, size: batch.screened.bytes, fault };
                if batch.room.admit(&bad, 0) {
                    self.context.search.lock().refused();
                    batch.screened.add_bad(vec![bad]);
                    return self.end_batch(batch, true).await;
                }
                self.buffer.dead_letters_full()
            }
            Err(Failure::Refused(problem)) => problem,
            Err(Failure::Unknown(problem)) => return Err(problem),
        };
        self.buffer.update(|ledger| ledger.withdraw(positions)).await?;
        Err(problem)
    }

    /// The batch's good rows are in the sink, and its bad ones are not. The sink has `confirmed` that,
    /// or else a person has.
    pub(super) async fn end_batch(
        &mut self,
        batch: Recorded,
        confirmed: bool,
    ) -> Result<(), Problem> {
        let (context, start) = (self.context.clone(), batch.positions.start);
        let Recorded { screened, schema, .. } = &batch;
        let ending = context.search.lock().end(self.buffer.ledger(), start, screened, schema);
        let done = ending.done;
        self.meets_many_bad_rows = screened.bad.len() * 5 > screened.rows as usize;
        let before = |index| screened.bad.partition_point(|bad| bad.index < index);
        let dead = &screened.bad[before(screened.lettered)..before(done)];
        let last_letters = self.write_all_but_the_last(&batch, dead).await?;

        let mut ledger = self.with_letters(last_letters, schema);
        ending.record(&mut ledger, start, screened, confirmed.then_some(schema));
        let stored = ledger.committed - self.buffer.ledger().committed;

        let notify = context.config.notify.as_ref().filter(|_| confirmed);
        let messages = notify.map_or(Vec::new(), |it| notify::messages(it, screened.counts()));
        let (first, rest) = messages.split_at(messages.len().min(notify::MESSAGES_AT_ONCE));
        self.buffer.save(ledger, start, last_letters, first).await?;
        let kept: u64 = screened.bad[before(done)..].iter().map(|bad| bad.size).sum();
        self.buffer.note_freed(screened.bytes - kept, dead);
        if done > 0 {
            context.status.committed(stored);
        }
        if let Some(notify) = notify
            && let Err(problem) =
                notify::publish(&context.redis, &context.config.keys.list, &notify.channel, rest)
                    .await
        {
            context.status.notification_failed(&problem.message);
        }
        self.buffer.renew_lock().await.map(drop)
    }

    /// Writes dead letters a step at a time, and returns those for the step that ends the batch. Each
    /// step records how far it got, so that a successor writes none of them again.
    async fn write_all_but_the_last<'a>(
        &mut self,
        batch: &Recorded,
        mut dead: &'a [BadRow],
    ) -> Result<&'a [BadRow], Problem> {
        let (start, end) = (batch.positions.start, batch.positions.end);
        loop {
            let letters = next_letters(&mut dead);
            let Some(next) = dead.first() else { return Ok(letters) };
            let mut ledger = self.with_letters(letters, &batch.schema);
            if batch.screened.good() > 0 {
                ledger.amend(start..end, Attempt { lettered: next.index, ..batch.attempt.clone() });
            } else {
                // Nothing is in the sink, so the rest need not stay one batch.
                let reached = start + u64::from(next.index);
                ledger.commit(start.max(ledger.start)..reached, 0);
                ledger.withdraw(reached..end);
            }
            self.buffer.save(ledger, start, letters, &[]).await?;
        }
    }

    /// The ledger, with a note if any of `letters` is to be tried again when `schema` changes.
    fn with_letters(&self, letters: &[BadRow], schema: &str) -> Ledger {
        let mut ledger = self.buffer.ledger().clone();
        for cause in letters.iter().map(|bad| &bad.fault.cause).filter(|it| awaits_column(it)) {
            ledger.dead.await_column(if cause == TABLE_CHANGED { "" } else { schema });
        }
        ledger
    }
}
