//! A real Redis that a test can stop, crash, freeze and restart.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, InfoDict, RedisResult,
    aio::MultiplexedConnection,
};
use tempfile::TempDir;

use super::{Certificates, PATIENCE, Port, Process, ensure, eventually, process::tethered, tool};

/// Where keys are: on one server, behind Sentinel, or in a Cluster.
pub trait Keyspace: Sync {
    fn masters(&self) -> Vec<&Redis>;

    fn master_of(&self, _key: &str) -> &Redis {
        self.masters()[0]
    }
}

/// How to start a [`Redis`]. By default it is on loopback, has no password and saves nothing.
#[derive(Clone)]
pub struct RedisOptions {
    address: IpAddr,
    password: Option<String>,
    args: Vec<String>,
    config: String,
    tls: bool,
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

    /// The text of a configuration file, which the server may rewrite.
    pub fn config(mut self, text: &str) -> Self {
        self.config = text.to_owned();
        self
    }

    /// Also listens on a TLS port, which asks for a client certificate. Servers talk to each other
    /// on that port, and the test's own connections stay on the plain one.
    pub fn tls(mut self, certificates: &Certificates) -> Self {
        self.tls = true;
        let files = [
            ("--tls-ca-cert-file", "ca.crt"),
            ("--tls-cert-file", "server.crt"),
            ("--tls-key-file", "server.key"),
        ];
        self.args(files.iter().flat_map(|(flag, name)| {
            [flag.to_string(), certificates.path(name).display().to_string()]
        }))
        .args(["--tls-replication", "yes", "--tls-cluster", "yes"])
    }

    pub async fn start(mut self) -> Redis {
        let (port, data) = (Port::reserve(), TempDir::new().unwrap());
        fs::write(data.path().join("redis.conf"), &self.config).unwrap();
        let tls_port = self.tls.then(Port::reserve);
        if let Some(port) = &tls_port {
            self = self.args(["--tls-port", &port.number().to_string()]);
        }
        let process = self.spawn(&port, &data);
        let mut redis = Redis { process, options: self, port, tls_port, data };
        redis.wait_until_ready().await;
        redis
    }

    fn spawn(&self, port: &Port, data: &TempDir) -> Process {
        let mut command = tethered(tool("redis-server"));
        command
            .current_dir(data.path())
            .arg("redis.conf")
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
    tls_port: Option<Port>,
    data: TempDir,
}

impl Keyspace for Redis {
    fn masters(&self) -> Vec<&Redis> {
        vec![self]
    }
}

impl Redis {
    pub fn options() -> RedisOptions {
        RedisOptions {
            address: Ipv4Addr::LOCALHOST.into(),
            password: None,
            args: Vec::new(),
            config: String::new(),
            tls: false,
        }
    }

    pub async fn start() -> Self {
        Self::options().start().await
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn ip(&self) -> IpAddr {
        self.options.address
    }

    /// The URL, without the password.
    pub fn url(&self) -> String {
        format!("redis://{}:{}", self.options.address, self.port())
    }

    /// The TLS port if there is one, and otherwise the plain port.
    pub fn public_port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.port).number()
    }

    /// The URL of the TLS port.
    pub fn tls_url(&self) -> String {
        let port = self.tls_port.as_ref().expect("a server started with TLS");
        format!("rediss://{}:{}", self.options.address, port.number())
    }

    /// A new, authenticated connection. Sentinel closes all of a server's when it changes its role.
    pub async fn connect(&self) -> MultiplexedConnection {
        match self.try_connect().await {
            Err(error) if error.is_connection_dropped() => self.try_connect().await,
            outcome => outcome,
        }
        .expect("a connection to Redis")
    }

    /// Runs one command on a new connection.
    pub async fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        let mut connection = self.connect().await;
        let reply = redis::cmd(command[0]).arg(&command[1..]).query_async(&mut connection).await;
        reply.unwrap_or_else(|error| panic!("{command:?}: {error}"))
    }

    /// A field of `INFO`, or nothing if it has no such field.
    pub async fn info(&self, field: &str) -> String {
        let ask = redis::cmd("INFO").arg("everything").take();
        let info: InfoDict = eventually("an answer to INFO", async || {
            ask.query_async(&mut self.connect().await).await.map_err(|error| error.to_string())
        })
        .await;
        info.get(field).unwrap_or_default()
    }

    /// Waits until this replica has everything that `master` has now.
    pub async fn catch_up_with(&self, master: &Redis) {
        let offset = async |server: &Redis| -> u64 {
            server.info("master_repl_offset").await.parse().unwrap()
        };
        let wanted = offset(master).await;
        eventually("the replica to catch up", async || {
            ensure(self.info("master_link_status").await == "up", "its link is down")?;
            ensure(offset(self).await >= wanted, "it is behind")
        })
        .await;
    }

    /// Keeps this replica from its master, so that promoting it loses the writes from now on.
    pub async fn stop_replicating(&self) {
        self.query::<()>(&["CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong"]).await;
        self.query::<()>(&["CLIENT", "KILL", "TYPE", "master"]).await;
    }

    /// Undoes [`Self::stop_replicating`].
    pub async fn resume_replicating(&self) {
        self.query::<()>(&["CONFIG", "SET", "masteruser", "", "masterauth", ""]).await;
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
