//! ClickHouse's own engine and HTTP handler, with an empty database.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{http_client, launcher::Launcher};

pub struct ClickHouse {
    access: Access,
    client: reqwest::Client,
    _launcher: Arc<Launcher>,
}

#[derive(Deserialize)]
struct Cluster {
    shards: Vec<Access>,
}

#[derive(Deserialize)]
struct Access {
    url: String,
    password: String,
}

impl ClickHouse {
    pub const USER: &str = "admin";
    pub const DATABASE: &str = "analytics";

    pub async fn start() -> Self {
        Self::cluster(json!({})).await.remove(0)
    }

    /// The servers of the cluster `default`. `options` may give a number of `shards`, and the XML of
    /// more `users` and of all `profiles`.
    pub async fn cluster(options: Value) -> Vec<Self> {
        let (launcher, cluster) = Launcher::serve::<Cluster>("clickhouse", options).await;
        let (launcher, mut servers) = (Arc::new(launcher), Vec::new());
        for access in cluster.shards {
            let server = Self { access, client: http_client(), _launcher: launcher.clone() };
            server.query("CREATE DATABASE $db").await;
            servers.push(server);
        }
        servers
    }

    pub fn url(&self) -> &str {
        &self.access.url
    }

    pub fn password(&self) -> &str {
        &self.access.password
    }

    /// A request that is logged in.
    pub fn post(&self) -> reqwest::RequestBuilder {
        self.client.post(self.url()).basic_auth(Self::USER, Some(self.password()))
    }

    /// Runs one statement, in which `$db` stands for the database, and returns its lines.
    pub async fn query(&self, sql: &str) -> Vec<String> {
        let request = self.post().query(&[("default_format", "TabSeparated")]);
        let response = request.body(sql.replace("$db", Self::DATABASE)).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{sql}: {text}");
        text.lines().map(str::to_owned).collect()
    }
}
