//! A database of its own in ClickHouse. `WEIR_TEST_CLICKHOUSE=http://default:PASSWORD@HOST:8123` names
//! a real server to use. Without it, the embedded engine is started behind a small HTTP front.

use serde::Deserialize;

use super::{http_client, launcher::Launcher};

pub struct ClickHouse {
    pub database: String,
    access: Access,
    client: reqwest::Client,
    _launcher: Option<Launcher>,
}

#[derive(Deserialize)]
struct Access {
    url: String,
    password: String,
}

impl ClickHouse {
    pub async fn start() -> Self {
        let (_launcher, access) = match std::env::var("WEIR_TEST_CLICKHOUSE") {
            Ok(url) => {
                let url = url::Url::parse(&url).unwrap();
                let password = url.password().unwrap_or_default().to_owned();
                (None, Access { url: url.origin().ascii_serialization(), password })
            }
            Err(_) => {
                let (launcher, access) = Launcher::serve("clickhouse").await;
                (Some(launcher), access)
            }
        };
        let database = format!("weir_{}", uuid::Uuid::new_v4().simple());
        let server = Self { database, access, client: http_client(), _launcher };
        server.query("CREATE DATABASE $db").await;
        server
    }

    pub fn url(&self) -> &str {
        &self.access.url
    }

    pub fn password(&self) -> &str {
        &self.access.password
    }

    /// A request that is logged in.
    pub fn post(&self) -> reqwest::RequestBuilder {
        self.client.post(self.url()).basic_auth("default", Some(self.password()))
    }

    /// Runs one statement, in which `$db` stands for the database, and returns its lines.
    pub async fn query(&self, sql: &str) -> Vec<String> {
        let response = self.post().body(sql.replace("$db", &self.database)).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{sql}: {text}");
        text.lines().map(str::to_owned).collect()
    }
}
