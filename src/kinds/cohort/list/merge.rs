//! Comparing and combining lists, in one pass over each.

use std::cmp::Ordering;

use super::{List, Workspace, Writer, file::Reader, hash};
use crate::api::Problem;

/// What turns one version into another.
#[derive(Clone, Debug)]
pub struct Change {
    /// Members of the new version alone.
    pub added: List,
    /// Members of the old version alone.
    pub removed: List,
}

impl Change {
    /// The change that changes nothing.
    pub fn none(workspace: &Workspace) -> Self {
        Self { added: List::empty(workspace), removed: List::empty(workspace) }
    }

    /// How many members come or go.
    pub fn count(&self) -> u64 {
        self.added.count + self.removed.count
    }
}

/// Which of two lists have a member.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Old,
    Both,
    New,
}

/// Reads an old list alongside a new one, whose members are pushed in order.
///
/// It compares members by their bytes. Hashes only say which list is behind.
struct Merge {
    old: Reader,
    has_more: bool,
}

impl Merge {
    fn new(old: &List) -> Result<Self, Problem> {
        let mut old = old.reader();
        Ok(Self { has_more: old.advance()?, old })
    }

    #[inline]
    fn push(
        &mut self,
        member: &[u8],
        mut take: impl FnMut(Side, &[u8]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        while self.has_more {
            let old = self.old.member();
            let order = match old == member {
                true => Ordering::Equal,
                false => (hash(old), old).cmp(&(hash(member), member)),
            };
            if order.is_gt() {
                break;
            }
            take(if order.is_eq() { Side::Both } else { Side::Old }, old)?;
            self.has_more = self.old.advance()?;
            if order.is_eq() {
                return Ok(());
            }
        }
        take(Side::New, member)
    }

    /// Gives `take` what is left of the old list.
    fn finish(mut self, mut take: impl FnMut(&[u8]) -> Result<(), Problem>) -> Result<(), Problem> {
        while self.has_more {
            take(self.old.member())?;
            self.has_more = self.old.advance()?;
        }
        Ok(())
    }
}

/// Finds the change from a list to the members that are pushed, in order.
pub(super) struct Comparison {
    merge: Merge,
    added: Writer,
    removed: Writer,
}

impl Comparison {
    pub fn new(workspace: &Workspace, old: &List) -> Result<Self, Problem> {
        let (added, removed) = (Writer::new(workspace), Writer::new(workspace));
        Ok(Self { merge: Merge::new(old)?, added, removed })
    }

    #[inline]
    pub fn push(&mut self, member: &[u8]) -> Result<(), Problem> {
        self.merge.push(member, |side, member| match side {
            Side::Old => self.removed.push(member),
            Side::Both => Ok(()),
            Side::New => self.added.push(member),
        })
    }

    pub fn finish(mut self) -> Result<Change, Problem> {
        self.merge.finish(|member| self.removed.push(member))?;
        Ok(Change { added: self.added.finish()?, removed: self.removed.finish()? })
    }
}

/// The change from `old` to `new`.
pub fn diff(workspace: &Workspace, old: &List, new: &List) -> Result<Change, Problem> {
    if old.count == 0 || new.count == 0 {
        return Ok(Change { added: new.clone(), removed: old.clone() });
    }
    let mut comparison = Comparison::new(workspace, old)?;
    new.for_each(|member| comparison.push(member))?;
    comparison.finish()
}

/// `list` without the members that `change` removes, and with those that it adds.
pub fn patch(workspace: &Workspace, list: &List, change: &Change) -> Result<List, Problem> {
    if change.count() == 0 {
        return Ok(list.clone());
    } else if list.count == 0 {
        return Ok(change.added.clone());
    }
    let (mut removed, mut added) = (Merge::new(&change.removed)?, Merge::new(&change.added)?);
    let mut patched = Writer::new(workspace);
    list.for_each(|member| {
        removed.push(member, |side, member| match side {
            Side::New => added.push(member, |_, member| patched.push(member)),
            Side::Old | Side::Both => Ok(()),
        })
    })?;
    added.finish(|member| patched.push(member))?;
    patched.finish()
}
