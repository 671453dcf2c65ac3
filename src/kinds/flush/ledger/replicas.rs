//! How many replicas a master should have, going by those that it has had.

use serde::{Deserialize, Serialize};

/// A replica that has gone may have been promoted. By this many milliseconds later, `redis.url` must
/// lead to it, or the old master must have stopped taking writes.
const FAILOVER_MILLIS: i64 = 60_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// The replication id of the master that they were counted on.
    history: String,
    pub expected: usize,
    /// Since when it has had fewer, in Unix milliseconds.
    fewer_since: Option<i64>,
}

impl Replicas {
    /// What to remember once the master with `history` is seen with `online` replicas.
    pub fn after_seeing(&self, history: &str, online: usize, now: i64) -> Self {
        let fewer_since = self.fewer_since.unwrap_or(now);
        if history == self.history && online < self.expected && now - fewer_since < FAILOVER_MILLIS
        {
            Self { fewer_since: Some(fewer_since), ..self.clone() }
        } else if online == 0 {
            Self::default()
        } else {
            Self { history: history.into(), expected: online, fewer_since: None }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replica_that_has_gone_is_expected_for_a_minute_by_its_own_master_only() {
        let one_left = Replicas::default().after_seeing("a", 2, 0).after_seeing("a", 1, 100_000);
        assert_eq!(one_left.after_seeing("a", 0, 159_999).expected, 2);
        assert_eq!(one_left.after_seeing("a", 1, 160_000).expected, 1);
        assert_eq!(one_left.after_seeing("b", 0, 100_001).expected, 0);
        let back = one_left.after_seeing("a", 2, 150_000);
        assert_eq!(back.after_seeing("a", 1, 170_000).expected, 2);
    }
}
