//! Deciding whether a version, or a table's list, needs a person's word before it is published.

use super::list::Digest;
use crate::api::{
    Problem, Reason,
    annotation::APPROVE,
    cohort_sync::{DropLimit, GrowthLimit, RemovalLimit},
};

/// A small cohort can halve or double in the normal course of things.
const ALWAYS_ALLOWED: u64 = 100;

/// Something that waits for approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// The digest that releases it.
    pub digest: Digest,
    /// What to tell the person who must decide.
    pub problem: Problem,
}

/// How much one version may change a cohort.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    /// How much it may remove.
    pub removal: RemovalLimit,
    /// How much larger it may be.
    pub growth: Option<GrowthLimit>,
}

/// What a decision rests on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Proposal {
    /// The members of the live set.
    pub live: u64,
    /// The members of the last whole version. It is 0 if there has been none.
    pub last: u64,
    /// The members of the live set that the version lacks.
    pub removed: u64,
    /// The members of the version.
    pub wanted: u64,
    /// Whether it is the version that was rolled back.
    pub was_undone: bool,
}

/// Why something needs approval.
pub struct Objection(Reason, String);

impl Objection {
    /// The objection to a version that was rolled back.
    pub fn undone() -> Self {
        Self(Reason::RollbackHeld, "The source's version was rolled back".into())
    }

    /// The hold on `version`, whose digest is good only `after` one publication. So an approval
    /// works only once.
    pub fn hold(self, version: &Digest, after: &str) -> Hold {
        let digest =
            Digest(blake3::hash(format!("{version}{after}").as_bytes()).to_hex()[..32].into());
        let Self(reason, cause) = self;
        let message = format!(
            "{cause}. Correct the source, or publish it with the annotation {APPROVE}={digest}"
        );
        Hold { digest, problem: Problem::new(reason, message) }
    }
}

/// What speaks against publishing a version.
pub fn review(proposal: Proposal, limits: Limits) -> Option<Objection> {
    let Proposal { live, last, removed, wanted, was_undone } = proposal;
    // A set that was lost, or left half changed, must not lower the bar.
    let (current, removed) = (live.max(last), removed.max(last.saturating_sub(wanted)));
    let (removal, growth) = (limits.removal.percent, limits.growth.map(|limit| limit.percent));
    let is_past = |count: u64, of: u64, percent: i32| {
        count > ALWAYS_ALLOWED && count * 100 > of * percent as u64
    };
    let (reason, cause) = if was_undone {
        return Some(Objection::undone());
    } else if wanted == 0 && current > 0 && removal < 100 {
        (Reason::RemovalHeld, format!("is empty, and the last had {current} members"))
    } else if is_past(removed, current, removal) {
        (
            Reason::RemovalHeld,
            format!("removes {removed} of {current} members, past the limit of {removal}%"),
        )
    } else {
        let limit =
            growth.filter(|it| last > 0 && is_past(wanted.saturating_sub(last), last, *it))?;
        (
            Reason::GrowthHeld,
            format!("grows from {last} to {wanted} members, past the limit of {limit}%"),
        )
    };
    Some(Objection(reason, format!("The new version {cause}")))
}

/// What speaks against a list that drops `dropped` of the `known` cohorts, and has `listed`.
pub fn review_list(
    known: usize,
    dropped: usize,
    listed: usize,
    limit: DropLimit,
) -> Option<Objection> {
    let percent = limit.percent as usize;
    let is_past = dropped > 1 && dropped * 100 > known * percent;
    let cause = format!(
        "The list of cohortsFrom drops {dropped} of {known} cohorts, and its dropLimit is {percent}%. No cohort is dropped or added meanwhile"
    );
    (is_past || (listed == 0 && dropped > 0 && percent < 100))
        .then_some(Objection(Reason::RemovalHeld, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(last: u64, removed: u64, wanted: u64, limits: Limits) -> Option<Reason> {
        let proposal = Proposal { live: last, last, removed, wanted, was_undone: false };
        review(proposal, limits).map(|objection| objection.0)
    }

    fn is_held(last: u64, removed: u64, wanted: u64) -> bool {
        verdict(last, removed, wanted, Limits::default()).is_some()
    }

    #[test]
    fn a_version_is_held_only_past_both_the_share_and_the_count() {
        assert!(!is_held(1000, 500, 500));
        assert!(is_held(1000, 501, 499));
        assert!(is_held(1000, 501, 5000));
        assert!(!is_held(101, 100, 1));
        assert!(is_held(102, 101, 1));
    }

    #[test]
    fn becoming_empty_is_held_unless_the_limit_is_all() {
        let limit = |percent| Limits { removal: RemovalLimit { percent }, growth: None };
        assert!(verdict(3, 3, 0, limit(99)).is_some());
        assert!(verdict(3000, 3000, 0, limit(100)).is_none());
        assert!(!is_held(0, 0, 0));
    }

    #[test]
    fn growth_is_held_only_past_both_the_share_and_the_count() {
        let limits = Limits { growth: Some(GrowthLimit { percent: 100 }), ..Limits::default() };
        assert_eq!(verdict(1000, 0, 2001, limits), Some(Reason::GrowthHeld));
        for (last, wanted) in [(1000, 2000), (10, 110), (0, 1_000_000)] {
            assert_eq!(verdict(last, 0, wanted, limits), None);
        }
        assert!(!is_held(1000, 0, 1_000_000));
    }

    #[test]
    fn a_list_is_held_if_it_drops_most_cohorts_or_is_empty() {
        let is_held = |known, dropped, listed| {
            review_list(known, dropped, listed, DropLimit::default()).is_some()
        };
        assert!(is_held(3, 2, 1) && is_held(1, 1, 0) && is_held(100, 100, 500));
        assert!(!is_held(4, 2, 2) && !is_held(1, 1, 1) && !is_held(0, 0, 0));
    }
}
