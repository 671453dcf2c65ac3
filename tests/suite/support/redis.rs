//! A real Redis that a test can stop, crash, freeze and restart.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, RedisResult, aio::MultiplexedConnection,
};
use tempfile::TempDir;

use super::{PATIENCE, Port, Process, eventually, process::tethered, tool};

/// How to start a [`Redis`]. By default it is on loopback, has no password and saves nothing.
#[derive(Clone)]
pub struct RedisOptions {
    address: IpAddr,
    password: Option<String>,
    args: Vec<String>,
}

impl RedisOptions {
    pub fn address(mut self, address: IpAddr) -> Self {
        self.address = address;
        self
    }

    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.to_owned());
        self
    }

    /// Further arguments for `redis-server`, such as `["--appendonly", "yes"]`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl ToString>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    pub async fn start(self) -> Redis {
        let (port, data) = (Port::reserve(), TempDir::new().unwrap());
        let process = self.spawn(&port, &data);
        let mut redis = Redis { process, options: self, port, data };
        redis.wait_until_ready().await;
        redis
    }

    fn spawn(&self, port: &Port, data: &TempDir) -> Process {
        let mut command = tethered(tool("redis-server"));
        command
            .current_dir(data.path())
            .args(["--bind", &self.address.to_string(), "--port", &port.number().to_string()])
            .args(["--save", "", "--protected-mode", "no", "--enable-debug-command", "yes"])
            .args(self.password.iter().flat_map(|password| ["--requirepass", password]))
            .args(&self.args);
        Process::spawn("redis-server", &mut command)
    }
}

pub struct Redis {
    process: Process,
    options: RedisOptions,
    port: Port,
    data: TempDir,
}

impl Redis {
    pub fn options() -> RedisOptions {
        RedisOptions { address: Ipv4Addr::LOCALHOST.into(), password: None, args: Vec::new() }
    }

    pub async fn start() -> Self {
        Self::options().start().await
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The URL, without the password.
    pub fn url(&self) -> String {
        format!("redis://{}:{}", self.options.address, self.port())
    }

    /// A new, authenticated connection.
    pub async fn connect(&self) -> MultiplexedConnection {
        self.try_connect().await.expect("a connection to Redis")
    }

    /// Runs one command on a new connection.
    pub async fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        let mut connection = self.connect().await;
        let reply = redis::cmd(command[0]).arg(&command[1..]).query_async(&mut connection).await;
        reply.unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    /// Shuts down in good order.
    pub async fn stop(&mut self) {
        self.process.terminate().await.success();
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server if it is running, and starts it on the same port and data folder.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = self.options.spawn(&self.port, &self.data);
        self.wait_until_ready().await;
    }

    pub fn freeze(&mut self) {
        self.process.freeze();
    }

    pub fn thaw(&mut self) {
        self.process.thaw();
    }

    async fn try_connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut url = url::Url::parse(&self.url()).unwrap();
        url.set_password(self.options.password.as_deref()).unwrap();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(Duration::from_secs(20)))
            .set_response_timeout(Some(PATIENCE));
        Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await
    }

    async fn wait_until_ready(&mut self) {
        eventually("Redis to answer", async || {
            assert!(self.process.is_running(), "redis-server exited");
            let ping =
                async { redis::cmd("PING").exec_async(&mut self.try_connect().await?).await };
            ping.await.map_err(|error| error.to_string())
        })
        .await;
    }
}
