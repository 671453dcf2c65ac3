//! The guarantees of CohortSync on a standalone Redis, judged by what Redis holds.

mod rig;

mod atomic;
mod command_cost;
mod crashes;
mod cut_reads;
mod eviction;
mod isolation;
mod lease;
mod leftovers;
mod memory;
mod names;
mod ownership;
mod progress;
mod removal_hold;
mod repair;
mod schedule;
mod status;
mod verify;
