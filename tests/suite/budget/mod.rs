//! SinkBudget, judged by what its sinks see.

mod answers;
mod cap;
mod failover;
mod failures;
mod fairness;
mod feed;
mod functions;
mod model;
mod order;
mod outages;
mod postgres_sink;
mod rig;
mod status;
