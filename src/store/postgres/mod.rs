//! Postgres for every engine: connections from an endpoint, and errors that are safe to show.

mod pool;

use std::{collections::HashMap, io, time::Duration};

use percent_encoding::percent_decode_str;
pub use pool::{CONNECTION_LIMIT, Pool, Slot};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use sqlx::{
    ConnectOptions, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};

use super::{
    Endpoint, TlsFiles,
    http::{causes, describe_tls},
};
use crate::api::Reason;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Why Postgres could not be used. It holds no secret, and no database name from the address.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PostgresError {
    /// The address asks for something that is not supported.
    #[error("{0}")]
    BadAddress(&'static str),
    /// The TLS material is not usable PEM.
    #[error("the Secret in tls does not hold usable PEM in {0}")]
    BadPem(&'static str),
    /// No connection could be made, or the server cannot serve for now.
    #[error("{0}")]
    Unreachable(String),
    /// The handshake failed.
    #[error("{0}")]
    Tls(String),
    /// The server did not let the user in.
    #[error("{0}")]
    Login(&'static str),
    /// The database in the address does not exist.
    #[error("the database does not exist")]
    NoDatabase,
    /// The connection ended in the middle of a statement.
    #[error("the connection ended before the answer was complete")]
    Interrupted,
    /// The server refused a statement.
    #[error("{message} (SQLSTATE {code})")]
    Statement {
        /// The SQLSTATE.
        code: String,
        /// The server's words.
        message: String,
    },
}

impl From<sqlx::Error> for PostgresError {
    fn from(error: sqlx::Error) -> Self {
        let sqlx::Error::Database(error) = error else {
            return Self::Interrupted;
        };
        let (code, message) = (error.code().unwrap_or_default(), error.message().to_owned());
        // Lost connections, conflicts with other transactions, a lack of resources, and shutdowns.
        if ["08", "40", "53", "57P"].iter().any(|class| code.starts_with(class)) {
            return Self::Unreachable(message);
        }
        Self::Statement { code: code.into_owned(), message }
    }
}

impl PostgresError {
    /// The error of a server that gave no answer within `limit`.
    pub fn silent(limit: Duration) -> Self {
        Self::Unreachable(format!("it did not answer within {limit:?}"))
    }

    /// The reason and the fix, given the caller's reasons for a server that is unreachable, that
    /// refuses the login, and that lacks the database.
    pub fn reason(&self, [unreachable, login, missing]: [Reason; 3]) -> (Reason, &'static str) {
        match self {
            Self::BadAddress(_) => (Reason::InvalidSpec, "Correct the address"),
            Self::BadPem(_) => (Reason::SecretInvalid, "Correct that Secret"),
            Self::Tls(_) => (Reason::TlsFailed, "Check the Secret in tls, and sslmode"),
            Self::Login(_) => (login, "Correct the user or the password"),
            Self::NoDatabase => (missing, "Create it, or correct the address"),
            Self::Unreachable(_) | Self::Interrupted | Self::Statement { .. } => {
                (unreachable, "Check that it runs, and that the network lets the worker through")
            }
        }
    }

    /// The server's own words are left out here, because they quote parts of the address.
    fn while_connecting(error: sqlx::Error) -> Self {
        if let Some(tls) = causes(&error).find_map(|cause| cause.downcast_ref()) {
            return Self::Tls(describe_tls(tls));
        }
        match error {
            sqlx::Error::Database(error) => match &*error.code().unwrap_or_default() {
                "28P01" => Self::Login("the user or the password is wrong"),
                "28000" => Self::Login("the user is unknown, or pg_hba.conf does not let it in"),
                "42501" => Self::Login("the user may not connect to the database"),
                "3D000" => Self::NoDatabase,
                "53300" => Self::Unreachable("it has too many connections".into()),
                "57P03" => Self::Unreachable("it is starting or shutting down".into()),
                code => Self::Unreachable(format!("it refused the connection (SQLSTATE {code})")),
            },
            sqlx::Error::Tls(cause) => Self::Tls(cause.to_string()),
            sqlx::Error::Io(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => {
                Self::Unreachable(cause.to_string())
            }
            _ => Self::Unreachable("it does not answer as Postgres does".into()),
        }
    }
}

/// Quotes `name` for use in a statement.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quotes `text` for use in a statement, whatever the server's settings. Postgres cannot store a NUL.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', "\u{fffd}"))
}

/// Gives `work` up after `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, PostgresError>>,
) -> Result<T, PostgresError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(PostgresError::silent(limit)))
}

/// Opens a connection.
pub async fn connect(endpoint: &Endpoint) -> Result<PgConnection, PostgresError> {
    tokio::time::timeout(CONNECT_TIMEOUT, options(endpoint)?.connect())
        .await
        .map_err(|_| PostgresError::Unreachable("the connection timed out".into()))?
        .map_err(PostgresError::while_connecting)
}

/// The options for `endpoint`. sqlx's own URL parser is not used: it reads `~/.pgpass`, opens
/// the files that an address names, and logs the parameters that it does not know.
pub fn options(endpoint: &Endpoint) -> Result<PgConnectOptions, PostgresError> {
    let parameters: HashMap<_, _> = endpoint.url.query_pairs().collect();
    let parameter = |name: &str| parameters.get(name).map(|value| &**value);
    let has_any = |names: [&str; 3]| names.into_iter().any(|name| parameter(name).is_some());
    if has_any(["sslrootcert", "sslcert", "sslkey"]) && parameter("sslrootcert") != Some("system") {
        return Err(PostgresError::BadAddress("it names certificate files, which belong in tls"));
    }
    if has_any(["host", "hostaddr", "port"]) {
        return Err(PostgresError::BadAddress("its host and port belong before the path"));
    }

    let user = endpoint.username.as_deref().or(parameter("user")).unwrap_or("postgres");
    let password = endpoint.password.as_ref().map(|password| password.expose());
    let path = percent_decode_str(endpoint.url.path().trim_start_matches('/')).decode_utf8_lossy();
    let database = parameter("dbname").unwrap_or(if path.is_empty() { user } else { &path });
    let mut options = PgConnectOptions::new_without_pgpass()
        .host(host(endpoint))
        .port(port(endpoint))
        .username(user)
        .password(password.or(parameter("password")).unwrap_or(""))
        .database(database)
        .application_name(parameter("application_name").unwrap_or("weir"))
        // PgBouncer refuses it, and servers print floats exactly without it.
        .extra_float_digits(None)
        .disable_statement_logging();
    if let Some(settings) = parameter("options") {
        options = options.options(server_settings(settings)?);
    }
    let system_roots = parameter("sslrootcert").map(|_| "verify-full");
    let mode = ssl_mode(parameter("sslmode").or(system_roots), &endpoint.tls)?;
    with_tls(options.ssl_mode(mode), &endpoint.tls)
}

fn host(endpoint: &Endpoint) -> &str {
    endpoint.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

fn port(endpoint: &Endpoint) -> u16 {
    endpoint.url.port().unwrap_or(5432)
}

fn server_settings(text: &str) -> Result<Vec<(&str, &str)>, PostgresError> {
    let words = text.split_whitespace().filter(|word| *word != "-c");
    let settings = words.map(|word| {
        word.strip_prefix("-c").or(word.strip_prefix("--")).unwrap_or(word).split_once('=')
    });
    let form = PostgresError::BadAddress("its options must have the form -c NAME=VALUE");
    settings.collect::<Option<_>>().ok_or(form)
}

fn ssl_mode(asked: Option<&str>, tls: &TlsFiles) -> Result<PgSslMode, PostgresError> {
    let asked = asked.map(str::parse).transpose();
    let asked =
        asked.map_err(|_| PostgresError::BadAddress("its sslmode is not one of libpq's"))?;
    match asked {
        _ if *tls == TlsFiles::default() => Ok(asked.unwrap_or(PgSslMode::Prefer)),
        None => Ok(PgSslMode::VerifyFull),
        // As in libpq: whoever supplies a CA means it to be checked.
        Some(PgSslMode::Require) if tls.ca.is_some() => Ok(PgSslMode::VerifyCa),
        Some(PgSslMode::Disable | PgSslMode::Allow | PgSslMode::Prefer) => {
            Err(PostgresError::BadAddress("tls is set, but its sslmode allows plain text"))
        }
        Some(mode) => Ok(mode),
    }
}

fn with_tls(
    mut options: PgConnectOptions,
    tls: &TlsFiles,
) -> Result<PgConnectOptions, PostgresError> {
    let certificates = |pem: &str, key| {
        let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let usable = parsed.is_ok_and(|all| !all.is_empty());
        usable.then(|| pem.as_bytes().to_vec()).ok_or(PostgresError::BadPem(key))
    };
    if let Some(ca) = &tls.ca {
        options = options.ssl_root_cert_from_pem(certificates(ca.expose(), "ca.crt")?);
    }
    if let Some((certificate, key)) = &tls.identity {
        let key = key.expose().as_bytes();
        PrivateKeyDer::from_pem_slice(key).map_err(|_| PostgresError::BadPem("tls.key"))?;
        options = options
            .ssl_client_cert_from_pem(certificates(certificate.expose(), "tls.crt")?)
            .ssl_client_key_from_pem(key);
    }
    Ok(options)
}
