//! Dead letters that wait for a column. They go back to the list when the table has gained it.

use super::Flusher;
use crate::{
    api::Problem,
    engine::dead_letters::{Letter, Streams},
    kinds::flush::{
        fault::awaits_column,
        json,
        sink::{Encoder, Table},
    },
};

impl Flusher {
    /// Looks at the table, if any dead letter waits for it to change.
    pub async fn look_for_awaited_columns(&mut self) -> Result<(), Problem> {
        if self.buffer.ledger().dead.awaiting.is_some() {
            self.inspect().await?;
        }
        Ok(())
    }

    /// Returns whether any went back. Each moves in one step, so it returns once whoever else requeues
    /// it, and this may be cut short and done again.
    pub(super) async fn retry_dead_letters(&mut self, table: &Table) -> Result<bool, Problem> {
        let schema = &table.attempt().schema;
        if self.buffer.ledger().dead.awaiting.as_ref().is_none_or(|it| it == schema) {
            return Ok(false);
        }
        let context = self.context.clone();
        let list = std::slice::from_ref(&context.config.keys.list);
        let (streams, mut encoder) = (Streams::new(&context.redis, list), table.encoder());
        let (mut after, mut returned, mut waiting) = (None, 0, 0);
        loop {
            let page = streams.page(after.as_deref()).await?;
            let Some(last) = page.last() else { break };
            after = Some(last.id.clone());
            let awaiting = page.iter().filter(|letter| awaits_column(&letter.text("cause")));
            let (ready, not_ready): (Vec<_>, Vec<_>) =
                awaiting.partition(|letter| has_its_columns(letter, &mut encoder));
            waiting += not_ready.len();
            returned += streams.remove_each(ready.iter().map(|it| &*it.id), true).await?;
        }
        if returned > 0 {
            let message = format!(
                "The table has changed, so {returned} dead letters that waited for a column are tried again."
            );
            context.status.notice("DeadLettersRetried", message);
        }
        self.buffer.update(|it| it.dead.awaiting = (waiting > 0).then(|| schema.clone())).await?;
        Ok(returned > 0)
    }
}

/// A row that has another fault by now goes back too, and gets a letter that names that one.
fn has_its_columns(letter: &Letter, encoder: &mut Encoder) -> bool {
    let mut fields = Vec::new();
    let fits = json::read_row(letter.element(), &mut fields).and_then(|_| encoder.check(&fields));
    !fits.is_err_and(|fault| awaits_column(&fault.cause))
}
