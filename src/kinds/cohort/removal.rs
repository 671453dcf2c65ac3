//! Deciding whether a version removes too much to be published without a person's word.

use super::list::Digest;
use crate::api::{Problem, Reason, annotation::APPROVE, cohort_sync::RemovalLimit};

/// A small cohort can lose half of its members in the normal course of things.
const ALWAYS_ALLOWED: u64 = 100;

/// A version that waits for approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    /// The digest that releases it.
    pub digest: Digest,
    /// What to tell the person who must decide.
    pub problem: Problem,
}

/// The sizes that a decision rests on.
#[derive(Clone, Copy, Debug)]
pub struct Proposal {
    /// The members of the last version.
    pub current: u64,
    /// Those of them that the version lacks.
    pub removed: u64,
    /// The members of the version.
    pub wanted: u64,
}

/// What a person approves: one version, after one publication. So an approval works only once.
pub fn case(version: &Digest, after: &str) -> Digest {
    Digest(blake3::hash(format!("{version}{after}").as_bytes()).to_hex()[..32].into())
}

/// Holds the version with `digest` if it is empty or past `limit`, unless it is among `approved`.
pub fn review(
    proposal: Proposal,
    digest: &Digest,
    limit: RemovalLimit,
    approved: &[String],
) -> Option<Hold> {
    let Proposal { current, removed, wanted } = proposal;
    let percent = limit.percent;
    let cause = if approved.contains(&digest.0) {
        return None;
    } else if wanted == 0 {
        format!("The new version is empty, and the last had {current} members")
    } else if removed > ALWAYS_ALLOWED && removed * 100 > current * percent as u64 {
        format!(
            "The new version removes {removed} of {current} members, past the limit of {percent}%"
        )
    } else {
        return None;
    };
    let message = format!(
        "{cause}. Correct the source, or publish it with the annotation {APPROVE}={digest}"
    );
    Some(Hold { digest: digest.clone(), problem: Problem::new(Reason::RemovalHeld, message) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_held(current: u64, removed: u64, wanted: u64, approved: &[&str]) -> bool {
        let approved: Vec<_> = approved.iter().map(|digest| digest.to_string()).collect();
        review(
            Proposal { current, removed, wanted },
            &Digest("d1".into()),
            RemovalLimit::default(),
            &approved,
        )
        .is_some()
    }

    #[test]
    fn a_version_is_held_only_past_both_the_share_and_the_count() {
        assert!(!is_held(1000, 500, 500, &[]));
        assert!(is_held(1000, 501, 499, &[]));
        assert!(is_held(1000, 501, 5000, &[]));
        assert!(!is_held(101, 100, 1, &[]));
        assert!(is_held(102, 101, 1, &[]));
    }

    #[test]
    fn an_empty_version_is_held_at_any_size() {
        assert!(is_held(3, 3, 0, &[]));
        assert!(is_held(0, 0, 0, &[]));
    }

    #[test]
    fn only_its_own_digest_releases_a_version() {
        assert!(!is_held(1000, 1000, 0, &["d0", "d1"]));
        assert!(is_held(1000, 1000, 0, &["d0", "d"]));
    }
}
