//! Weir runs data pipelines under safety policies. `docs/architecture.md` describes the parts.

pub mod api;
pub mod cli;
pub mod cohort;
pub mod controller;
pub mod flush;
pub mod host;
pub mod manifest;
pub mod store;
pub mod worker;

/// Every kind that has workers. The operator, the hosts and the commands all go by this list.
pub static KINDS: &[&dyn worker::Kind] =
    &[&worker::KindOf::<cohort::CohortEngine>::KIND, &worker::KindOf::<flush::FlushEngine>::KIND];
