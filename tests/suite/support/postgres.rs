//! A real Postgres on loopback. Its superuser and its database are both named `postgres`.

use serde::Deserialize;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

use super::launcher::Launcher;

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
        Self::serve("postgres").await
    }

    /// One that syncs each commit to disk.
    pub async fn start_durable() -> Self {
        Self::serve("durable-postgres").await
    }

    async fn serve(server: &str) -> Self {
        let (_launcher, access) = Launcher::serve(server).await;
        Self { access, _launcher }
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
