//! One version of a cohort, as a base list and a change to it. Two versions that share their base are
//! compared by their changes alone, and the second costs no copy of the base.

use super::{Change, Digest, List, Workspace, diff, patch};
use crate::api::Problem;

/// The members of one version.
#[derive(Clone, Debug)]
pub struct Members {
    pub(super) base: List,
    /// It adds only members that the base lacks, and removes only members that it has.
    pub(super) delta: Change,
    /// The digest of the members themselves, whatever the base.
    pub digest: Digest,
}

impl Members {
    /// The members of `list`.
    pub fn of(workspace: &Workspace, list: List) -> Self {
        Self { digest: list.digest.clone(), base: list, delta: Change::none(workspace) }
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.base.count + self.delta.added.count - self.delta.removed.count
    }

    /// Frees the scratch space that only these use.
    pub fn into_digest(self) -> Digest {
        self.digest
    }

    /// The members as one list.
    pub fn to_list(&self, workspace: &Workspace) -> Result<List, Problem> {
        patch(workspace, &self.base, &self.delta)
    }

    /// The change from these to `new`.
    pub fn change_to(&self, workspace: &Workspace, new: &Self) -> Result<Change, Problem> {
        if self.base.digest != new.base.digest {
            return diff(workspace, &self.to_list(workspace)?, &new.to_list(workspace)?);
        }
        let outside_base = diff(workspace, &self.delta.added, &new.delta.added)?;
        // A member comes back by leaving the list of those removed, so these are the other way round.
        let in_base = diff(workspace, &new.delta.removed, &self.delta.removed)?;
        let union =
            |list, added| patch(workspace, list, &Change { added, ..Change::none(workspace) });
        Ok(Change {
            added: union(&outside_base.added, in_base.added)?,
            removed: union(&outside_base.removed, in_base.removed)?,
        })
    }
}
