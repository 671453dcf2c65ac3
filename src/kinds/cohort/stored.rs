//! What Redis holds of a cohort, and how a version of its source differs from that. Nothing here
//! writes to Redis.

use std::{pin::pin, sync::Arc};

use futures::future::maybe_done;

use super::{
    activity::{Activity, Counted},
    context::{Cohort, Context},
    guard::{self, Hold, Limits, Proposal},
    indexes::{Damage, Record, Scan, scan_set},
    list::{Change, Digest, List, Members, Sorter, Workspace},
    progress::Progress,
    source::{Known, Opened, Source, Version},
};
use crate::api::Problem;

/// A cohort in Redis, as of one reading of its record.
pub struct Stored<'a> {
    context: &'a Context,
    cohort: &'a Cohort,
    /// Where its lists are made.
    pub workspace: Workspace,
    /// Where the work shows.
    pub progress: Progress,
    /// Its record.
    pub record: Record,
    /// Why its reverse index cannot be trusted.
    pub damage: Option<Damage>,
}

/// A source's version, beside the one in Redis.
pub struct Versions {
    /// What the source gave.
    pub wanted: Members,
    /// What the source said of that.
    pub validator: Option<String>,
    /// The live set. It is None if it is known to be the same.
    pub current: Option<Members>,
}

impl<'a> Stored<'a> {
    /// The cohort with this `record`, on masters of this `lineage`.
    pub fn new(context: &'a Context, cohort: &'a Cohort, record: Record, lineage: &str) -> Self {
        let wiped = record.is_new() && context.scratch.has(&cohort.id);
        Self {
            context,
            cohort,
            workspace: context.workspace(cohort),
            progress: Progress::new(context.progress.as_ref(), &cohort.id),
            damage: record.damage(lineage).or(wiped.then_some(Damage::SetAltered)),
            record,
        }
    }

    /// The digest of the live set, if no refresh is open and nothing speaks against it.
    fn trusted_digest(&self) -> Option<Digest> {
        self.record.digest().filter(|_| self.damage.is_none())
    }

    /// What is known of the source, of which the table's list has given the version `listed`.
    pub fn known(&self, listed: Option<Version>) -> Known<'_> {
        let validator = self.trusted_digest().and(self.record.validator());
        Known { validator, parts_read: self.record.parts_read(), listed }
    }

    /// Reads the source, and meanwhile checks the snapshot (warm) or else scans the live set (cold).
    pub async fn read_both(
        &self,
        opened: Opened,
        source: &Source,
        activity: &Arc<Activity>,
    ) -> Result<Versions, Problem> {
        let (found, snapshot) = tokio::sync::oneshot::channel();
        let mut scan = pin!(maybe_done(async {
            let snapshot = self.snapshot().await?;
            let is_cold = snapshot.is_none();
            let _ = found.send(snapshot);
            if is_cold { self.scan().await } else { Ok(None) }
        }));
        let read_wanted = async {
            let sink = Counted { sink: Sorter::new(&self.workspace), activity: activity.clone() };
            let bar = self.progress.reading();
            let (Counted { sink: sorter, .. }, validator) = tokio::select! {
                read = source.read(opened, sink, &self.workspace.scratch, &bar) => read?,
                dry = source.runs_dry(|| activity.members_read()) => return Err(dry),
            };
            activity.end_reading();
            self.progress.comparing();
            let current = snapshot.await.ok().flatten();
            self.workspace
                .run(move |it| {
                    Ok(Versions {
                        wanted: sorter.finish_like(it, current.as_ref())?,
                        validator,
                        current,
                    })
                })
                .await
        };
        let mut versions = tokio::select! {
            versions = read_wanted => versions?,
            never = async { scan.as_mut().await; std::future::pending().await } => never,
        };
        if self.trusted_digest().as_ref() == Some(&versions.wanted.digest) {
            versions.current = None;
        } else if versions.current.is_none() {
            scan.as_mut().await;
            let scan = scan.take_output().expect("it has ended")?;
            versions.current = Some(self.sort(scan, Some(versions.wanted.clone())).await?);
        }
        Ok(versions)
    }

    /// The live set.
    pub async fn read_current(&self) -> Result<Members, Problem> {
        match self.snapshot().await? {
            Some(snapshot) => Ok(snapshot),
            None => self.sort(self.scan().await?, None).await,
        }
    }

    async fn snapshot(&self) -> Result<Option<Members>, Problem> {
        let Some(digest) = self.trusted_digest() else { return Ok(None) };
        self.workspace.run(move |workspace| Ok(Members::snapshot(workspace, &digest))).await
    }

    /// None if the set is empty.
    async fn scan(&self) -> Result<Option<Scan>, Problem> {
        let (Context { redis, config, .. }, size) = (self.context, self.record.live_size);
        if size == 0 {
            return Ok(None);
        }
        let scan =
            scan_set(redis, &self.cohort.keys.set, size, config.diff.scan_count, &self.workspace);
        Box::pin(scan).await.map(Some)
    }

    async fn sort(&self, scan: Option<Scan>, similar: Option<Members>) -> Result<Members, Problem> {
        match scan {
            Some(scan) => scan.finish(&self.workspace, similar).await,
            None => Ok(Members::of(&self.workspace, List::empty(&self.workspace))),
        }
    }

    /// The change from the live set to `wanted`. A set that is not the one published is damage.
    pub async fn compare(
        &mut self,
        current: &Members,
        wanted: &Members,
    ) -> Result<Change, Problem> {
        if self.trusted_digest().is_some_and(|digest| digest != current.digest) {
            self.damage = Some(Damage::SetAltered);
        }
        let (current, wanted) = (current.clone(), wanted.clone());
        self.workspace.run(move |workspace| current.change_to(workspace, &wanted)).await
    }

    /// Holds `wanted` if it is past `limits` or was rolled back, unless it is among `approved`.
    pub fn review(
        &self,
        wanted: &Members,
        change: &Change,
        limits: Limits,
        approved: &[String],
    ) -> Option<Hold> {
        let (record, live) = (&self.record, self.record.live_size);
        let proposal = Proposal {
            live,
            // A set that is being adopted counts as a whole version.
            last: record.closed_size().unwrap_or(if record.is_new() { live } else { 0 }),
            removed: change.removed.count,
            wanted: wanted.count(),
            was_undone: record.undone().as_ref() == Some(&wanted.digest),
        };
        let mut hold = guard::review(proposal, limits)?.hold(&wanted.digest, record.closed_id());
        if let Some(damage) = self.damage.filter(|damage| *damage != Damage::SetAdopted) {
            hold.problem =
                hold.problem.about(format_args!("A repair ({}) waits too", damage.name()));
        }
        (!approved.contains(&hold.digest.0)).then_some(hold)
    }
}
