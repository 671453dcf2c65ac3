//! What the condition `Safe` is judged by.

use serde::{Deserialize, Serialize};

use super::Problem;

/// Whether the stores' settings support the promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Safety {
    /// They could not be read.
    #[default]
    Unknown,
    /// They were read, and leave it open. Work goes on.
    Unverified(Problem),
    /// They do.
    Safe,
    /// They do not.
    Unsafe(Problem),
}

impl Safety {
    /// What there is to say of the settings, if they were read and are not known to be safe.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Unverified(problem) | Self::Unsafe(problem) => Some(problem),
            Self::Unknown | Self::Safe => None,
        }
    }

    /// The verdict on two stores together, which is the worse of the two.
    pub fn and(self, other: Self) -> Self {
        let rank = |safety: &Self| match safety {
            Self::Unsafe(_) => 0,
            Self::Unknown => 1,
            Self::Unverified(_) => 2,
            Self::Safe => 3,
        };
        std::cmp::min_by_key(self, other, rank)
    }
}
