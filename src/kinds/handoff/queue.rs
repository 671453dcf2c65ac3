//! One queue's task. It serves the queue's waiters in order, and is the only one to touch it in Redis.
//!
//! It has connections of its own, so a shard that is stuck holds up no other queue.

use std::{collections::VecDeque, net::IpAddr, pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    config::Settings,
    exchange::{Answer, Exchange, HoldId, Keys, Outcome, PLACE_BITS, Search, Take},
    holds::{Done, Holds, Taker},
    parse::COUNT_LIMIT,
    schedule::{Schedule, TICK},
    status::QueueStatus,
    waiter::{Claim, Item, Parcel, Waiter},
    watcher::{POLL, Watcher},
};
use crate::{
    api::{Problem, Reason, Severity},
    store::redis::Redis,
};

/// How long Redis may fail or be silent before waiters get an error.
const PATIENCE: Duration = Duration::from_secs(3);
const HOLD_LIMIT: usize = 200_000;
/// How many waiters are taken for on the chance that elements have come.
const HOPEFUL: usize = 64;
const WRONG_TYPE: &str = "WRONGTYPE Operation against a key holding the wrong kind of value";

pub enum Message {
    /// The queue has left the spec.
    Retire,
    /// Serves the waiter, or tells it that there is nothing. The first also puts it in line.
    Check {
        waiter: Arc<Waiter>,
        is_first: bool,
    },
    Ack {
        ids: Vec<HoldId>,
        /// Whether their consumer has only asked for more, or said goodbye.
        is_implied: bool,
        done: Option<Done>,
    },
    Return {
        ids: Vec<HoldId>,
        delivered: bool,
        done: Option<Done>,
    },
    Extend {
        id: HoldId,
        done: Done,
    },
    /// These went to a pop that may have been given up, so they cost nothing if they lapse.
    Doubt(Vec<HoldId>),
    Search {
        search: Search,
        done: Done,
    },
    /// The consumer at `peer` has had a command refused.
    Refused {
        peer: IpAddr,
        done: Done,
    },
}

/// A handle on a queue's task, which ends once the last is dropped and Redis has been told everything.
#[derive(Clone)]
pub struct Queue {
    pub name: Arc<str>,
    inbox: mpsc::UnboundedSender<Message>,
}

impl Queue {
    /// A handle, and the task to run.
    pub fn new(
        name: &str,
        redis: Redis,
        settings: watch::Receiver<Arc<Settings>>,
        status: Arc<QueueStatus>,
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, inbox) = mpsc::unbounded_channel();
        let task = Task {
            name: name.into(),
            keys: Keys::new(name).into(),
            own: sender.downgrade(),
            key_type: "none".into(),
            length: 0,
            takes: 0,
            element_size: 0,
            was_contended: false,
            failing_since: None,
            schedule: Schedule::new(),
            redis,
            settings,
            status,
            inbox,
            line: VecDeque::new(),
            checks: Vec::new(),
            holds: Holds::default(),
            watcher: Arc::default(),
        };
        (Self { name: task.name.clone(), inbox: sender }, task.run())
    }

    pub fn send(&self, message: Message) {
        // The task goes first only when a stop has run out of time. Its holds then lapse.
        let _ = self.inbox.send(message);
    }

    pub fn is(&self, other: &Self) -> bool {
        self.inbox.same_channel(&other.inbox)
    }
}

struct Task {
    name: Arc<str>,
    keys: Arc<Keys>,
    redis: Redis,
    settings: watch::Receiver<Arc<Settings>>,
    status: Arc<QueueStatus>,
    inbox: mpsc::UnboundedReceiver<Message>,
    own: mpsc::WeakUnboundedSender<Message>,
    line: VecDeque<Arc<Waiter>>,
    checks: Vec<(Arc<Waiter>, bool)>,
    holds: Holds,
    watcher: Arc<Watcher>,
    /// The queue's type and length as last seen.
    key_type: String,
    length: u64,
    takes: u64,
    /// The size of the largest element of the last take.
    element_size: usize,
    /// Whether the last round knew of elements and could claim no waiter.
    was_contended: bool,
    failing_since: Option<Instant>,
    schedule: Schedule,
}

impl Task {
    async fn run(mut self) {
        let (watcher, redis, name) = (self.watcher.clone(), self.redis.clone(), self.name.clone());
        let serve = async {
            while self.wait().await {
                self.round().await;
            }
        };
        tokio::select! {
            () = serve => {}
            () = watcher.run(&redis, &name) => {}
        }
    }

    /// Waits until a round is due. Returns false if there will be none.
    async fn wait(&mut self) -> bool {
        while self.line.pop_front_if(|waiter| waiter.is_over()).is_some() {}
        let wants = |key_type: &str| {
            self.line.iter().any(|it| it.end.key_type() == key_type && !it.is_over())
        };
        let pause = if self.failing_since.is_some() {
            sleep(POLL * 5).await;
            Duration::ZERO
        } else if self.holds.has_news() {
            Duration::ZERO
        } else if self.length > 0 && wants(&self.key_type) {
            Duration::from_millis(self.was_contended.into())
        } else if self.checks.iter().any(|(waiter, _)| !waiter.is_over()) {
            Duration::from_millis(1)
        } else if self.length == 0 && !self.line.is_empty() {
            self.watcher.wanted.notify_one();
            if self.line.front().is_some_and(|it| it.end.key_type() == "zset") {
                POLL
            } else {
                TICK
            }
        } else {
            TICK
        };
        if !pause.is_zero() {
            let watcher = self.watcher.clone();
            tokio::select! {
                biased;
                message = self.inbox.recv() => match message {
                    Some(message) => self.accept(message),
                    None => return false,
                },
                () = watcher.ended.notified() => {}
                () = sleep_until(self.schedule.chores_due.min(Instant::now() + pause)) => {}
            }
        }
        while let Ok(message) = self.inbox.try_recv() {
            self.accept(message);
        }
        self.holds.has_news() || !self.inbox.is_closed()
    }

    fn accept(&mut self, message: Message) {
        match message {
            Message::Retire => {
                self.fail_waiters("ERR the queue is no longer in this gateway's spec.queues")
            }
            Message::Check { waiter, is_first } => {
                if is_first {
                    // It may have been busy with its earlier keys while later waiters came.
                    let place = self.line.partition_point(|other| other.came <= waiter.came);
                    self.line.insert(place, waiter.clone());
                }
                self.checks.push((waiter, is_first));
            }
            Message::Ack { ids, is_implied, mut done } => {
                ids.into_iter().for_each(|id| self.holds.ack(id, is_implied, done.take()))
            }
            Message::Return { ids, delivered, mut done } => {
                ids.into_iter().for_each(|id| self.holds.give_back(id, delivered, done.take()))
            }
            Message::Extend { id, done } => {
                self.holds.extend(id, self.settings.borrow().ack_timeout, Some(done))
            }
            Message::Doubt(ids) => ids.into_iter().for_each(|id| self.holds.doubt(id)),
            Message::Search { search, done } => self.holds.search(search, done),
            Message::Refused { peer, done } => self.holds.note_refusal(peer, done),
        }
    }

    async fn round(&mut self) {
        let (settings, asked) = (self.settings.borrow().clone(), Instant::now());
        let is_chore = self.do_chores(&settings);
        let (mut exchange, is_caught_up) = self.holds.next();
        let claimed =
            if is_caught_up && self.failing_since.is_none() { self.claim() } else { Vec::new() };
        self.takes += 1;
        self.was_contended = claimed.is_empty() && self.length > 0;
        let count = claimed.iter().map(|waiter| waiter.count).sum();
        exchange.take = claimed.first().map(|first| Take {
            number: self.takes,
            end: first.end,
            count,
            expected_size: self.element_size,
        });
        exchange.is_chore = is_chore;
        exchange.reap = self.schedule.reap_until().filter(|_| is_chore && is_caught_up);
        // An answer speaks only for the checks that came before the question.
        let checks = self.checks.len();

        let answer = self.ask(&exchange, &settings).await;
        // What was taken longer ago than a lease may be with another consumer by now.
        let answer = answer
            .and_then(|it| if asked.elapsed() < settings.lease { Ok(it) } else { Err(silent()) });
        match answer {
            Ok(Outcome::Refusals(list)) => {
                self.holds.learn(&exchange, list);
                claimed.iter().for_each(|waiter| waiter.unclaim());
                self.was_contended = false;
            }
            Ok(Outcome::Done(answer)) => {
                self.status.record(Ok(&answer));
                self.failing_since = None;
                self.schedule.note_redis_time(answer.time, settings.lease);
                self.holds.confirm(&exchange, &answer, settings.ack_timeout);
                // Only now is it known which holds other replicas have extended.
                if is_chore {
                    self.holds.give_back_overdue();
                }
                if answer.reaped > 0 {
                    self.schedule.chores_due = asked;
                }
                self.hand_out(answer, &claimed, &settings);
                self.answer_checks(checks);
            }
            Err(problem) => {
                self.status.record(Err(&problem));
                self.holds.undo(&exchange);
                claimed.iter().for_each(|waiter| waiter.unclaim());
                let lasted = self.failing_since.get_or_insert(asked).elapsed();
                self.holds.apologize(&reply_of(&problem));
                self.holds.drop_searches();
                if lasted >= PATIENCE || problem.reason.severity() == Severity::Blocked {
                    self.fail_waiters(&reply_of(&problem));
                }
            }
        }
    }

    fn do_chores(&mut self, settings: &Settings) -> bool {
        if !self.schedule.take_chores() {
            return false;
        }
        self.line.retain(|waiter| !waiter.is_over());
        self.status.waiters.set(self.line.len() as i64);
        if self.schedule.take_renewal(settings.lease) || self.holds.have_piled_up() {
            self.holds.renew_all();
        }
        true
    }

    /// The first live waiters that want the same end. One that other queues could serve is claimed only
    /// for an element that has been seen.
    fn claim(&mut self) -> Vec<Arc<Waiter>> {
        if self.holds.count() >= HOLD_LIMIT {
            self.fail_waiters(&format!(
                "ERR {HOLD_LIMIT} elements of this queue are unacknowledged"
            ));
        }
        let (key_type, length) = (&self.key_type, self.length as usize);
        let (mut claimed, mut count) = (Vec::<Arc<Waiter>>::new(), 0);
        for waiter in self
            .line
            .iter()
            .filter(|it| !it.is_over() && (length == 0 || it.end.key_type() == key_type))
        {
            let is_worth_it = count < length || (waiter.is_single && claimed.len() < HOPEFUL);
            if !is_worth_it
                || count + waiter.count > COUNT_LIMIT
                || claimed.first().is_some_and(|it| it.end != waiter.end)
            {
                break;
            }
            match waiter.claim() {
                Claim::Won => claimed.push(waiter.clone()),
                Claim::Contended => break,
                Claim::Skip => continue,
            }
            count += waiter.count;
        }
        claimed
    }

    /// The call is never dropped, so that its own timeouts find a dead connection. Clients do not wait for those.
    async fn ask(&mut self, exchange: &Exchange, settings: &Settings) -> Result<Outcome, Problem> {
        let (redis, keys) = (self.redis.clone(), self.keys.clone());
        let mut call = pin!(exchange.run(&redis, &keys, settings));
        if let Ok(answer) = timeout(PATIENCE, &mut call).await {
            return answer;
        }
        self.status.record(Err(&silent()));
        loop {
            self.fail_waiters(&reply_of(&silent()));
            self.holds.apologize(&reply_of(&silent()));
            tokio::select! {
                answer = &mut call => return answer,
                Some(message) = self.inbox.recv() => self.accept(message),
            }
        }
    }

    fn hand_out(&mut self, answer: Answer, claimed: &[Arc<Waiter>], settings: &Settings) {
        self.key_type = answer.key_type;
        self.length = answer.length;
        let sizes = answer.taken.iter().map(|(element, _)| element.len());
        self.element_size = sizes.max().unwrap_or(self.element_size);
        let mut taken = (self.takes << PLACE_BITS..).zip(answer.taken);
        let queue = self.own.upgrade().map(|inbox| Queue { name: self.name.clone(), inbox });
        let mut undelivered = Vec::new();
        for waiter in claimed {
            let taker = Taker { peer: waiter.peer, at: answer.time };
            let mut items = Vec::new();
            // Those that a waiter which has gone would have had pass to the next, which keeps the order.
            for (id, (element, score)) in
                taken.by_ref().take(if waiter.is_over() { 0 } else { waiter.count })
            {
                items.push(Item {
                    id,
                    element,
                    score,
                    fate: self.holds.add(id, taker, settings.ack_timeout),
                });
            }
            match queue.clone().filter(|_| !items.is_empty()) {
                Some(queue) => waiter.end(Ok(Parcel { queue, items })),
                None => {
                    undelivered.extend(items.iter().map(|item| item.id));
                    waiter.unclaim()
                }
            }
        }
        self.holds.take_back(undelivered.into_iter().chain(taken.map(|(id, _)| id)));
    }

    fn answer_checks(&mut self, mut covered: usize) {
        let (key_type, length) = (self.key_type.as_str(), self.length);
        let is_returning = self.holds.has_news();
        self.checks.retain(|(waiter, is_first)| {
            let is_covered = covered > 0;
            covered = covered.saturating_sub(1);
            let fits = [waiter.end.key_type(), "none"].contains(&key_type);
            if waiter.is_over() || !is_covered || (fits && (length > 0 || is_returning)) {
                return !waiter.is_over();
            }
            // Like Redis, it refuses a key of another type at the start, and after that waits on.
            if *is_first && !fits {
                waiter.end(Err(WRONG_TYPE.into()))
            } else {
                waiter.miss()
            }
            false
        });
    }

    fn fail_waiters(&mut self, error: &str) {
        self.checks.clear();
        self.line.drain(..).for_each(|waiter| waiter.end(Err(error.into())));
    }
}

fn silent() -> Problem {
    Problem::new(
        Reason::RedisUnreachable,
        "Redis does not answer. Check that it runs, and that the network lets the worker through.",
    )
}

fn reply_of(problem: &Problem) -> String {
    format!("ERR {problem}")
}
