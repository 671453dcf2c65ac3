//! Compares what went in with what the stores hold. It reads nothing that Weir counts.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::{BUDGET, ELEMENTS, GROUPS, ROWS, World};
use crate::support::{ensure, eventually_within};

impl World {
    /// Waits until all work is done, and asserts that nothing was lost, doubled or out of order.
    pub async fn assert_exact(&self) {
        eventually_within(
            Duration::from_secs(400),
            "the stores to hold what went in",
            async || {
                let differences = self.differences().await;
                ensure(differences.is_empty(), differences.join("; "))
            },
        )
        .await;
        self.wait_until_ready().await;
        assert_eq!(self.differences().await, [""; 0]);
    }

    /// Spoils the result of each kind, and asserts that the checker finds every one.
    pub async fn assert_checker_can_fail(&self) {
        self.node
            .run(&[
                "patch",
                "cohortsync/audiences",
                "--type=merge",
                "--patch",
                r#"{"spec":{"suspend":true}}"#,
            ])
            .await;
        self.node.wait_for("cohortsync/audiences", "Ready", "Suspended").await;
        self.redis[0].query::<()>(&["SADD", "audiences:member:stranger", "vip"]).await;
        self.postgres
            .execute("update events set n = 1 where n = 0; update loaded set id = -id where n = 1")
            .await;
        self.handler.seen.lock().peaks.insert("acme".into(), BUDGET + 1);
        self.receipts.lock().insert(0, 2);
        self.node
            .apply(&crate::support::workload("Deployment", "early", 2, &["CLEAN"]).to_string())
            .await;
        eventually_within(Duration::from_secs(30), "six differences", async || {
            let differences = self.differences().await;
            ensure(differences.len() == 6, differences.join("; "))
        })
        .await;
    }

    async fn differences(&self) -> Vec<String> {
        let checks = [
            self.members_differ().await,
            self.rows_differ().await,
            self.jobs_differ().await,
            self.posts_differ(),
            self.elements_differ().await,
        ];
        let flags =
            self.observer.faults().0.first().map(|moment| format!("flags out of order: {moment}"));
        checks.into_iter().filter_map(Result::err).chain(flags).collect()
    }

    async fn members_differ(&self) -> Result<(), String> {
        let (redis, wanted) = (&self.redis[0], BTreeSet::from_iter(self.members()));
        let forward: BTreeSet<String> = redis.query(&["SMEMBERS", "audiences:cohort:vip"]).await;
        let keys: Vec<String> = redis.query(&["KEYS", "audiences:member:*"]).await;
        let reverse =
            BTreeSet::from_iter(keys.iter().map(|key| key.replace("audiences:member:", "")));
        ensure(
            forward == wanted && reverse == wanted,
            format!("members: {} and {} of {}", forward.len(), reverse.len(), wanted.len()),
        )
    }

    async fn rows_differ(&self) -> Result<(), String> {
        let (found, rows) = (
            self.postgres
                .value("select concat_ws(' ', count(*), count(distinct n), max(n) + 1) from events")
                .await,
            self.steps * ROWS,
        );
        ensure(
            found == format!("{rows} {rows} {rows}"),
            format!("rows, distinct ones and their end: {found} of {rows}"),
        )
    }

    async fn jobs_differ(&self) -> Result<(), String> {
        let in_order = format!("array(select generate_series(0, {} - 1)::bigint)", self.steps);
        let groups = self
            .postgres
            .column(&format!(
                "select array_agg(n order by id) = {in_order} from loaded group by group_key"
            ))
            .await;
        ensure(
            groups == ["t"; GROUPS as usize],
            format!("groups with each job once and in order: {groups:?}"),
        )
    }

    /// Over HTTP a job may come again, but none may be missing, come early, or exceed the budget.
    fn posts_differ(&self) -> Result<(), String> {
        let seen = self.handler.seen.lock();
        let reached = |payloads: &Vec<Value>| {
            payloads
                .iter()
                .filter_map(Value::as_u64)
                .try_fold(0, |next, n| (n <= next).then_some(next.max(n + 1)))
        };
        let (ends, peak) =
            (Vec::from_iter(seen.done.values().map(reached)), seen.peaks.get("acme").copied());
        ensure(
            ends == [Some(self.steps); GROUPS as usize] && peak == Some(BUDGET),
            format!("posts: {ends:?} of {}, peak {peak:?}", self.steps),
        )
    }

    async fn elements_differ(&self) -> Result<(), String> {
        let left: u8 =
            self.redis[0].query(&["EXISTS", "jobs", "weir:{jobs}:holds", "weir:{jobs}:dead"]).await;
        let (receipts, pushed) = (self.receipts.lock(), self.steps * ELEMENTS);
        let twice = receipts.values().filter(|confirmed| **confirmed > 1).count();
        ensure(
            (left, receipts.len() as u64, twice) == (0, pushed, 0),
            format!("elements: {} of {pushed}, {twice} twice, {left} keys left", receipts.len()),
        )
    }

    /// What has gone in, for a report.
    pub fn totals(&self) -> String {
        let (steps, mixes) = (self.steps, self.observer.faults().1);
        format!(
            "{steps} cohort versions, {} rows, {} jobs, {} elements, {mixes} mixes of flags",
            steps * ROWS,
            steps * GROUPS * 2,
            steps * ELEMENTS
        )
    }
}
