//! Compares what went in with what the stores hold. It reads nothing that Weir counts.
//!
//! Writes that a store itself lost in a failover are counted apart. Nothing else is allowed for.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
    time::Duration,
};

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{
    BUDGET, COHORT, ELEMENTS, GROUPS, QUEUE, ROWS, TO_CLICKHOUSE, TO_POSTGRES, World, orgs,
};
use crate::support::{Keyspace, ensure, eventually_within};

/// Everything in the Postgres sink, in the form of [`Losses::by_sink`].
pub const STORED: &str =
    "select 'row ' || n from events union all select 'job ' || group_key || ' ' || n from loaded";
/// Differences that stay the same for this long will not go.
const SETTLED: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct Losses {
    /// What a primary had committed, and its promoted standby lacked.
    pub by_sink: HashSet<String>,
    /// The times in which the master of the gateway's queue had writes that it never passed on.
    pub acks_between: Vec<Range<Instant>>,
}

/// The set, in the slot of `list`, of the steps whose pushes Redis has kept.
pub fn steps_key(list: &str) -> String {
    format!("{{{list}}}:steps")
}

impl World {
    /// Waits until all work is done, and asserts that nothing was lost, doubled or out of order.
    pub async fn assert_exact(&self) {
        let (mut last, mut since) = (self.differences().await, Instant::now());
        while !last.is_empty() {
            assert!(
                since.elapsed() < SETTLED,
                "the stores differ from what went in:\n{}",
                last.join("\n")
            );
            sleep(Duration::from_secs(1)).await;
            let now = self.differences().await;
            if now != last {
                (last, since) = (now, Instant::now());
            }
        }
        self.wait_until_ready().await;
        assert_eq!(self.differences().await, [""; 0]);
    }

    /// Spoils the result of each check, and asserts that every one finds that.
    pub async fn assert_checker_can_fail(&self) {
        self.node
            .patch("cohortsync/audiences", serde_json::json!({"spec": {"suspend": true}}))
            .await;
        self.node.wait_for("cohortsync/audiences", "Ready", "Suspended").await;
        let stray = "audiences:member:stranger";
        self.redis.master_of(stray).query::<()>(&["SADD", stray, "vip"]).await;
        self.sink.server.execute("delete from events where n = (select max(n) from events); update loaded set id = -id").await;
        self.clickhouse.query("INSERT INTO $db.events SELECT max(n) FROM $db.events").await;
        {
            let seen = &mut *self.handler.seen.lock();
            seen.peaks.insert("acme".into(), BUDGET + 1);
            seen.done.get_mut(&("acme".into(), "1".into())).unwrap().reverse();
            let mut other = seen.begun[0].clone();
            other.group = "another".into();
            seen.begun.push(other);
        }
        self.receipts.lock().insert(0, vec![Instant::now(); 2]);
        self.node
            .apply(&crate::support::workload("Deployment", "early", 2, &["CLEAN"]).to_string())
            .await;
        eventually_within(Duration::from_secs(30), "nine differences", async || {
            let differences = self.differences().await;
            ensure(differences.len() == 9, differences.join("; "))
        })
        .await;
    }

    async fn differences(&self) -> Vec<String> {
        let in_postgres = self.sink.server.column("select n from events").await;
        let in_clickhouse = self.clickhouse.query("SELECT n FROM $db.events").await;
        let enqueued = self.steps_kept_by_queue().await;
        let checks = [
            self.members_differ().await,
            self.rows_differ(TO_POSTGRES, in_postgres, &self.losses.by_sink).await,
            self.rows_differ(TO_CLICKHOUSE, in_clickhouse, &HashSet::new()).await,
            self.jobs_differ(&enqueued).await,
            self.posts_differ(&enqueued),
            self.budgets_are_overrun(),
            self.numbers_are_reused(),
            self.elements_differ().await,
        ];
        let flags =
            self.observer.faults().0.first().map(|moment| format!("flags out of order: {moment}"));
        checks.into_iter().filter_map(Result::err).chain(flags).collect()
    }

    async fn steps_kept_by_redis(&self, list: &str) -> BTreeSet<u64> {
        self.redis.master_of(list).query(&["SMEMBERS", &steps_key(list)]).await
    }

    async fn steps_kept_by_queue(&self) -> BTreeSet<u64> {
        self.queue.server.column("table steps").await.iter().map(|it| it.parse().unwrap()).collect()
    }

    async fn members_differ(&self) -> Result<(), String> {
        let wanted = BTreeSet::from_iter(self.members());
        let forward: BTreeSet<String> =
            self.redis.master_of(COHORT).query(&["SMEMBERS", COHORT]).await;
        let mut reverse = BTreeSet::new();
        for master in self.redis.masters() {
            let keys: Vec<String> = master.query(&["KEYS", "audiences:member:*"]).await;
            reverse.extend(keys.iter().map(|key| key.replace("audiences:member:", "")));
        }
        ensure(
            forward == wanted && reverse == wanted,
            format!("members: {} and {} of {}", forward.len(), reverse.len(), wanted.len()),
        )
    }

    async fn rows_differ(
        &self,
        list: &str,
        stored: Vec<String>,
        lost: &HashSet<String>,
    ) -> Result<(), String> {
        let distinct: HashSet<u64> = stored.iter().map(|n| n.parse().unwrap()).collect();
        let kept = self.steps_kept_by_redis(list).await;
        let pushed = kept.iter().flat_map(|step| step * ROWS..(step + 1) * ROWS);
        let missing =
            pushed.filter(|n| !distinct.contains(n) && !lost.contains(&format!("row {n}"))).count();
        let doubled = stored.len() - distinct.len();
        ensure(
            (missing, doubled) == (0, 0),
            format!("rows of {list}: {missing} missing, {doubled} doubled"),
        )
    }

    async fn jobs_differ(&self, enqueued: &BTreeSet<u64>) -> Result<(), String> {
        let (mut missing, mut disordered) = (0, 0);
        for group in 1..=GROUPS {
            let applied = self
                .sink
                .server
                .column(&format!("select n from loaded where group_key = '{group}' order by id"))
                .await;
            let applied: Vec<u64> = applied.iter().map(|n| n.parse().unwrap()).collect();
            disordered += applied.windows(2).filter(|pair| pair[0] >= pair[1]).count();
            let is_lost = |n: &&u64| self.losses.by_sink.contains(&format!("job {group} {n}"));
            missing +=
                enqueued.difference(&applied.into_iter().collect()).filter(|n| !is_lost(n)).count();
        }
        ensure(
            (missing, disordered) == (0, 0),
            format!("jobs in Postgres: {missing} missing, {disordered} doubled or out of order"),
        )
    }

    /// Over HTTP a job may come again, but none may be missing or come early.
    fn posts_differ(&self, enqueued: &BTreeSet<u64>) -> Result<(), String> {
        let mut wanted =
            Vec::from_iter((1..=GROUPS).map(|group| ("acme", group, enqueued.clone())));
        for org in &self.orgs {
            wanted.extend(
                (1..=orgs::GROUPS as u64)
                    .map(|group| (&*org.name, group, (0..org.rounds).collect())),
            );
        }
        let (seen, mut wrong) = (self.handler.seen.lock(), BTreeMap::new());
        for (org, group, jobs) in wanted {
            let posted = seen.done.get(&(org.into(), group.to_string())).into_iter().flatten();
            let mut known = HashSet::new();
            let firsts =
                posted.filter_map(Value::as_u64).filter(|n| jobs.contains(n) && known.insert(*n));
            let firsts = Vec::from_iter(firsts);
            if !firsts.iter().eq(&jobs) {
                wrong.insert(format!("{org}/{group}"), (firsts.len(), jobs.len()));
            }
        }
        ensure(wrong.is_empty(), format!("posts missing or out of order: {wrong:?}"))
    }

    fn budgets_are_overrun(&self) -> Result<(), String> {
        let limits = self.orgs.iter().map(|org| (&*org.name, org.limit)).chain([("acme", BUDGET)]);
        let overruns =
            limits.filter_map(|(org, limit)| self.overrun(org, limit)).chain(self.overruns.clone());
        let overruns = Vec::from_iter(overruns);
        ensure(overruns.is_empty(), overruns.join(", "))
    }

    /// A token is for one delivery, and an id for one job.
    fn numbers_are_reused(&self) -> Result<(), String> {
        let (seen, mut tokens, mut jobs) =
            (self.handler.seen.lock(), HashSet::new(), HashMap::new());
        let (mut reused_tokens, mut reused_ids) = (0, 0);
        for posted in &seen.begun {
            reused_tokens += usize::from(!tokens.insert(posted.fencing_token));
            let job = (&posted.org, &posted.group, &posted.jobs[0].payload);
            reused_ids += usize::from(*jobs.entry(posted.jobs[0].id).or_insert(job) != job);
        }
        ensure(
            (reused_tokens, reused_ids) == (0, 0),
            format!("given out twice: {reused_tokens} fencing tokens, {reused_ids} job ids"),
        )
    }

    async fn elements_differ(&self) -> Result<(), String> {
        let keys = ["EXISTS", QUEUE, "weir:{jobs}:holds", "weir:{jobs}:dead"];
        let left: u8 = self.redis.master_of(QUEUE).query(&keys).await;
        let kept = self.steps_kept_by_redis(QUEUE).await;
        let receipts = self.receipts.lock();
        let pushed = kept.iter().flat_map(|step| step * ELEMENTS..(step + 1) * ELEMENTS);
        let missing = pushed.filter(|n| !receipts.contains_key(n)).count();
        let twice =
            self.undone_acks(&receipts).filter(|is_redis_to_blame| !is_redis_to_blame).count();
        ensure(
            (left, missing, twice) == (0, 0, 0),
            format!("elements: {missing} missing, {twice} twice, {left} keys left"),
        )
    }

    /// For each confirmed `ACK` whose element came again, whether a failover lost it.
    fn undone_acks(&self, receipts: &super::Receipts) -> impl Iterator<Item = bool> {
        let undone = receipts.values().flat_map(|times| times.iter().rev().skip(1));
        undone.map(|time| self.losses.acks_between.iter().any(|window| window.contains(time)))
    }

    /// What has gone in, and what of that the stores lost, for a report.
    pub async fn totals(&self) -> String {
        let (steps, mixes) = (self.steps, self.observer.faults().1);
        let lost = async |list| steps - self.steps_kept_by_redis(list).await.len() as u64;
        let lost_rows = (lost(TO_POSTGRES).await + lost(TO_CLICKHOUSE).await) * ROWS;
        let lost_elements = lost(QUEUE).await * ELEMENTS;
        let lost_jobs = (steps - self.steps_kept_by_queue().await.len() as u64) * GROUPS * 2;
        let of_other_orgs: u64 = self.orgs.iter().map(|org| org.rounds * orgs::GROUPS as u64).sum();
        format!(
            "{steps} cohort versions, {} rows, {} jobs, {} elements, {mixes} mixes of flags. \
             Redis lost {lost_rows} rows, {lost_elements} elements and {} acknowledgements. \
             Postgres lost {lost_jobs} enqueued jobs and {} writes to the sink",
            steps * ROWS * 2,
            steps * GROUPS * 2 + of_other_orgs,
            steps * ELEMENTS,
            self.undone_acks(&self.receipts.lock()).count(),
            self.losses.by_sink.len(),
        )
    }
}
