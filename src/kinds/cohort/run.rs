//! The steps that write, which a refresh, a rollback and pruning share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{
    context::{Cohort, Context},
    indexes::{Indexes, Opening, disturbed},
    list::{Change, Digest, Members},
    refresh::{Action, Outcome},
    stored::Stored,
    sweep::find_stale,
};
use crate::{
    api::{Problem, cohort_sync::Publish},
    engine::Claimant,
    store::redis::Survey,
};

/// For a smaller first load, the order of its sweep makes no difference.
const WORTH_SWEEPING_FIRST: u64 = 20_000;

/// One cohort's work under its lease.
pub struct Run<'a> {
    context: &'a Arc<Context>,
    cohort: &'a Cohort,
    indexes: &'a Indexes<'a>,
    /// What the masters said at the start.
    survey: Survey,
    /// What Redis held at the start.
    pub stored: Stored<'a>,
}

/// What to publish.
pub struct Publication<'a> {
    /// The digest of the live set.
    pub from: Digest,
    /// The new version.
    pub wanted: &'a Members,
    /// What turns the one into the other.
    pub change: Change,
    /// How it reaches readers.
    pub publish: Publish,
    /// The version that it undoes, if it is a rollback.
    pub undoes: Option<&'a Digest>,
}

impl<'a> Run<'a> {
    /// Claims the cohort, and puts right what an interrupted run left.
    pub async fn begin(
        context: &'a Arc<Context>,
        cohort: &'a Cohort,
        indexes: &'a Indexes<'a>,
        claimant: &Claimant,
        is_in_table: Option<bool>,
    ) -> Result<Self, Problem> {
        let mut survey = context.survey().await?;
        if let Some(unsafe_to_write) = survey.may_evict.take() {
            return Err(unsafe_to_write);
        }
        let mut record = indexes.claim(claimant, is_in_table).await?;
        indexes.finish_interrupted().await?;
        if indexes.history.is_none() && indexes.tidy_history(&record).await? {
            record = indexes.record().await?;
        }
        let stored = Stored::new(context, cohort, record, &survey.lineage);
        Ok(Self { context, cohort, indexes, survey, stored })
    }

    /// Writes both indexes.
    pub async fn apply(&self, publication: Publication<'_>) -> Result<Action, Problem> {
        let Publication { from, wanted, change, publish, undoes } = publication;
        let (indexes, Stored { workspace, record, damage, .. }) = (self.indexes, &self.stored);
        let (added, removed) = (change.added.count, change.removed.count);
        let stage = publish == Publish::Atomic && added + removed > 0;
        let relink = damage.is_some() && added < wanted.count();
        let version = wanted.clone();
        let whole = match stage || relink {
            true => Some(workspace.run(move |workspace| version.to_list(workspace)).await?),
            false => None,
        };
        let change = Change {
            added: indexes.in_writing_order(change.added, workspace).await?,
            removed: indexes.in_writing_order(change.removed, workspace).await?,
        };

        // What was read is worth nothing if a master has changed since, and so is what was written.
        self.confirm_lineage().await?;
        let lineage = &self.survey.lineage;
        let opening = Opening { from: &from, to: &wanted.digest, undoes, damage: *damage, lineage };
        if let Some(sweep) = indexes.open(record, opening).await? {
            Box::pin(self.sweep_first_if_cheaper(&sweep, added)).await?;
        }
        let passes = u64::from(stage) + u64::from(relink);
        let progress = self.stored.progress.writing(added + removed + wanted.count() * passes);
        match whole.as_ref().filter(|_| stage) {
            Some(whole) => Box::pin(indexes.publish_atomically(whole, &change, &progress)).await?,
            None => indexes.publish_incrementally(&change, &progress).await?,
        }
        if let Some(whole) = whole.filter(|_| relink) {
            indexes.relink(&indexes.in_writing_order(whole, workspace).await?, &progress).await?;
        }
        self.confirm_lineage().await?;
        Ok(Action::Published { added, removed, repaired: *damage })
    }

    /// A sweep reads every key, and a load leaves no stale entry. So one that is about to make most of
    /// the keys sweeps before it does.
    async fn sweep_first_if_cheaper(&self, sweep: &str, added: u64) -> Result<(), Problem> {
        if self.stored.damage.is_some() || added < WORTH_SWEEPING_FIRST.max(self.survey.keys) {
            return Ok(());
        }
        find_stale(self.context, self.cohort, &CancellationToken::new(), |suspects| async move {
            self.indexes.reconcile(&Vec::from_iter(suspects.iter().map(Vec::as_slice))).await
        })
        .await?;
        self.indexes.mark_swept(sweep).await
    }

    async fn confirm_lineage(&self) -> Result<(), Problem> {
        match self.context.survey().await?.lineage == self.survey.lineage {
            true => Ok(()),
            false => Err(disturbed("Redis restarted or failed over during the refresh")),
        }
    }

    /// Records that both indexes hold `version`, and keeps that as the snapshot.
    pub async fn close(&self, version: Members, validator: Option<String>) -> Result<(), Problem> {
        self.indexes.close(&version, validator.as_deref()).await?;
        self.keep(version).await
    }

    /// Keeps `live`, which is the live set, as the snapshot.
    pub async fn keep(&self, live: Members) -> Result<(), Problem> {
        let keep = self.stored.workspace.run(move |workspace| {
            live.keep_as_snapshot(workspace);
            Ok(())
        });
        keep.await
    }

    /// Tidies the history, and says how the cohort stands after `action`.
    pub async fn end(&self, action: Action) -> Result<Outcome, Problem> {
        let record = self.indexes.record().await?;
        self.indexes.tidy_history(&record).await?;
        let sweep_due = record.sweep().map(str::to_owned);
        Ok(Outcome { action, members: record.live_size, digest: record.digest(), sweep_due })
    }
}
