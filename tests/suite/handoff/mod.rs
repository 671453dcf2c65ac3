//! QueueHandoff, judged by what is in Redis.

mod acks;
mod chaos;
mod clients;
mod frameworks;
mod limits;
mod next_pop;
mod pass_through;
mod pools;
mod rig;
mod shards;
mod waiters;
