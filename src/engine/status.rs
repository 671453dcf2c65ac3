//! How a worker's findings become its report.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Assignment, Report};
use crate::api::{Spec, annotation::SYNC};

/// Publishes reports, each with the generation that it speaks for. By default nobody reads them.
#[derive(Clone, Default)]
pub struct Reporter {
    reports: watch::Sender<Report>,
    taken: Arc<Mutex<Taken>>,
}

/// The last edit that the worker has taken.
#[derive(Default)]
struct Taken {
    generation: i64,
    sync: Option<String>,
}

impl Reporter {
    /// Makes `report` the current one.
    pub fn publish(&self, mut report: Report) {
        let taken = self.taken.lock();
        self.reports.send_if_modified(|old| {
            report.generation = taken.generation;
            let handled = if report.is_syncing { &old.handled_sync } else { &taken.sync };
            report.handled_sync = handled.clone();
            let is_news = *old != report;
            *old = report;
            is_news
        });
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Report> {
        self.reports.subscribe()
    }

    pub(super) fn speak_for<S: Spec>(&self, assignment: &Assignment<S>) {
        let sync = assignment.annotation(SYNC).map(str::to_owned);
        *self.taken.lock() = Taken { generation: assignment.generation, sync };
    }

    /// For a generation that no engine runs.
    pub(super) fn publish_idle(&self, generation: i64, report: Report) {
        self.taken.lock().generation = generation;
        self.publish(report);
    }
}

/// What a worker knows of itself.
pub trait State {
    /// What that adds up to. It may also bring metrics up to date.
    fn report(&mut self) -> Report;
}

/// A state that several of a worker's tasks write to. Each change is reported.
pub struct StatusCell<S> {
    state: Mutex<S>,
    reporter: Reporter,
}

impl<S: State> StatusCell<S> {
    /// It reports nothing until the first change.
    pub fn new(state: S, reporter: Reporter) -> Self {
        Self { state: state.into(), reporter }
    }

    /// Changes the state, and reports it.
    pub fn change(&self, change: impl FnOnce(&mut S)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.reporter.publish(state.report());
    }

    /// Reads the state, or changes a part of it that no report shows.
    pub fn with<T>(&self, work: impl FnOnce(&mut S) -> T) -> T {
        work(&mut self.state.lock())
    }
}
