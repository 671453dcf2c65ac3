//! The guarantees of CohortSync on a standalone Redis, judged by what Redis holds.

mod rig;

mod atomic;
mod command_cost;
mod crashes;
mod cut_reads;
mod eviction;
mod history;
mod isolation;
mod lease;
mod leftovers;
mod memory;
mod names;
mod ownership;
mod preview;
mod progress;
mod removal_hold;
mod repair;
mod rollback;
mod schedule;
mod status;
mod table;
mod table_in_cluster;
mod verify;
