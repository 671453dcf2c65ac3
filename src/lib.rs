//! Weir runs data pipelines under safety policies. `docs/architecture.md` describes the parts.

pub mod api;
pub mod cohort;
pub mod store;
pub mod worker;

/// Every kind that has workers. The operator, the hosts and the commands all go by this list.
pub static KINDS: &[&dyn worker::Kind] = &[];
