//! Batches whose outcome is unknown.

use std::ops::Range;

use super::{Flusher, Read, Recorded};
use crate::{
    api::{Problem, Reason, annotation::APPROVE},
    kinds::flush::{
        screen::Selection,
        sink::{Attempt, Failure, Table},
    },
};

impl Flusher {
    /// Sends a batch again under its token, if the sink would still know it or a person has spoken.
    ///
    /// It holds the same rows as before, even if the table has changed. Otherwise a row that was left
    /// out then, and fits now, would be taken for stored.
    pub(super) async fn resolve(
        &mut self,
        positions: Range<u64>,
        first: Attempt,
    ) -> Result<(), Problem> {
        let token = self.buffer.ledger().token(&positions);
        let selection = match first.left_out.clone() {
            Some(left_out) => Selection::Recorded { left_out },
            None => Selection::Unchecked,
        };
        let Read { table, body, mut screened, .. } =
            self.read(positions.clone(), selection, None).await?;
        self.take_in(&table).await?;
        screened.lettered = first.lettered;
        let (schema, room) = (table.attempt().schema.clone(), self.buffer.room(0).await?);
        let mut batch = Recorded { positions, attempt: first.clone(), screened, schema, room };

        let case = case(&token, &first);
        let said = |word| self.context.config.approvals.contains(&format!("{word}:{case}"));
        if said("drop") || batch.screened.good() == 0 {
            return self.end_batch(batch, false).await;
        }
        let first = if said("resend") {
            let Attempt { left_out, lettered, resent, .. } = first;
            batch.attempt =
                Attempt { left_out, lettered, resent: resent + 1, ..table.attempt().clone() };
            None
        } else if let Some(cause) = table.why_it_may_not_know(&first) {
            return Err(held(&token, &first, &batch.positions, cause));
        } else {
            Some(first)
        };
        self.buffer.update(|it| it.amend(batch.positions.clone(), batch.attempt.clone())).await?;
        self.buffer.wait_for_replicas().await?;
        let outcome = self.send(table, body, batch, first).await;
        self.settle(outcome).await
    }
}

/// What `failure` says of a batch that may have landed at an earlier attempt.
pub fn after_resend(
    failure: Failure,
    table: &Table,
    token: &str,
    first: &Attempt,
    positions: &Range<u64>,
) -> Failure {
    match failure {
        Failure::Refused(problem) => Failure::Unknown(problem),
        Failure::Rejected(rejection) if !table.rules_out(first, &rejection) => {
            let fault = rejection.fault;
            let cause =
                format!("it may judge rows otherwise by now, and rejects the batch ({fault})");
            Failure::Unknown(held(token, first, positions, &cause))
        }
        failure => failure,
    }
}

/// What a person names in an approval.
fn case(token: &str, first: &Attempt) -> String {
    if first.resent == 0 { token.into() } else { format!("{token}:{}", first.resent) }
}

fn held(token: &str, first: &Attempt, positions: &Range<u64>, cause: &str) -> Problem {
    let case = case(token, first);
    let left_out = first.left_out.as_ref().map_or(0, Vec::len) as u64;
    let message = format!(
        "Look in the sink for the {} rows of batch {token}, which is also its query_id. If they are missing, set the annotation {APPROVE}=resend:{case}. If they are there, set {APPROVE}=drop:{case}. The sink cannot tell, because {cause}.",
        positions.end - positions.start - left_out
    );
    let approvals = vec![format!("resend:{case}"), format!("drop:{case}")];
    Problem { approvals, ..Problem::new(Reason::OutcomeUnknown, message) }
}
