//! A running worker. Every replica delivers, and one is also the leader, which watches the queue.

use std::sync::Arc;

use tokio::sync::watch;

use super::{
    claimer::Claimer, config::Config, configurator::Configurator, queue::Queue, status::Status,
    upkeep,
};
use crate::{api::sink_budget::SinkBudgetSpec, engine::Worker};

/// Runs until the worker is stopped.
pub async fn run(config: Config, worker: Worker<SinkBudgetSpec>) {
    let Worker { mut edits, reporter, stop, .. } = worker;
    let status = Status::new(&edits.current().id, reporter);
    let (queue, plans) = (Arc::new(Queue::new(config)), watch::Sender::default());
    let mut configurator = Configurator::new(&queue, &status);
    let claimer = Claimer::new(queue.clone(), &status, plans.subscribe());
    tokio::select! {
        () = claimer.serve(&stop) => {}
        () = configurator.serve(edits, &plans) => {}
        () = upkeep::serve(&queue, &status) => {}
    }
    configurator.resign().await;
}
