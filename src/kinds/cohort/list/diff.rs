//! The difference between two lists, in one pass over each.

use std::cmp::Ordering;

use super::{List, Workspace, Writer, hash};
use crate::api::Problem;

/// What turns one version into another.
#[derive(Debug)]
pub struct Change {
    /// Members of the new version alone.
    pub added: List,
    /// Members of the old version alone.
    pub removed: List,
}

/// Compares members by their bytes. Hashes only say which list is behind.
pub fn diff(workspace: &Workspace, old: &List, new: &List) -> Result<Change, Problem> {
    if old.count == 0 || new.count == 0 {
        return Ok(Change { added: new.clone(), removed: old.clone() });
    }
    let (mut added, mut removed) = (Writer::new(workspace), Writer::new(workspace));
    let (mut old, mut new) = (old.reader(), new.reader());
    let (mut more_old, mut more_new) = (old.advance()?, new.advance()?);
    while more_old || more_new {
        let order = match (more_old, more_new) {
            (true, true) if old.member() == new.member() => Ordering::Equal,
            (true, true) => {
                (hash(old.member()), old.member()).cmp(&(hash(new.member()), new.member()))
            }
            (true, false) => Ordering::Less,
            (false, _) => Ordering::Greater,
        };
        match order {
            Ordering::Less => removed.push(old.member())?,
            Ordering::Greater => added.push(new.member())?,
            Ordering::Equal => {}
        }
        if order.is_le() {
            more_old = old.advance()?;
        }
        if order.is_ge() {
            more_new = new.advance()?;
        }
    }
    Ok(Change { added: added.finish()?, removed: removed.finish()? })
}
