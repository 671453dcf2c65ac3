//! A cohort's last version in scratch space, which saves the next refresh a scan of Redis.
//!
//! It is a base list and, for a large cohort, the members added and removed since, with a seal that
//! ties the three to the version's digest. Nothing is synced: a reader checks every byte, and a
//! snapshot that fails costs only a scan.

use super::{Change, Digest, List, Members, Scratch, Workspace};
use crate::api::Problem;

/// A smaller cohort is written whole each time.
const SMALLEST_BASE: u64 = if cfg!(test) { 100 } else { 20_000 };
/// The base is written again once the change is this many times smaller than it.
const REBASE_RATIO: u64 = 8;
const LAYERS: [&str; 3] = ["added", "removed", "seal"];

/// No id holds a NUL, but for one that somebody has typed so. That would cost it a scan.
fn layer_names(cohort: &str) -> [String; 3] {
    LAYERS.map(|layer| format!("{cohort}\0{layer}"))
}

impl Scratch {
    /// Deletes the snapshot of `cohort`, and says whether there was one.
    pub fn discard_snapshot(&self, cohort: &str) -> bool {
        self.discard_layers(cohort);
        self.discard(cohort)
    }

    fn discard_layers(&self, cohort: &str) {
        layer_names(cohort).iter().for_each(|name| _ = self.discard(name));
    }
}

impl Members {
    /// The cohort's snapshot, if there is one and it has `digest`.
    pub fn snapshot(workspace: &Workspace, digest: &Digest) -> Option<Self> {
        let base = List::kept(workspace, &workspace.cohort)?;
        if base.digest == *digest {
            return Some(Self::of(workspace, base));
        }
        let [added, removed, seal] = layer_names(&workspace.cohort)
            .map(|name| List::kept(workspace, &name).unwrap_or_else(|| List::empty(workspace)));
        let snapshot = Self { base, delta: Change { added, removed }, digest: digest.clone() };
        (snapshot.seal(workspace).ok()?.digest == seal.digest).then_some(snapshot)
    }

    /// Makes these the cohort's snapshot.
    pub fn keep_as_snapshot(&self, workspace: &Workspace) {
        if self.write_snapshot(workspace).is_err() {
            workspace.scratch.discard_snapshot(&workspace.cohort);
        }
    }

    fn write_snapshot(&self, workspace: &Workspace) -> Result<(), Problem> {
        let Self { base, delta, .. } = self;
        if base.count < SMALLEST_BASE || !(1..=base.count / REBASE_RATIO).contains(&delta.count()) {
            self.to_list(workspace)?.keep(workspace, &workspace.cohort)?;
            workspace.scratch.discard_layers(&workspace.cohort);
            return Ok(());
        }
        base.keep(workspace, &workspace.cohort)?;
        let layers = [&delta.added, &delta.removed, &self.seal(workspace)?];
        layers
            .iter()
            .zip(layer_names(&workspace.cohort))
            .try_for_each(|(it, name)| it.keep(workspace, &name))
    }

    /// A list of one member, which names the version and the lists that it is made of.
    fn seal(&self, workspace: &Workspace) -> Result<List, Problem> {
        let Self { base, delta: Change { added, removed }, digest } = self;
        let mut seal = super::Writer::new(workspace);
        seal.push(
            format!("{digest} {} {} {}", base.digest, added.digest, removed.digest).as_bytes(),
        )?;
        seal.finish()
    }
}
