//! SinkBudget, judged by what its sinks see.

mod cap;
mod failures;
mod fairness;
mod feed;
mod functions;
mod order;
mod postgres_sink;
mod rig;
mod status;
