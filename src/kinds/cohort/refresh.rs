//! The protocol that brings one cohort in Redis up to date with its source.

use std::sync::Arc;

use super::{
    activity::{Activity, Counted},
    context::{Cohort, Context},
    indexes::{Damage, Indexes, Record, disturbed, scan_set},
    job::Goal,
    lanes::Lane,
    list::{Change, Digest, List, Sorter, Workspace, diff},
    progress::Progress,
    removal::{self, Hold, Proposal},
    source::{Download, Source},
};
use crate::{
    api::{Problem, cohort_sync::Publish},
    engine::Claimant,
};

/// How a refresh ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// What it did.
    pub action: Action,
    /// The size of the live set.
    pub members: u64,
    /// The digest of the live set, if that is known.
    pub digest: Option<Digest>,
    /// Names the sweep that must follow, if one must.
    pub sweep_due: Option<String>,
}

impl Outcome {
    /// The two as one. What this one published or repaired is still told.
    pub fn followed_by(self, later: Self) -> Self {
        match (&self.action, &later.action) {
            (Action::Published { .. }, Action::Published { .. } | Action::Unchanged) => {
                Self { action: self.action, ..later }
            }
            _ => later,
        }
    }
}

/// What a refresh did.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Redis already had the source's version.
    Unchanged,
    /// Nothing, because the version needs approval.
    Held(Hold),
    /// It changed Redis to the source's version.
    Published {
        /// How many members came in.
        added: u64,
        /// How many went.
        removed: u64,
        /// Why it also wrote every reverse entry again, if it did.
        repaired: Option<Damage>,
    },
}

/// Brings one cohort in Redis up to date with its source.
pub async fn refresh(
    context: &Context,
    cohort: &Cohort,
    indexes: &Indexes<'_>,
    goal: &Goal,
    approved: &[String],
    lane: &mut Lane<'_>,
    activity: &Arc<Activity>,
) -> Result<Outcome, Problem> {
    let mut run = Run::begin(context, cohort, indexes, &goal.claimant).await?;
    let validator = run.trusted_digest().and(run.record.validator());
    let Some(download) = lane.wait_for(goal.source.open(validator)).await? else {
        indexes.mark_synced().await?;
        return run.end(Action::Unchanged).await;
    };
    let (wanted, validator, current) = run.read_both(download, &goal.source, activity).await?;
    let Some(current) = current else {
        run.close(wanted, validator).await?;
        return run.end(Action::Unchanged).await;
    };
    let change = run.compare(&current, &wanted).await?;
    if let Some(hold) = run.review(&wanted, &change, current.count, goal, approved) {
        drop(change);
        run.keep(current).await?;
        return Ok(Outcome { sweep_due: None, ..run.end(Action::Held(hold)).await? });
    }
    drop(current);
    let action = run.apply(&wanted, change, goal.publish).await?;
    run.close(wanted, validator).await?;
    run.end(action).await
}

/// Takes every member of a cohort out of both indexes.
pub async fn empty_out(
    context: &Context,
    cohort: &Cohort,
    indexes: &Indexes<'_>,
) -> Result<Outcome, Problem> {
    let mut run = Run::begin(
        context,
        cohort,
        indexes,
        &Claimant { name: context.config.id.to_string(), take_over: None },
    )
    .await?;
    let (current, nobody) = (run.read_current().await?, List::empty(&run.workspace));
    let change = run.compare(&current, &nobody).await?;
    let action = run.apply(&nobody, change, Publish::Incremental).await?;
    run.close(nobody, None).await?;
    run.end(action).await
}

/// One refresh under way.
struct Run<'a> {
    context: &'a Context,
    indexes: &'a Indexes<'a>,
    workspace: Workspace,
    progress: Progress,
    /// The masters' lineage at the start.
    lineage: String,
    record: Record,
    damage: Option<Damage>,
}

impl<'a> Run<'a> {
    async fn begin(
        context: &'a Context,
        cohort: &Cohort,
        indexes: &'a Indexes<'a>,
        claimant: &Claimant,
    ) -> Result<Self, Problem> {
        let survey = context.redis.survey().await?;
        if let Some(unsafe_to_write) = survey.may_evict {
            return Err(unsafe_to_write);
        }
        let record = indexes.claim(claimant).await?;
        indexes.finish_interrupted().await?;
        let wiped = record.is_new() && context.scratch.has(&cohort.id);
        Ok(Self {
            context,
            indexes,
            workspace: context.workspace(cohort),
            progress: Progress::new(context.progress.as_ref(), &cohort.id),
            damage: record.damage(&survey.lineage).or(wiped.then_some(Damage::SetAltered)),
            lineage: survey.lineage,
            record,
        })
    }

    /// The digest of the live set, if no refresh is open and nothing speaks against it.
    fn trusted_digest(&self) -> Option<Digest> {
        self.record.digest().filter(|_| self.damage.is_none())
    }

    /// Reads the source and the current version side by side. If the source turns out to have the
    /// trusted digest, the current version is not needed and is None.
    async fn read_both(
        &self,
        download: Download,
        source: &Source,
        activity: &Arc<Activity>,
    ) -> Result<(List, Option<String>, Option<List>), Problem> {
        let read_wanted = async {
            let sink = Counted { sink: Sorter::new(&self.workspace), activity: activity.clone() };
            let (Counted { sink: sorter, .. }, validator) = tokio::select! {
                read = download.read_into(sink, self.progress.reading()) => read?,
                dry = source.runs_dry(|| activity.members_read()) => return Err(dry),
            };
            activity.set_waiting(false);
            self.progress.comparing();
            Ok::<_, Problem>((
                self.workspace.run(|workspace| sorter.finish(workspace)).await?,
                validator,
            ))
        };
        let mut read_current = std::pin::pin!(futures::future::maybe_done(self.read_current()));
        let (wanted, validator) = tokio::select! {
            wanted = read_wanted => wanted?,
            never = async { read_current.as_mut().await; std::future::pending().await } => never,
        };
        if self.trusted_digest().as_ref() == Some(&wanted.digest) {
            return Ok((wanted, validator, None));
        }
        read_current.as_mut().await;
        Ok((wanted, validator, read_current.take_output().transpose()?))
    }

    /// The snapshot if it can be trusted (warm), and otherwise one scan of the live set (cold).
    async fn read_current(&self) -> Result<List, Problem> {
        let size = self.record.live_size;
        if let Some(digest) = self.trusted_digest() {
            let snapshot =
                self.workspace.run(move |workspace| Ok(List::snapshot(workspace, &digest, size)));
            if let Some(snapshot) = snapshot.await? {
                return Ok(snapshot);
            }
        }
        let page_size = self.context.config.diff.scan_count;
        scan_set(&self.context.redis, &self.indexes.keys.set, size, page_size, &self.workspace)
            .await
    }

    async fn compare(&mut self, current: &List, wanted: &List) -> Result<Change, Problem> {
        if self.trusted_digest().is_some_and(|digest| digest != current.digest) {
            self.damage = Some(Damage::SetAltered);
        }
        let (current, wanted) = (current.clone(), wanted.clone());
        self.workspace.run(move |workspace| diff(workspace, &current, &wanted)).await
    }

    fn review(
        &self,
        wanted: &List,
        change: &Change,
        live: u64,
        goal: &Goal,
        approved: &[String],
    ) -> Option<Hold> {
        let closed = self.record.closed_size();
        // A cohort that is empty by approval stays so through a repair.
        if (closed, live, wanted.count) == (Some(0), 0, 0) {
            return None;
        }
        // A set that was lost, or left half changed, must not lower the bar.
        let closed = closed.unwrap_or(0);
        let removed = change.removed.count.max(closed.saturating_sub(wanted.count));
        let proposal = Proposal { current: live.max(closed), removed, wanted: wanted.count };
        let case = removal::case(&wanted.digest, self.record.closed_id());
        let mut hold = removal::review(proposal, &case, goal.removal_limit, approved)?;
        if let Some(damage) = self.damage.filter(|damage| *damage != Damage::SetAdopted) {
            hold.problem =
                hold.problem.about(format_args!("A repair ({}) waits too", damage.name()));
        }
        Some(hold)
    }

    async fn apply(
        &self,
        wanted: &List,
        change: Change,
        publish: Publish,
    ) -> Result<Action, Problem> {
        let (indexes, added, removed) = (self.indexes, change.added.count, change.removed.count);
        // What was read is worth nothing if a master has changed since, and so is what was written.
        self.confirm_lineage().await?;
        indexes.open(&self.record, self.damage, &self.lineage).await?;
        let stage = publish == Publish::Atomic && added + removed > 0;
        let relink = self.damage.is_some() && added < wanted.count;
        let progress = self
            .progress
            .writing(added + removed + wanted.count * (u64::from(stage) + u64::from(relink)));
        match stage {
            true => indexes.publish_atomically(wanted, &change, &progress).await?,
            false => indexes.publish_incrementally(&change, &progress).await?,
        }
        if relink {
            indexes.relink(wanted, &progress).await?;
        }
        self.confirm_lineage().await?;
        Ok(Action::Published { added, removed, repaired: self.damage })
    }

    async fn confirm_lineage(&self) -> Result<(), Problem> {
        match self.context.redis.survey().await?.lineage == self.lineage {
            true => Ok(()),
            false => Err(disturbed("Redis restarted or failed over during the refresh")),
        }
    }

    async fn close(&self, version: List, validator: Option<String>) -> Result<(), Problem> {
        self.indexes.close(&version, validator.as_deref()).await?;
        self.keep(version).await
    }

    async fn keep(&self, snapshot: List) -> Result<(), Problem> {
        self.workspace
            .run(|workspace| {
                snapshot.keep_as_snapshot(workspace);
                Ok(())
            })
            .await
    }

    async fn end(&self, action: Action) -> Result<Outcome, Problem> {
        let record = self.indexes.record().await?;
        let sweep_due = record.sweep().map(str::to_owned);
        Ok(Outcome { action, members: record.live_size, digest: record.digest(), sweep_due })
    }
}
