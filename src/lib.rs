//! Weir runs data pipelines under safety policies. `docs/architecture.md` describes the parts.

// Checking that the deepest async calls are `Send` passes the default.
#![recursion_limit = "256"]

pub mod api;
pub mod cli;
pub mod engine;
pub mod host;
pub mod kinds;
pub mod manifest;
pub mod operator;
pub mod store;

/// Every kind that users write.
pub fn all_kinds() -> Vec<&'static dyn engine::Kind> {
    [kinds::KINDS, &[&operator::rollout::RolloutKind]].concat()
}
