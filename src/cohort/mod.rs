//! The CohortSync engine: keeps cohorts in Redis equal to their sources.

pub mod source;
