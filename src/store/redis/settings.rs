//! A Redis deployment as a spec describes it, with its Secrets filled in.

use std::fmt;

use redis::{
    Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult,
    TlsCertificates, io::tcp::TcpSettings,
};

use crate::{
    api::{Problem, Reason, RedisEndpoint, RedisMode},
    store::{Endpoint, Secret, Secrets, endpoint::Written, parameters::Parameters},
};

/// They tune another client's pool or sockets.
const HARMLESS: [&str; 16] = [
    "client_name",
    "decode_responses",
    "dial_timeout",
    "encoding",
    "family",
    "health_check_interval",
    "max_connections",
    "max_retries",
    "pool_size",
    "protocol",
    "read_timeout",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_timeout",
    "write_timeout",
];

/// One server's host and port.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub(super) host: String,
    pub(super) port: u16,
}

impl Address {
    pub(super) fn new(host: &str, port: u16) -> Self {
        Self { host: host.trim_matches(['[', ']']).into(), port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// How to log in to a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Login {
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub database: i64,
}

/// Everything needed to reach a Redis deployment. Equal settings need no new connection.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisSettings {
    pub(super) mode: RedisMode,
    /// The server of `url`, then those of `seeds`.
    pub(super) seeds: Vec<Address>,
    pub(super) login: Login,
    pub(super) master_name: Option<String>,
    pub(super) sentinel_login: Option<Login>,
    pub(super) endpoint: Endpoint,
}

impl RedisSettings {
    /// Fills in the Secrets of `spec`.
    pub fn resolve(spec: &RedisEndpoint, secrets: &Secrets) -> Result<Self, Problem> {
        Self::read(spec, secrets).map_err(|problem| problem.about("spec.redis"))
    }

    fn read(spec: &RedisEndpoint, secrets: &Secrets) -> Result<Self, Problem> {
        let invalid = |message: &str| Problem::new(Reason::InvalidSpec, message);
        let written = Written::in_spec(&spec.endpoint, secrets)?;
        let mut endpoint = Endpoint::parse(&written, &spec.endpoint, ["redis", "rediss"], secrets)?;
        let database = read_parameters(&mut endpoint).map_err(|fault| written.refuse(fault))?;
        endpoint.require_scheme_for_tls("rediss")?;
        let url = &endpoint.url;
        let usual_port = if spec.mode == RedisMode::Sentinel { 26379 } else { 6379 };
        let mut seeds =
            vec![Address::new(url.host_str().unwrap_or(""), url.port().unwrap_or(usual_port))];
        for seed in spec.seeds.iter().flatten() {
            let parts =
                seed.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
            let (host, port) = parts.ok_or_else(|| invalid("Write each of seeds as HOST:PORT."))?;
            seeds.push(Address::new(host, port));
        }
        let sentinel = spec.sentinel.clone().unwrap_or_default();
        let sentinel_login = match &sentinel.password_secret_ref {
            Some(key) => Some(Login {
                username: sentinel.username,
                password: Some(secrets.get(key)?),
                database: 0,
            }),
            None => None,
        };
        // Without a password the client would skip AUTH, and so act as the default user.
        let empty = || endpoint.username.as_ref().map(|_| Secret::new(""));
        let password = endpoint.password.clone().or_else(empty);
        let login = Login { username: endpoint.username.clone(), password, database };
        Ok(Self {
            mode: spec.mode,
            seeds,
            login,
            master_name: sentinel.master_name,
            sentinel_login,
            endpoint,
        })
    }

    /// The number of the database that the address names.
    pub fn database(&self) -> i64 {
        self.login.database
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.endpoint.url.scheme() == "rediss"
    }

    pub(super) fn client(&self, address: &Address, login: &Login) -> RedisResult<Client> {
        let Address { host, port } = address.clone();
        let secure = self.uses_tls();
        let address = match secure {
            true => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            false => ConnectionAddr::Tcp(host, port),
        };
        let mut session =
            RedisConnectionInfo::default().set_db(login.database).set_skip_set_lib_name();
        if let Some(username) = &login.username {
            session = session.set_username(username);
        }
        if let Some(password) = &login.password {
            session = session.set_password(password.expose());
        }
        let tcp = TcpSettings::default().set_nodelay(true);
        let info =
            address.into_connection_info()?.set_redis_settings(session).set_tcp_settings(tcp);
        if !secure {
            return Client::open(info);
        }
        let pem = |secret: &Secret| secret.expose().as_bytes().to_vec();
        let tls = &self.endpoint.tls;
        let client_tls = tls.identity.as_ref().map(|(certificate, key)| ClientTlsConfig {
            client_cert: pem(certificate),
            client_key: pem(key),
        });
        Client::build_with_tls(
            info,
            TlsCertificates { client_tls, root_cert: tls.ca.as_ref().map(pem) },
        )
    }
}

/// Moves what the address's parameters say into `endpoint`, and returns the database's number.
fn read_parameters(endpoint: &mut Endpoint) -> Result<i64, String> {
    let mut parameters = Parameters::of(&endpoint.url);
    let in_path =
        Some(endpoint.url.path().trim_matches('/').to_owned()).filter(|it| !it.is_empty());
    let number = |text: String| text.parse::<u32>().map_err(|_| "Give its database as a number");
    let in_path = in_path.map(number).transpose()?;
    let in_parameter = parameters.take(&["db", "database"])?.map(number).transpose()?;
    if in_path.zip(in_parameter).is_some_and(|(one, other)| one != other) {
        return Err("Its path and its parameter db name different databases. Keep one".into());
    }

    // Weir verifies every certificate, whatever these allow.
    let levels = [
        ("required", true),
        ("CERT_REQUIRED", true),
        ("optional", false),
        ("none", false),
        ("CERT_NONE", false),
    ];
    let asks_for_tls = [
        parameters.flag(&["ssl", "tls"])?,
        parameters.flag(&["ssl_check_hostname"])?,
        parameters.choose(&["ssl_cert_reqs"], &levels)?,
    ];
    if asks_for_tls.contains(&Some(true)) {
        endpoint.url.set_scheme("rediss").expect("neither scheme is special to URLs");
    }
    let (username, password) = (parameters.take(&["username"])?, parameters.take(&["password"])?);
    endpoint.username = endpoint.username.take().or(username);
    endpoint.password = endpoint.password.take().or(password.as_deref().map(Secret::new));
    parameters.finish(&HARMLESS)?;
    Ok(in_path.or(in_parameter).unwrap_or(0).into())
}
