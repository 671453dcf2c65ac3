//! SinkBudget, judged by what its sinks see.

mod answers;
mod bounds;
mod cap;
mod delays;
mod failover;
mod failures;
mod fairness;
mod feed;
mod functions;
mod model;
mod order;
mod outages;
mod postgres_sink;
mod rate;
mod removal;
mod rig;
mod slots;
mod snapshots;
mod status;
mod turns;
