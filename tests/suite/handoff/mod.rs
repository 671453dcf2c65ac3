//! QueueHandoff, judged by what is in Redis.

mod acks;
mod chaos;
mod clients;
mod limits;
mod rig;
mod shards;
mod waiters;
