//! Job frameworks as they come, run through a gateway or straight against Redis. See `tests/consumers`.

use std::{collections::HashMap, os::unix::process::CommandExt, path::PathBuf, time::Duration};

use rustix::process::{Pid, kill_process_group};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Gateway, Process, Redis, Signal, ensure, eventually, manual_line, repository, tethered, tool,
};

const JOBS: usize = 30;

pub struct Framework {
    pub name: &'static str,
    script: &'static str,
    /// What the manual says to list.
    queues: &'static [&'static str],
    /// The longest that it takes to retry or recover a job, with the script's settings.
    patience: Duration,
}

const fn framework(
    name: &'static str,
    script: &'static str,
    queues: &'static [&'static str],
    seconds: u64,
) -> Framework {
    Framework { name, script, queues, patience: Duration::from_secs(seconds) }
}

pub const CELERY: Framework = framework("Celery", "on_celery.py", &["celery"], 15);
pub const HUEY: Framework = framework("Huey", "on_huey.py", &["huey.redis.jobs"], 8);
pub const FRAMEWORKS: [Framework; 6] = [
    CELERY,
    HUEY,
    framework("RQ", "on_rq.py", &["rq:queue:high", "rq:queue:default"], 8),
    framework("Sidekiq", "on_sidekiq.rb", &["queue:default"], 25),
    framework("Dramatiq", "on_dramatiq.py", &["unused"], 10),
    framework("BullMQ", "on_bullmq.cjs", &["unused"], 8),
];

/// What became of the jobs.
#[derive(Debug, PartialEq)]
pub struct Tally {
    pub lost: Vec<usize>,
    pub done_twice: Vec<usize>,
}

/// A consumer and its children.
struct Group(Process);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_raw(self.0.pid() as i32).unwrap(), Signal::KILL);
    }
}

impl Framework {
    /// Runs 30 jobs, of which six fail once. The consumer is killed in job 10. In job 20 the gateway is killed,
    /// or without one the consumer's connections.
    pub async fn run(&self, through_gateway: bool) -> Tally {
        let redis = Redis::start().await;
        let rules = manual_line("docs/redis.md", "ACL SETUSER consumers");
        redis.query::<()>(&Vec::from_iter(rules.split(' '))).await;
        let mut gateway = match through_gateway {
            true => Some(self.start_gateway(&redis).await),
            false => None,
        };
        let direct = redis.url().replace("//", "//consumers:PASSWORD@");
        let broker = gateway.as_ref().map_or(direct, Gateway::url);
        let start = |role| Group(self.spawn(role, &broker, &redis));
        let wait_for_job = async |number: &str| {
            let started =
                async || ensure(redis.query(&["HEXISTS", "starts", number]).await, "it has not");
            eventually(&format!("{} to start job {number}", self.name), started).await
        };

        self.spawn("produce", &broker, &redis).wait().await.success();
        let consumer = start("work");
        wait_for_job("10").await;
        drop(consumer);
        let mut consumer = start("work");
        wait_for_job("20").await;
        match &mut gateway {
            Some(gateway) => gateway.restart().await,
            None => redis.query::<()>(&["CLIENT", "KILL", "USER", "consumers"]).await,
        }
        redis.query::<()>(&["RPUSH", "gate:20", "open"]).await;

        // That a job is lost shows only in that nothing more happens.
        let (mut done, mut changed) = (HashMap::<usize, u32>::new(), Instant::now());
        let mut may_replace = true;
        while changed.elapsed() < self.patience {
            sleep(Duration::from_millis(100)).await;
            // Dramatiq recovers what it had set aside for a retry only once that consumer is gone.
            if may_replace && done.len() < JOBS && changed.elapsed() > self.patience / 2 {
                drop(consumer);
                (consumer, changed, may_replace) = (start("work"), Instant::now(), false);
            } else if !consumer.0.is_running() {
                consumer = start("work");
            }
            let now = redis.query(&["HGETALL", "done"]).await;
            if now != done {
                (done, changed) = (now, Instant::now());
            }
        }
        if let Some(gateway) = &gateway {
            assert!(
                !gateway.process.output().contains("ConsumerRefused"),
                "{}",
                gateway.process.output()
            );
        }
        let jobs = |is_it: fn(u32) -> bool| {
            (0..JOBS).filter(|job| is_it(*done.get(job).unwrap_or(&0))).collect()
        };
        Tally { lost: jobs(|times| times == 0), done_twice: jobs(|times| times > 1) }
    }

    async fn start_gateway(&self, redis: &Redis) -> Gateway {
        Gateway::start_with(json!({"url": redis.url()}), self.queues, |manifest| {
            let login = json!({"username": "consumers", "passwordSecretRef": {"name": "keys", "key": "consumers"}});
            manifest.set(json!({"ack": "NextPop", "passThrough": login, "leaseDuration": "2s", "ackTimeout": "5s"}));
            manifest.secrets["consumers"] = "PASSWORD".into();
        })
        .await
    }

    fn spawn(&self, role: &str, broker: &str, records: &Redis) -> Process {
        let program: PathBuf = match self.script.rsplit('.').next() {
            Some("py") => repository(".tools/venv/bin/python"),
            Some("cjs") => tool("node"),
            _ => "ruby".into(),
        };
        let mut command = tethered(program);
        command
            .args([self.script, role])
            .current_dir(repository("tests/consumers"))
            .process_group(0);
        command
            .env("BROKER", broker)
            .env("RECORDS", records.url())
            .env("PYTHONDONTWRITEBYTECODE", "1");
        Process::spawn(self.name, command.env("NODE_PATH", repository(".tools/peers/node_modules")))
    }
}
