//! The active worker's cohorts: a task for each, kept in line with the spec.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    census::{Census, Listed},
    context::Context,
    job::{Job, Work},
    refresh::Outcome,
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

/// News is left to gather for this long for each cohort, since each report goes over them all.
const GATHERING: Duration = Duration::from_micros(10);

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

/// A census, and the value of `weir.dev/sync` from when it was taken.
#[derive(Default)]
pub struct Round {
    /// What it found.
    pub census: Census,
    /// The request that the table's cohorts answer by following it.
    pub sync: Option<Arc<str>>,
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
        round: &Round,
        host: &Host,
        standing: &Standing,
    ) {
        let (spec, context) = (&assignment.spec, &self.context.clone());
        let cues = Cues {
            interval: spec.interval.0,
            approved: assignment.approvals().into(),
            sync: assignment.annotation(annotation::SYNC).map(Arc::from),
            is_held: false,
            listed: Listed::default(),
            redis_is_well: matches!(standing.safety, Safety::Safe | Safety::Unverified(_)),
            lineage: standing.lineage.as_str().into(),
        };
        let mut old = std::mem::take(&mut self.entries);
        for cohort in spec.listed() {
            let job = Job::listed(cohort, assignment, context, host);
            let cues =
                Cues { interval: cohort.interval.unwrap_or(spec.interval).0, ..cues.clone() };
            self.enter(&cohort.id, &mut old, job, cues);
        }
        for (id, job, listed) in round.census.jobs(assignment, context) {
            self.enter(
                id,
                &mut old,
                job,
                Cues { listed, sync: round.sync.clone(), ..cues.clone() },
            );
        }
        for cohort in &round.census.unlisted {
            if spec.prune {
                self.enter(
                    &cohort.id,
                    &mut old,
                    Ok(Job { cohort: cohort.clone(), work: Work::Prune }),
                    cues.clone(),
                );
            } else {
                let orphan = Entry { health: Health::new(CohortState::Orphaned), task: None };
                self.entries.entry(cohort.id.clone()).or_insert(orphan);
            }
        }
    }

    /// The first job for an id wins: the census may be from before the spec named it.
    fn enter(
        &mut self,
        id: &str,
        old: &mut BTreeMap<String, Entry>,
        job: Result<Job, Problem>,
        cues: Cues,
    ) {
        if self.entries.contains_key(id) {
            return;
        }
        let entry = match (job, old.remove(id)) {
            (Err(problem), _) => Entry { health: Health::failed(problem), task: None },
            (Ok(job), Some(Entry { health, task: Some(task) })) if *task.job == job => {
                let cues = Cues { is_held: health.held_digest().is_some(), ..cues };
                task.cues.send_if_modified(|old| std::mem::replace(old, cues.clone()) != cues);
                Entry { health, task: Some(task) }
            }
            (Ok(job), _) => self.start(job.into(), cues),
        };
        self.entries.insert(id.into(), entry);
    }

    fn start(&mut self, job: Arc<Job>, cues: Cues) -> Entry {
        let ((cues, cues_seen), stop) = (watch::channel(cues), CancellationToken::new());
        let (context, news) = (self.context.clone(), self.news_sender.clone());
        self.tasks.spawn(task::repeat(context, job.clone(), cues_seen, news, stop.clone()));
        let state =
            if job.work == Work::Prune { CohortState::Pruning } else { CohortState::Loading };
        Entry {
            health: Health::new(state),
            task: Some(Task { job, cues, _stop: stop.drop_guard() }),
        }
    }

    /// Waits for news and takes in all that there is. Returns the ids of cohorts that have been pruned.
    pub async fn hear(&mut self) -> HashSet<String> {
        tokio::time::sleep(GATHERING * self.entries.len() as u32).await;
        let mut batch = Vec::new();
        while batch.is_empty() {
            tokio::select! {
                _ = self.news.recv_many(&mut batch, usize::MAX) => {}
                Some(ended) = self.tasks.join_next() => {
                    ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                }
            }
        }
        batch.into_iter().filter_map(|news| self.take_in(news)).collect()
    }

    fn take_in(&mut self, News { job, event }: News) -> Option<String> {
        let id = &job.cohort.id;
        let entry = self.entries.get_mut(id)?;
        entry.task.as_ref().filter(|task| Arc::ptr_eq(&task.job, &job))?;
        match event {
            Event::Ended(Ok(_), _) if job.work == Work::Prune => {
                return self.entries.remove_entry(id).map(|(id, _)| id);
            }
            Event::Ended(outcome, sync) => {
                entry.health.handled_sync = sync;
                self.record(id, outcome);
            }
            Event::Sweeping => entry.health.sweeping(),
            Event::Stalled(stall) => entry.health.stall = stall,
        }
        None
    }

    /// Takes in how a run for cohort `id` ended, whether its task made it or a command.
    pub fn record(&mut self, id: &str, outcome: Result<Outcome, Problem>) {
        let entry = self.entries.get_mut(id).filter(|it| it.task.is_some());
        if let Some(damage) = entry.and_then(|entry| entry.health.record(outcome)) {
            self.notice =
                Some(Notice::now(damage.name(), format!("Cohort {id:?}: {}.", damage.describe())));
        }
    }

    /// How each cohort is, in order of id.
    pub fn health(&self) -> impl Iterator<Item = (&str, &Health)> {
        self.entries.iter().map(|(id, entry)| (id.as_str(), &entry.health))
    }

    /// Whether every task has finished a run that began after the request `sync`.
    /// The table's cohorts count only `with_table`.
    pub fn has_handled(&self, sync: &str, with_table: bool) -> bool {
        let counts = |task: &Task| with_table || !task.job.is_in_table();
        let mut running =
            self.entries.values().filter(|entry| entry.task.as_ref().is_some_and(counts));
        running.all(|entry| entry.health.handled_sync.as_deref() == Some(sync))
    }

    /// Stops every task, and waits until each has given up its lease.
    pub async fn disband(&mut self) {
        self.entries.clear();
        while self.tasks.join_next().await.is_some() {}
    }
}
