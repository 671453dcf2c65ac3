//! Opening a connection to whichever of a server's hosts is of the kind that its address asks for.

use std::{io, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use sqlx::{ConnectOptions, PgConnection, Row, postgres::PgConnectOptions};
use tokio::time::{sleep, timeout};

use super::{
    PostgresError, Server,
    server::{Host, SessionKind},
};
use crate::store::http::{causes, describe_tls};

/// How long a host is given before the next is tried beside it.
const HEAD_START: Duration = Duration::from_secs(2);

impl Server {
    /// Opens a connection.
    pub async fn connect(&self) -> Result<PgConnection, PostgresError> {
        self.find().await.map(|(connection, _)| connection)
    }

    /// A connection, and the options that led to it.
    pub async fn find(&self) -> Result<(PgConnection, PgConnectOptions), PostgresError> {
        if self.wanted != SessionKind::PreferStandby {
            return self.first_of(self.wanted).await;
        }
        match self.first_of(SessionKind::Standby).await {
            Err(_) => self.first_of(SessionKind::Any).await,
            found => found,
        }
    }

    async fn first_of(
        &self,
        kind: SessionKind,
    ) -> Result<(PgConnection, PgConnectOptions), PostgresError> {
        let (mut untried, mut attempts) = (self.hosts.iter(), FuturesUnordered::new());
        let mut errors = Vec::new();
        loop {
            attempts.extend(untried.next().map(|host| self.try_host(host, kind)));
            tokio::select! {
                ended = attempts.next() => match ended {
                    Some(Ok(found)) => return Ok(found),
                    Some(Err(error)) => errors.push(error),
                    None => break,
                },
                () = sleep(HEAD_START), if untried.len() > 0 => {}
            }
        }
        // A refusal says more than that some other host is down.
        let telling =
            errors.into_iter().min_by_key(|it| matches!(it, PostgresError::Unreachable(_)));
        Err(telling.expect("a server has a host"))
    }

    async fn try_host(
        &self,
        host: &Host,
        kind: SessionKind,
    ) -> Result<(PgConnection, PgConnectOptions), PostgresError> {
        let options = self.options(host)?;
        let attempt = async {
            let mut connection = options.connect().await.map_err(|error| self.explain(error))?;
            require_kind(&mut connection, kind).await.map(|()| connection)
        };
        let timed_out = |_| PostgresError::Unreachable("the connection timed out".into());
        let connection = timeout(self.connect_timeout, attempt).await.map_err(timed_out)??;
        Ok((connection, options))
    }

    /// sqlx's own URL parser is not used: it reads `~/.pgpass`, opens the files that an address
    /// names, and passes over the parameters that it does not know.
    fn options(&self, host: &Host) -> Result<PgConnectOptions, PostgresError> {
        let mut options = PgConnectOptions::new_without_pgpass()
            .host(host.name.trim_matches(['[', ']']))
            .port(host.port.unwrap_or(5432))
            .username(&self.user)
            .password(self.password.expose())
            .database(&self.database)
            .application_name(&self.application_name)
            // PgBouncer refuses it, and servers print floats exactly without it.
            .extra_float_digits(None)
            .disable_statement_logging();
        if !self.settings.is_empty() {
            options = options.options(self.settings.iter().cloned());
        }
        self.protection.apply(options)
    }

    /// The server's own words are left out here, because they quote parts of the address.
    fn explain(&self, error: sqlx::Error) -> PostgresError {
        use PostgresError::{Login, NoDatabase, Tls, Unreachable};
        let tls = |cause: String| match self.protection.stands_in_for_channel_binding {
            true => {
                Tls(format!("{cause}, and channel_binding=require needs a verified certificate"))
            }
            false => Tls(cause),
        };
        if let Some(cause) = causes(&error).find_map(|cause| cause.downcast_ref()) {
            return tls(describe_tls(cause));
        }
        match error {
            sqlx::Error::Database(error) => match &*error.code().unwrap_or_default() {
                "28P01" => Login("the user or the password is wrong"),
                "28000" => Login("the user is unknown, or pg_hba.conf does not let it in"),
                "42501" => Login("the user may not connect to the database"),
                "3D000" => NoDatabase,
                "53300" => Unreachable("it has too many connections".into()),
                "57P03" => Unreachable("it is starting or shutting down".into()),
                "08P01" if !self.settings.is_empty() => Unreachable(
                    "it refused the connection, as a pooler does whose address has options".into(),
                ),
                code => Unreachable(format!("it refused the connection (SQLSTATE {code})")),
            },
            sqlx::Error::Tls(cause) => tls(cause.to_string()),
            sqlx::Error::Io(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => {
                Unreachable(cause.to_string())
            }
            _ => Unreachable("it does not answer as Postgres does".into()),
        }
    }
}

async fn require_kind(
    connection: &mut PgConnection,
    kind: SessionKind,
) -> Result<(), PostgresError> {
    let (test, lack) = match kind {
        SessionKind::Any | SessionKind::PreferStandby => return Ok(()),
        SessionKind::ReadWrite => {
            ("current_setting('transaction_read_only') = 'off'", "takes writes")
        }
        SessionKind::ReadOnly => {
            ("current_setting('transaction_read_only') = 'on'", "is read-only")
        }
        SessionKind::Primary => ("not pg_is_in_recovery()", "is a primary"),
        SessionKind::Standby => ("pg_is_in_recovery()", "is a standby"),
    };
    let query = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("select {test}")));
    match query.fetch_one(connection).await?.try_get(0)? {
        true => Ok(()),
        false => Err(PostgresError::NoFittingHost(lack)),
    }
}
