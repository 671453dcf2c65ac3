//! The protocol that brings one cohort in Redis up to date with its source.

use std::sync::Arc;

use super::{
    context::{Cohort, Context},
    guard::Hold,
    indexes::{Damage, Indexes, Record},
    job::{Goal, Turn},
    lanes::Lane,
    list::{Digest, List, Members},
    rollback,
    run::{Publication, Run},
    source::{Known, Opened},
    stored::Versions,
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
    /// The hold that it leaves.
    pub fn hold(&self) -> Option<&Hold> {
        match &self.action {
            Action::Held(hold) | Action::RolledBack { hold, .. } => Some(hold),
            Action::Unchanged | Action::Published { .. } => None,
        }
    }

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
    /// It changed Redis back to the version before.
    RolledBack {
        /// How many members came back.
        added: u64,
        /// How many went.
        removed: u64,
        /// The hold on the version that it undid.
        hold: Hold,
    },
}

/// Brings one cohort in Redis up to date with its source.
pub async fn refresh(
    context: &Arc<Context>,
    cohort: &Cohort,
    indexes: &Indexes<'_>,
    goal: &Goal,
    turn: &Turn<'_>,
    lane: &mut Lane<'_>,
) -> Result<Outcome, Problem> {
    let Goal { source, publish, limits, claimant } = goal;
    let begin = || Run::begin(context, cohort, indexes, claimant, Some(source.is_in_table()));
    let mut run = begin().await?;
    if run.stored.record.is_restoring() {
        Box::pin(rollback::finish_interrupted(run, indexes, *publish)).await?;
        run = begin().await?;
    }
    let known = run.stored.known(turn.listed.version);
    let known = if turn.must_read { Known { validator: None, ..known } } else { known };
    let Some(opened) = lane.wait_for(source.open(known)).await? else {
        indexes.mark_synced().await?;
        return run.end(Action::Unchanged).await;
    };
    let is_in_parts = matches!(opened, Opened::Parts(_));
    let Versions { wanted, validator, current } =
        run.stored.read_both(opened, source, turn.activity).await?;
    if let Some(validator) = validator.as_deref().filter(|_| is_in_parts) {
        indexes.mark_parts_read(validator).await?;
    }
    let Some(current) = current else {
        run.close(wanted, validator).await?;
        return run.end(Action::Unchanged).await;
    };
    let change = run.stored.compare(&current, &wanted).await?;
    if let Some(hold) = run.stored.review(&wanted, &change, *limits, turn.approved) {
        drop((wanted, change));
        run.keep(current).await?;
        return Ok(Outcome { sweep_due: None, ..run.end(Action::Held(hold)).await? });
    }
    let from = current.into_digest();
    let action = run
        .apply(Publication { from, wanted: &wanted, change, publish: *publish, undoes: None })
        .await?;
    run.close(wanted, validator).await?;
    run.end(action).await
}

/// The outcome for a cohort that Redis holds at the version that the table's list has just given,
/// with nothing else to do. Most of a table's cohorts are so, and cost this one command.
pub async fn confirm(
    context: &Context,
    cohort: &Cohort,
    goal: &Goal,
    turn: &Turn<'_>,
) -> Result<Option<Outcome>, Problem> {
    let validator = goal.source.validator(turn.listed.version);
    let Some(validator) = validator.filter(|_| turn.listed.is_registered && !turn.must_read) else {
        return Ok(None);
    };
    let survey = context.survey().await?;
    survey.may_evict.map_or(Ok(()), Err)?;
    let confirm = || {
        Record::confirm(&context.redis, &context.config, &cohort.keys, &validator, &survey.lineage)
    };
    Ok(context.lanes.glance(confirm).await?.map(|(members, digest)| Outcome {
        action: Action::Unchanged,
        members,
        digest: Some(digest),
        sweep_due: None,
    }))
}

/// Takes every member of a cohort out of both indexes.
pub async fn empty_out(
    context: &Arc<Context>,
    cohort: &Cohort,
    indexes: &Indexes<'_>,
) -> Result<Outcome, Problem> {
    let claimant = Claimant { name: context.config.id.to_string(), take_over: None };
    let mut run = Run::begin(context, cohort, indexes, &claimant, Some(false)).await?;
    let current = run.stored.read_current().await?;
    let nobody = Members::of(&run.stored.workspace, List::empty(&run.stored.workspace));
    let change = run.stored.compare(&current, &nobody).await?;
    let (from, publish) = (current.into_digest(), Publish::Incremental);
    let action =
        run.apply(Publication { from, wanted: &nobody, change, publish, undoes: None }).await?;
    run.close(nobody, None).await?;
    run.end(action).await
}
