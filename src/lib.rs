//! Weir runs data pipelines under safety policies. `docs/architecture.md` describes the parts.

pub mod api;
pub mod budget;
pub mod cli;
pub mod cohort;
pub mod controller;
pub mod flush;
pub mod handoff;
pub mod host;
pub mod manifest;
pub mod rollout;
pub mod store;
pub mod worker;

/// Every kind that has workers. The operator and the hosts go by this list.
pub static KINDS: &[&dyn worker::Kind] = &[
    &worker::KindOf::<cohort::CohortEngine>::KIND,
    &worker::KindOf::<flush::FlushEngine>::KIND,
    &worker::KindOf::<budget::BudgetEngine>::KIND,
    &worker::KindOf::<handoff::HandoffEngine>::KIND,
];

/// Every kind that users write.
pub fn all_kinds() -> Vec<&'static dyn worker::Kind> {
    [KINDS, &[&rollout::RolloutKind]].concat()
}
