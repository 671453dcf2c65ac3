//! A real Postgres on loopback. Its superuser and its database are both named `postgres`.

use serde::Deserialize;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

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
        let (_launcher, access) = Launcher::serve("postgres").await;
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

    /// The URL as a manifest may hold it.
    pub fn url_without_password(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port())
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url()).await.expect("a connection to Postgres")
    }

    /// Runs one or more statements on a new connection.
    pub async fn execute(&self, sql: &str) {
        let mut connection = self.connect().await;
        let outcome = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await;
        outcome.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}
