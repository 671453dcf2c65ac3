//! Weir runs data pipelines under safety policies. `docs/architecture.md` describes the parts.

pub mod api;
pub mod budget;
pub mod cli;
pub mod cohort;
pub mod controller;
pub mod flush;
pub mod host;
pub mod manifest;
pub mod store;
pub mod worker;

/// Every kind that has workers. The operator, the hosts and the commands all go by this list.
pub static KINDS: &[&dyn worker::Kind] = &[
    &worker::KindOf::<cohort::CohortEngine>::KIND,
    &worker::KindOf::<flush::FlushEngine>::KIND,
    &worker::KindOf::<budget::BudgetEngine>::KIND,
];

/// Every kind that users write.
pub fn api_resources() -> Vec<kube::core::ApiResource> {
    KINDS.iter().map(|kind| kind.api_resource()).collect()
}
