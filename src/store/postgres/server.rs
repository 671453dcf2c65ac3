//! A Postgres address with its Secrets filled in: libpq's URI form, and what consoles add to it.

use std::{fmt, sync::LazyLock, time::Duration};

use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use super::{identifier, literal, protection::Protection};
use crate::{
    api::{self, Problem},
    store::{Endpoint, Secret, Secrets, endpoint::Written, parameters::Parameters},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// They tune another client's pool or sockets, or tell a vendor where the address came from.
const HARMLESS: [&str; 20] = [
    "client_encoding",
    "connection_limit",
    "fallback_application_name",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pgbouncer",
    "pool_timeout",
    "socket_timeout",
    "sslcompression",
    "sslsni",
    "statement_cache_size",
    "supa",
    "tcp_user_timeout",
    "uselibpqcompat",
    "workaround",
];

/// A database, and how to log in to it. It prints as its hosts and ports alone.
#[derive(Clone, PartialEq)]
pub struct Server {
    pub(super) hosts: Vec<Host>,
    pub(super) wanted: SessionKind,
    pub(super) user: String,
    pub(super) password: Secret,
    pub(super) database: String,
    pub(super) application_name: String,
    pub(super) settings: Vec<(String, String)>,
    pub(super) protection: Protection,
    pub(super) connect_timeout: Duration,
    /// They go in front of the user's search path.
    schemas: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Host {
    /// An IPv6 address has its brackets.
    pub name: String,
    pub port: Option<u16>,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SessionKind {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Server {
    /// Fills in the Secrets of `spec`, and checks all of its address.
    pub fn resolve(spec: &api::Endpoint, secrets: &Secrets) -> Result<Self, Problem> {
        let mut written = Written::in_spec(spec, secrets)?;
        let (single, others) =
            split_hosts(written.text.expose()).map_err(|fault| written.refuse(fault))?;
        written.text = Secret::new(&single);
        let endpoint = Endpoint::parse(&written, spec, ["postgres", "postgresql"], secrets)?;
        Self::read(endpoint, &others).map_err(|fault| written.refuse(fault))
    }

    fn read(endpoint: Endpoint, other_hosts: &[String]) -> Result<Self, String> {
        let mut parameters = Parameters::of(&endpoint.url);
        let mut hosts = vec![Host::of(&endpoint.url)];
        for host in other_hosts {
            let url = Url::parse(&format!("postgres://{host}")).ok().filter(Url::has_host);
            hosts.push(Host::of(&url.ok_or("Write each of its hosts as HOST or HOST:PORT")?));
        }
        let user = endpoint.username.or(parameters.take(&["user"])?).unwrap_or("postgres".into());
        let password = parameters.take(&["password"])?.unwrap_or_default();
        let path = percent_decode_str(endpoint.url.path().trim_start_matches('/'));
        let path = Some(path.decode_utf8_lossy().into_owned()).filter(|it| !it.is_empty());
        let kinds = [
            ("any", SessionKind::Any),
            ("read-write", SessionKind::ReadWrite),
            ("read-only", SessionKind::ReadOnly),
            ("primary", SessionKind::Primary),
            ("standby", SessionKind::Standby),
            ("prefer-standby", SessionKind::PreferStandby),
        ];
        let server = Self {
            hosts,
            wanted: parameters.choose(&["target_session_attrs"], &kinds)?.unwrap_or(kinds[0].1),
            password: endpoint.password.unwrap_or_else(|| Secret::new(&password)),
            database: parameters.take(&["dbname"])?.or(path).unwrap_or_else(|| user.clone()),
            user,
            application_name: parameters.take(&["application_name"])?.unwrap_or("weir".into()),
            settings: server_settings(&parameters.take(&["options"])?.unwrap_or_default())?,
            protection: Protection::read(&mut parameters, endpoint.tls)?,
            connect_timeout: connect_timeout(parameters.take(&["connect_timeout"])?)?,
            schemas: parameters.take(&["schema", "currentSchema", "search_path"])?,
        };
        parameters.finish(&HARMLESS).map(|()| server)
    }

    /// The same login on one other host, at the first one's port. None if `name` is no host's.
    pub fn on_host(mut self, name: &str) -> Option<Self> {
        let name = url::Host::parse_opaque(name).ok()?.to_string();
        self.hosts = vec![Host { name, port: self.hosts[0].port }];
        Some(self)
    }

    /// All that decides which tables a query's names stand for. It holds no password.
    pub fn describe_session(&self) -> String {
        format!("{self} {:?}", (&self.database, &self.user, &self.schemas, &self.settings))
    }

    /// The same login in another database.
    pub fn in_database(self, database: String) -> Self {
        Self { database, ..self }
    }

    /// What puts the address's `schema` in force for one transaction, with its semicolon. A setting
    /// for the whole session would stay behind in a pooler.
    pub fn choose_schema(&self) -> String {
        let Some(schemas) = &self.schemas else { return String::new() };
        let first: String = schemas.split(',').map(|it| identifier(it.trim()) + ",").collect();
        let names: Vec<_> = schemas.split(',').map(|it| literal(it.trim())).collect();
        // Postgres passes over a schema that does not exist, and would find a table in another.
        let block = format!(
            "begin perform from pg_namespace where nspname in ({}); \
            if not found then raise 'the schema that the address names does not exist'; end if; \
            perform set_config('search_path', rtrim({} || current_setting('search_path'), ','), true); end",
            names.join(", "),
            literal(&first)
        );
        format!("do {};", literal(&block))
    }
}

impl Host {
    fn of(url: &Url) -> Self {
        Self { name: url.host_str().unwrap_or_default().into(), port: url.port() }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The address with its first host alone, which makes it a URL, and the other hosts. The forms that
/// psql takes and Weir does not are refused here, each with its own cause.
fn split_hosts(text: &str) -> Result<(String, Vec<String>), &'static str> {
    fn regex(pattern: &str) -> Regex {
        Regex::new(pattern).expect("it is a constant")
    }
    static KEYWORDS: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*\w+\s*="));
    static HOST_PARAMETER: LazyLock<Regex> = LazyLock::new(|| regex(r"[?&](host|hostaddr|port)="));
    static HOSTS: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^postgres(?:ql)?://(?:[^/?#]*@)?([^/?#]*)"));
    if KEYWORDS.is_match(text) {
        return Err("It has the keyword form. Write it as postgres://USER:PASSWORD@HOST/DATABASE");
    } else if HOST_PARAMETER.is_match(text) {
        return Err("It has its host or port in a parameter. Write postgres://HOST:PORT/DATABASE");
    }
    let uri = HOSTS.captures(text);
    let Some(list) = uri.and_then(|uri| uri.get(1)) else { return Ok((text.into(), Vec::new())) };
    if list.is_empty() || list.as_str().to_lowercase().starts_with("%2f") {
        return Err("It leads to a Unix socket. Name a host that Weir can reach over TCP");
    }
    let mut hosts = list.as_str().split(',').map(str::to_owned);
    let first = hosts.next().unwrap_or_default();
    Ok((format!("{}{first}{}", &text[..list.start()], &text[list.end()..]), hosts.collect()))
}

fn server_settings(text: &str) -> Result<Vec<(String, String)>, &'static str> {
    let setting = |word: &str| {
        let word = word.strip_prefix("-c").or(word.strip_prefix("--")).unwrap_or(word);
        word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let settings = text.split_whitespace().filter(|word| *word != "-c").map(setting);
    settings.collect::<Option<_>>().ok_or("Write its options in the form -c NAME=VALUE")
}

/// libpq takes 0 for no limit, which would let one silent host stop a worker.
fn connect_timeout(seconds: Option<String>) -> Result<Duration, &'static str> {
    match seconds.map(|seconds| seconds.parse()) {
        None | Some(Ok(0)) => Ok(CONNECT_TIMEOUT),
        Some(Ok(seconds)) => Ok(Duration::from_secs(seconds)),
        Some(Err(_)) => Err("Write its connect_timeout as a whole number of seconds"),
    }
}
