//! A real Postgres on loopback. Its superuser and its database are both named `postgres`.

use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

use super::{ensure, eventually, launcher::Launcher};

pub struct Postgres {
    access: Access,
    _launcher: Launcher,
}

#[derive(Deserialize)]
struct Access {
    port: u16,
    password: String,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::serve(json!({})).await
    }

    /// One that syncs each commit to disk.
    pub async fn start_durable() -> Self {
        Self::serve(json!({"durable": true})).await
    }

    /// One that also speaks TLS, with this certificate and key in PEM.
    pub async fn start_with_tls(certificate: &str, key: &str) -> Self {
        Self::serve(json!({"tls": {"cert": certificate, "key": key}})).await
    }

    /// A copy of this server that follows it.
    pub async fn start_standby(&self) -> Self {
        let primary = json!({"port": self.port(), "password": self.password()});
        let standby = Self::serve(json!({"primary": primary})).await;
        self.wait_until(
            "select count(*) > 0 from pg_stat_replication where state = 'streaming'",
            "t",
        )
        .await;
        standby
    }

    async fn serve(options: Value) -> Self {
        let (_launcher, access) = Launcher::serve("postgres", options).await;
        Self { access, _launcher }
    }

    /// Changes a setting of the whole server.
    pub async fn set(&self, name: &str, value: &str) {
        self.execute(&format!("alter system set {name} = '{value}'")).await;
        self.execute("select pg_reload_conf()").await;
        self.wait_until(&format!("show {name}"), value).await;
    }

    /// Lets this standby catch up with `primary`, and then keeps it from all later writes.
    pub async fn stop_following(&self, primary: &Self) {
        let end = primary.value("select pg_current_wal_flush_lsn()").await;
        self.wait_until(&format!("select pg_last_wal_replay_lsn() >= '{end}'"), "t").await;
        self.set("primary_conninfo", "").await;
        self.wait_until("select count(*) from pg_stat_wal_receiver", "0").await;
    }

    pub async fn promote(&self) {
        assert_eq!(self.value("select pg_promote()").await, "t");
    }

    /// Waits until `query` gives `value`.
    pub async fn wait_until(&self, query: &str, value: &str) {
        eventually(&format!("{query} to give {value}"), async || {
            let found = self.value(query).await;
            ensure(found == value, found)
        })
        .await;
    }

    /// Waits until a commit of a process other than `but` waits for a standby, and returns its process.
    pub async fn commit_that_waits(&self, but: &str) -> String {
        let waiting = "select pid from pg_stat_activity where wait_event = 'SyncRep'";
        eventually("a commit to wait for the standby", async || {
            self.column(waiting).await.into_iter().find(|pid| pid != but).ok_or("none".into())
        })
        .await
    }

    /// A URL for whichever of the two takes writes.
    pub fn url_with(&self, other: &Self) -> String {
        let both = format!("@127.0.0.1:{},", other.port());
        self.url().replace('@', &both) + "?target_session_attrs=read-write"
    }

    /// What `pg_dump` gives with `options`, as statements.
    pub async fn dump(&self, options: &[&str]) -> String {
        let mut pg_dump = super::tethered(super::tool("pg_dump"));
        pg_dump.args(options).args(["--rows-per-insert=1000", &self.url()]);
        let dump = super::Process::spawn("pg_dump", &mut pg_dump).wait().await.success();
        Vec::from_iter(dump.lines().filter(|line| !line.starts_with('\\'))).join("\n")
    }

    pub fn port(&self) -> u16 {
        self.access.port
    }

    pub fn password(&self) -> &str {
        &self.access.password
    }

    /// The URL with the password, as a Secret would hold it.
    pub fn url(&self) -> String {
        format!("postgres://postgres:{}@127.0.0.1:{}/postgres", self.password(), self.port())
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url()).await.expect("a connection to Postgres")
    }

    /// The first column of each row of `query`, as text.
    pub async fn column(&self, query: &str) -> Vec<String> {
        let rows = sqlx::raw_sql(AssertSqlSafe(query)).fetch_all(&mut self.connect().await).await;
        let rows = rows.unwrap_or_else(|error| panic!("{query}: {error}"));
        rows.iter()
            .map(|row| row.get_unchecked::<Option<String>, _>(0).unwrap_or_default())
            .collect()
    }

    /// The one value that `query` gives, as text.
    pub async fn value(&self, query: &str) -> String {
        self.column(query).await.remove(0)
    }

    /// Runs one or more statements on a new connection.
    pub async fn execute(&self, sql: &str) {
        let mut connection = self.connect().await;
        let outcome = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await;
        outcome.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}
