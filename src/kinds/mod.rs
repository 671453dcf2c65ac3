//! The kinds that have workers. Each has `config`, `worker`, `status` and `commands`, and then its protocol.

pub mod budget;
pub mod cohort;
pub mod flush;
pub mod handoff;

use crate::engine::{Kind, KindOf, OwnerRecord};

/// Every kind that has workers. The operator and the hosts go by this list.
pub static KINDS: &[&dyn Kind] = &[
    &KindOf::<cohort::CohortEngine>::KIND,
    &KindOf::<flush::FlushEngine>::KIND,
    &KindOf::<budget::BudgetEngine>::KIND,
    &KindOf::<handoff::HandoffEngine>::KIND,
];

/// Where each kind that uses a Redis key records that it does. A key has one owner among all of them.
static OWNER_RECORDS: &[OwnerRecord] =
    &[cohort::OWNER_RECORD, flush::OWNER_RECORD, handoff::OWNER_RECORD];
