//! The active worker's cohorts: a task for each, kept in line with the spec.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    context::{Cohort, Context},
    job::Job,
    status::Health,
    task::{self, Cues, Event, News},
};
use crate::{
    api::{
        Notice, Problem, Safety, annotation,
        cohort_sync::{CohortState, CohortSyncSpec},
    },
    engine::{Assignment, Host, Standing},
};

/// The active worker's cohorts.
pub struct Roster {
    context: Arc<Context>,
    entries: BTreeMap<String, Entry>,
    tasks: JoinSet<()>,
    news_sender: mpsc::UnboundedSender<News>,
    news: mpsc::UnboundedReceiver<News>,
    /// The last repair.
    pub notice: Option<Notice>,
}

struct Entry {
    health: Health,
    task: Option<Task>,
}

struct Task {
    job: Arc<Job>,
    cues: watch::Sender<Cues>,
    _stop: DropGuard,
}

impl Roster {
    /// A roster with no cohorts.
    pub fn new(context: Arc<Context>) -> Self {
        let (news_sender, news) = mpsc::unbounded_channel();
        Self {
            context,
            entries: BTreeMap::new(),
            tasks: JoinSet::new(),
            news_sender,
            news,
            notice: None,
        }
    }

    /// Starts, replaces and stops tasks to match `assignment`. A cohort whose job is the same is left running.
    pub fn follow(
        &mut self,
        assignment: &Assignment<CohortSyncSpec>,
        unlisted: &[Cohort],
        host: &Host,
        standing: &Standing,
    ) {
        let spec = &assignment.spec;
        let sync = assignment.annotation(annotation::SYNC).map(str::to_owned);
        let cues = Cues {
            interval: spec.interval.0,
            approved: assignment.approvals().into(),
            sync,
            redis_is_well: matches!(standing.safety, Safety::Safe | Safety::Unverified(_)),
            lineage: standing.lineage.clone(),
        };
        let mut old = std::mem::take(&mut self.entries);
        for cohort in &spec.cohorts {
            let job = Job::listed(cohort, assignment, &self.context.config, host);
            let cues =
                Cues { interval: cohort.interval.unwrap_or(spec.interval).0, ..cues.clone() };
            let entry = self.entry(old.remove(&cohort.id), job, cues);
            self.entries.insert(cohort.id.clone(), entry);
        }
        for cohort in unlisted {
            let entry = match spec.prune {
                true => self.entry(
                    old.remove(&cohort.id),
                    Ok(Job { cohort: cohort.clone(), goal: None }),
                    cues.clone(),
                ),
                false => Entry { health: Health::new(CohortState::Orphaned), task: None },
            };
            self.entries.insert(cohort.id.clone(), entry);
        }
    }

    fn entry(&mut self, old: Option<Entry>, job: Result<Job, Problem>, cues: Cues) -> Entry {
        let job = match job {
            Ok(job) => Arc::new(job),
            Err(problem) => return Entry { health: Health::failed(problem), task: None },
        };
        if let Some(Entry { health, task: Some(task) }) = old
            && task.job == job
        {
            if *task.cues.borrow() != cues {
                task.cues.send_replace(cues);
            }
            return Entry { health, task: Some(task) };
        }
        let (cues, cues_seen) = watch::channel(cues);
        let stop = CancellationToken::new();
        self.tasks.spawn(task::repeat(
            self.context.clone(),
            job.clone(),
            cues_seen,
            self.news_sender.clone(),
            stop.clone(),
        ));
        let state = if job.goal.is_some() { CohortState::Loading } else { CohortState::Pruning };
        Entry {
            health: Health::new(state),
            task: Some(Task { job, cues, _stop: stop.drop_guard() }),
        }
    }

    /// Waits for news and takes in all that there is. Returns the ids of cohorts that have been pruned.
    pub async fn hear(&mut self) -> Vec<String> {
        let mut batch = Vec::new();
        tokio::select! {
            _ = self.news.recv_many(&mut batch, usize::MAX) => {}
            Some(Err(error)) = self.tasks.join_next() => std::panic::resume_unwind(error.into_panic()),
        }
        batch.into_iter().filter_map(|news| self.take_in(news)).collect()
    }

    fn take_in(&mut self, News { job, event }: News) -> Option<String> {
        let id = &job.cohort.id;
        let entry = self.entries.get_mut(id)?;
        entry.task.as_ref().filter(|task| Arc::ptr_eq(&task.job, &job))?;
        match event {
            Event::Ended(Ok(_), _) if job.goal.is_none() => {
                return self.entries.remove_entry(id).map(|(id, _)| id);
            }
            Event::Ended(outcome, sync) => {
                if let Some(damage) = entry.health.record(outcome, sync) {
                    self.notice = Some(Notice::now(
                        damage.name(),
                        format!("Cohort {id:?}: {}.", damage.describe()),
                    ));
                }
            }
            Event::Sweeping => entry.health.sweeping(),
            Event::Stalled(stall) => entry.health.stall = stall,
        }
        None
    }

    /// How each cohort is, in order of id.
    pub fn health(&self) -> impl Iterator<Item = (&str, &Health)> {
        self.entries.iter().map(|(id, entry)| (id.as_str(), &entry.health))
    }

    /// Whether every task has finished a run that began after the request `sync`.
    pub fn has_handled(&self, sync: &str) -> bool {
        let running = self.entries.values().filter(|entry| entry.task.is_some());
        running.into_iter().all(|entry| entry.health.handled_sync.as_deref() == Some(sync))
    }

    /// Stops every task, and waits until each has given up its lease.
    pub async fn disband(&mut self) {
        self.entries.clear();
        while self.tasks.join_next().await.is_some() {}
    }
}
