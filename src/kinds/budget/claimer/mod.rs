//! Weir's own worker: it claims groups, delivers their jobs, and settles the leases.
//!
//! One loop serves all of a pod's slots, so that a round of completions and claims is one round trip.

mod hand_over;
mod trial;

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use hand_over::Idle;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use trial::{Step, Trial};

use super::{
    configurator::InForce,
    deliver::{self, Kept, Outcome},
    listener,
    queue::{Delivery, Queue, array},
    status::Status,
    timing::{LONGEST_POLL, LeaseClock, SHORTEST_POLL, next_poll},
};
use crate::{
    api::Problem,
    store::{Backoff, postgres::literal},
};

/// How long running deliveries are waited for at a stop.
const DELIVERY_GRACE: Duration = Duration::from_secs(15);
/// How long it may then take to give their leases back.
const RELEASE_GRACE: Duration = Duration::from_secs(3);
/// How often leases that this worker has lost track of are given back, if no error calls for that.
const GIVE_BACK_PAUSE: Duration = Duration::from_secs(5);

struct Lease {
    clock: LeaseClock,
    suspect: bool,
    /// The size of its jobs.
    bytes: u64,
}

struct Ended {
    token: i64,
    outcome: Outcome,
    idle: Option<Idle>,
}

pub struct Claimer<'a> {
    queue: Arc<Queue>,
    status: &'a Status,
    plans: watch::Receiver<InForce>,
    /// Every lease that is not yet settled.
    leases: HashMap<i64, Lease>,
    running: JoinSet<Ended>,
    /// The connections of deliveries that have ended, and whose slots are not yet freed.
    idle: Vec<Idle>,
    ended: Vec<(i64, Outcome)>,
    /// A suspect's last attempt, and its delivery until that starts.
    trial: Option<Trial>,
    on_trial: Option<Delivery>,
    /// The numbers of this worker's claims so far. They start at random, so no other has them.
    claim_ids: Range<i64>,
    give_back_due: Instant,
}

impl<'a> Claimer<'a> {
    pub fn new(queue: Arc<Queue>, status: &'a Status, plans: watch::Receiver<InForce>) -> Self {
        let first_claim = (uuid::Uuid::new_v4().as_u64_pair().0 >> 2) as i64;
        Self {
            claim_ids: first_claim..first_claim,
            give_back_due: Instant::now() + GIVE_BACK_PAUSE,
            queue,
            status,
            plans,
            leases: HashMap::new(),
            running: JoinSet::new(),
            idle: Vec::new(),
            ended: Vec::new(),
            trial: None,
            on_trial: None,
        }
    }

    /// Delivers until `stop`, and then lets running deliveries end.
    pub async fn serve(mut self, stop: &CancellationToken) {
        let (queue, new_jobs) = (self.queue.clone(), Notify::new());
        let overdue = async {
            stop.cancelled().await;
            sleep(DELIVERY_GRACE).await;
        };
        tokio::select! {
            () = self.work(stop, &new_jobs) => {}
            () = listener::listen(queue.server(), &new_jobs) => {}
            () = overdue => {}
        }
        self.abort().await;
    }

    /// Delivers until nothing is left to claim, or until an org's sink is found down.
    pub async fn drain(mut self, stop: &CancellationToken) -> Result<(), Problem> {
        let (stop, mut idle_rounds) = (stop.child_token(), 0);
        // A claim takes in a bounded number of new groups, so one that finds nothing proves nothing.
        let unseen = format!("select weir.has_work({})", self.queue.quoted);
        while !self.leases.is_empty()
            || idle_rounds < 1
            || (!stop.is_cancelled() && self.queue.one::<(bool,)>(unseen.clone()).await?.0)
        {
            self.round(&stop).await?;
            idle_rounds = usize::from(self.leases.is_empty());
            let poll = if self.leases.is_empty() { SHORTEST_POLL } else { LONGEST_POLL };
            self.wait(Some(poll), &Notify::new(), &stop).await;
            if self.ended.iter().any(|(_, outcome)| matches!(outcome, Outcome::SinkDown { .. })) {
                stop.cancel();
            }
        }
        Ok(())
    }

    async fn work(&mut self, stop: &CancellationToken, new_jobs: &Notify) {
        let mut retries = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        let mut poll = SHORTEST_POLL;
        while !(stop.is_cancelled() && self.leases.is_empty()) {
            let round = self.round(stop).await;
            self.status.claimed(round.clone().err());
            let Ok(claimed) = round else {
                self.give_back_due = Instant::now();
                sleep(retries.next_pause()).await;
                continue;
            };
            retries.reset();
            poll = next_poll(poll, claimed > 0);
            if stop.is_cancelled() && self.leases.is_empty() {
                break;
            }
            if self.wait((self.room(stop) > 0).then_some(poll), new_jobs, stop).await {
                poll = SHORTEST_POLL / 2;
            }
        }
    }

    /// Waits until there may be something to do. Returns true if that is because of `new_jobs`.
    async fn wait(
        &mut self,
        poll: Option<Duration>,
        new_jobs: &Notify,
        stop: &CancellationToken,
    ) -> bool {
        let polled = poll.map(|pause| Instant::now() + pause);
        let renewals = self.leases.values().map(|lease| lease.clock.renewal_due);
        let due = renewals.chain(polled).chain(self.trial.as_ref().map(|it| it.until)).min();
        tokio::select! {
            biased;
            () = async {}, if !self.ended.is_empty() => {}
            Some(Ok(ended)) = self.running.join_next() => self.take_in(ended),
            () = new_jobs.notified(), if poll.is_some() => return true,
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            Ok(()) = self.plans.changed() => {}
            () = stop.cancelled(), if !stop.is_cancelled() => {}
            else => {}
        }
        false
    }

    /// Renews, settles and claims. Returns how many groups it claimed. After an error it can be repeated.
    async fn round(&mut self, stop: &CancellationToken) -> Result<usize, Problem> {
        while let Some(ended) = self.running.try_join_next() {
            self.take_in(ended.expect("a delivery does not panic"));
        }
        let handed_over = self.hand_over(stop).await?;
        self.renew().await?;
        self.advance_trial(stop).await?;
        self.settle_setbacks().await?;
        self.give_back().await?;

        let (plan, wanted) = (self.plans.borrow().clone(), self.room(stop));
        if wanted == 0 && self.ended.is_empty() {
            return Ok(handed_over);
        }
        let jobs =
            plan.as_ref().and_then(|plan| plan.route.as_ref()).map_or(1, |it| it.jobs_per_delivery);
        let is_done = |token: &i64| self.ended.iter().any(|(ended, _)| ended == token);
        let take_suspect =
            !self.leases.iter().any(|(token, lease)| lease.suspect && !is_done(token));
        let (queue, done) = (&self.queue.quoted, array(self.ended.iter().map(|(token, _)| *token)));
        let claim =
            self.numbered(format!("weir.claim({queue}, {wanted}, {jobs}, {take_suspect}, {done})"));
        let asked = Instant::now();
        let claimed: Vec<Delivery> = self.queue.all(claim).await?;

        for (token, outcome) in std::mem::take(&mut self.ended) {
            self.forget(token, &outcome);
        }
        let count = claimed.len();
        self.trial = self.trial.take().or_else(|| {
            let (plan, timeout) =
                plan.as_ref().and_then(|it| Some((it, it.route.as_ref()?.timeout)))?;
            let trial = |it: &Delivery| {
                Some(Trial::new(it.lease, it.earlier_trials(plan.max_attempts)?, timeout))
            };
            claimed.iter().find_map(trial)
        });
        for delivery in claimed {
            let token = self.hold(&delivery, asked);
            match &self.trial {
                None => self.start(delivery, None, stop),
                Some(trial) if trial.lease == token => self.on_trial = Some(delivery),
                Some(_) => self.ended.push((token, Outcome::Aborted)),
            }
        }
        self.advance_trial(stop).await?;
        Ok(handed_over + count)
    }

    /// The query for a `call` that gives leases.
    fn numbered(&mut self, call: String) -> String {
        let (number, bytes) = (self.claim_ids.end, self.room_for_payloads());
        self.claim_ids.end += 1;
        format!(
            "set local weir.claim_id = {number}; set local weir.claim_bytes = {bytes}; select * from {call}"
        )
    }

    /// Keeps the lease of `delivery` from now on, and returns it.
    fn hold(&mut self, delivery: &Delivery, asked: Instant) -> i64 {
        let (clock, bytes) =
            (LeaseClock::new(asked, delivery.term), delivery.jobs.get().len() as u64);
        self.leases.insert(delivery.lease, Lease { clock, suspect: delivery.suspect, bytes });
        delivery.lease
    }

    fn start(&mut self, delivery: Delivery, mut kept: Option<Kept>, stop: &CancellationToken) {
        let (token, queue) = (delivery.lease, self.queue.clone());
        let Some(plan) = self.plans.borrow().clone().filter(|_| !stop.is_cancelled()) else {
            return self.ended.push((token, Outcome::Aborted));
        };
        let deadline = self.leases[&token].clock.deadline();
        self.running.spawn(async move {
            let outcome = deliver::run(&queue, &plan, &delivery, deadline, &mut kept).await;
            let idle = kept.filter(|_| outcome == Outcome::Done);
            let idle = idle.map(|kept| Idle { token, org: delivery.org, plan, kept });
            Ended { token, outcome, idle }
        });
    }

    fn take_in(&mut self, Ended { token, outcome, idle }: Ended) {
        self.ended.push((token, outcome));
        self.idle.extend(idle);
    }

    /// The database learns whether the suspect runs alone before that changes.
    async fn advance_trial(&mut self, stop: &CancellationToken) -> Result<(), Problem> {
        let Some(trial) = &mut self.trial else { return Ok(()) };
        let step = if stop.is_cancelled() {
            Step::AdmitOthers
        } else {
            trial.step(self.running.is_empty())
        };
        if step == Step::Wait {
            return Ok(());
        }
        let has_company = step != Step::StartAlone;
        self.queue.run(format!("select weir.set_company({}, {has_company})", trial.lease)).await?;
        trial.start();
        self.trial.take_if(|_| has_company);
        if let Some(delivery) = self.on_trial.take() {
            self.start(delivery, None, stop);
        }
        Ok(())
    }

    /// Tells the database that this worker is alive, and has no leases but those that it knows. A lost
    /// answer to a claim, or an outage that outlasts a lease, then costs no job an attempt.
    async fn give_back(&mut self) -> Result<(), Problem> {
        if Instant::now() < self.give_back_due || self.claim_ids.is_empty() {
            return Ok(());
        }
        let (Range { start, end }, queue) = (&self.claim_ids, &self.queue.quoted);
        // A delivery that was done too late cannot be completed, and must not count as a crash.
        let is_lapsed = |token: &i64| self.leases[token].clock.has_lapsed();
        let done_late = self.ended.iter().map(|(token, _)| *token).filter(is_lapsed);
        let done_late: Vec<_> = done_late.collect();
        let kept = array(self.leases.keys().copied().filter(|token| !done_late.contains(token)));
        if !done_late.is_empty() {
            self.queue.run(format!("select weir.complete_all({})", array(done_late))).await?;
        }
        self.queue.run(format!("select weir.give_back({queue}, {start}, {end}, {kept})")).await?;
        self.give_back_due = Instant::now() + GIVE_BACK_PAUSE;
        Ok(())
    }

    fn room(&self, stop: &CancellationToken) -> usize {
        if self.trial.is_some() || self.room_for_payloads() == 0 {
            return 0;
        }
        let plan = self.plans.borrow();
        let route =
            plan.as_ref().and_then(|plan| plan.route.as_ref()).filter(|_| !stop.is_cancelled());
        route.map_or(0, |route| route.concurrency.saturating_sub(self.running.len()))
    }

    fn room_for_payloads(&self) -> u64 {
        let bytes = |token: &i64| self.leases[token].bytes;
        let ended: u64 = self.ended.iter().map(|(token, _)| bytes(token)).sum();
        let in_flight = self.leases.values().map(|lease| lease.bytes).sum::<u64>() - ended;
        let most =
            self.plans.borrow().as_ref().and_then(|plan| Some(plan.route.as_ref()?.max_bytes));
        most.unwrap_or(0).saturating_sub(in_flight)
    }

    async fn renew(&mut self) -> Result<(), Problem> {
        let asked = Instant::now();
        if self.leases.values().all(|lease| lease.clock.renewal_due > asked) {
            return Ok(());
        }
        let renew =
            format!("select unnest(weir.renew_all({}))", array(self.leases.keys().copied()));
        let live: Vec<(i64,)> = self.queue.all(renew).await?;
        for (token, lease) in &mut self.leases {
            lease.clock.renewed(asked, live.contains(&(*token,)));
        }
        Ok(())
    }

    /// Settles every ended delivery that is not done, each in a transaction of its own.
    async fn settle_setbacks(&mut self) -> Result<(), Problem> {
        while let Some(index) = self.ended.iter().position(|(_, outcome)| *outcome != Outcome::Done)
        {
            let (token, outcome) = &self.ended[index];
            let leases = array([*token]);
            let call = match outcome {
                Outcome::Failed(error) => format!("weir.fail_all({leases}, {})", literal(error)),
                Outcome::FailedForGood(error) => {
                    format!("weir.end_failed({leases}, {}, true)", literal(error))
                }
                Outcome::SinkDown { cause, retry_after, is_throttling } => {
                    let pause =
                        retry_after.map_or("null".into(), |it| format!("'{} ms'", it.as_millis()));
                    format!("weir.put_back({leases}, {}, {pause}, {is_throttling})", literal(cause))
                }
                Outcome::Aborted | Outcome::Done => format!("weir.release_all({leases})"),
            };
            self.queue.run(format!("select {call}")).await?;
            let (token, outcome) = self.ended.swap_remove(index);
            self.forget(token, &outcome);
            self.renew().await?;
        }
        Ok(())
    }

    fn forget(&mut self, token: i64, outcome: &Outcome) {
        self.leases.remove(&token);
        self.status.delivered(outcome);
    }

    /// Stops what is still running, and gives its leases back. Any that it cannot will run out.
    async fn abort(&mut self) {
        let stopped = CancellationToken::new();
        stopped.cancel();
        let _ = timeout(RELEASE_GRACE, async {
            for lease in self.leases.values_mut() {
                lease.clock.abort();
            }
            while let Some(Ok(ended)) = self.running.join_next().await {
                self.take_in(ended);
            }
            self.give_back_due = Instant::now();
            self.round(&stopped).await
        })
        .await;
    }
}
