//! The world's two Postgres servers, the queue's and the sinks', and the faults that strike them.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use sqlx::{Connection, PgConnection};
use tokio::time::{sleep, timeout};

use super::{PLANTED, World, check::STORED};
use crate::support::{Node, Postgres, Relay, eventually};

pub struct PostgresSite {
    pub server: Postgres,
    pub relay: Relay,
}

impl PostgresSite {
    pub async fn start(node: &Node, tables: &str) -> Self {
        let server = Postgres::start().await;
        let user = format!(
            "create user weir password '{PLANTED}-1'; alter database postgres owner to weir"
        );
        server.execute(&format!("{user}; set role weir; {tables}")).await;
        Self { relay: Relay::start(node.address(), server.port()).await, server }
    }

    /// When one backend is killed, Postgres ends all others and recovers from its log.
    pub async fn crash(&self) {
        let (mut victim, mut bystander) =
            tokio::join!(self.server.connect(), self.server.connect());
        let pid =
            sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut victim).await.unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
        sqlx::raw_sql("select pg_sleep(60)").execute(&mut bystander).await.unwrap_err();
        eventually("Postgres to recover", async || {
            PgConnection::connect(&self.server.url()).await.map_err(|error| error.to_string())
        })
        .await;
    }

    /// A standby that gets no write from now on.
    async fn lagging_standby(&self) -> Postgres {
        let standby = self.server.start_standby().await;
        standby.stop_following(&self.server).await;
        standby
    }

    /// Cuts the workers off, and returns once the last of their transactions has ended.
    async fn fence(&self) {
        self.relay.shut();
        let end_all =
            "select count(pg_terminate_backend(pid)) from pg_stat_activity where usename = 'weir'";
        self.server.wait_until(end_all, "0").await;
    }

    async fn promote(&mut self, standby: Postgres) {
        standby.promote().await;
        self.server = standby;
        self.relay.point_at(self.server.port());
    }
}

impl World {
    /// Enough work for a sequence to get past the numbers that it logs ahead.
    async fn work_for_a_while(&mut self) {
        for _ in 0..8 {
            self.feed().await;
            sleep(Duration::from_millis(250)).await;
        }
    }

    pub async fn promote_lagging_standby_of_queue(&mut self) {
        let standby = self.queue.lagging_standby().await;
        self.work_for_a_while().await;
        self.queue.fence().await;
        self.queue.promote(standby).await;
    }

    /// What the old primary had committed and the standby lacks, Postgres has lost.
    pub async fn promote_lagging_standby_of_sink(&mut self) {
        let standby = self.sink.lagging_standby().await;
        self.work_for_a_while().await;
        self.sink.fence().await;
        let mut lost =
            std::collections::HashSet::<_>::from_iter(self.sink.server.column(STORED).await);
        for kept in standby.column(STORED).await {
            lost.remove(&kept);
        }
        self.losses.by_sink.extend(lost);
        self.sink.promote(standby).await;
    }

    /// No commit that the standby lacks is confirmed, so nothing may be missing after this.
    pub async fn promote_synchronous_standby_of_sink(&mut self) {
        let standby = self.sink.server.start_standby().await;
        self.sink.server.set("synchronous_standby_names", "*").await;
        self.sink
            .server
            .wait_until("select count(*) from pg_stat_replication where sync_state = 'sync'", "1")
            .await;
        standby.stop_following(&self.sink.server).await;
        self.feed().await;
        let waiting = "from pg_stat_activity where wait_event = 'SyncRep'";
        // The workers may all be down.
        let _ = timeout(Duration::from_secs(5), self.sink.server.commit_that_waits("")).await;
        for interruption in ["pg_terminate_backend", "pg_cancel_backend", "pg_terminate_backend"] {
            sleep(Duration::from_millis(700)).await;
            self.sink.server.execute(&format!("select {interruption}(pid) {waiting}")).await;
        }
        sleep(Duration::from_millis(700)).await;
        self.sink.fence().await;
        self.sink.promote(standby).await;
    }
}
