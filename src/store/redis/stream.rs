//! A bare connection to the master, for a caller that speaks the protocol itself.

use std::{io, sync::Arc, time::Duration};

use redis::{ErrorKind, RedisError, RedisResult, cmd};
use rustix::net::sockopt;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::{
    Address, Redis, RedisSettings,
    error::{Contact, explain},
    node::{CONNECT_TIMEOUT, names_another_host},
};
use crate::{
    api::{Problem, RedisMode},
    store::Secret,
};

/// A connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

impl Redis {
    /// The master of a deployment that is no Cluster. Sentinel is asked afresh.
    pub async fn find_master(&self) -> Result<Address, Problem> {
        if self.0.settings.mode == RedisMode::Sentinel {
            self.forget_layout();
        }
        Ok(self.layout().await?.masters[0].clone())
    }

    /// Connects to the master of a deployment that is no Cluster, and chooses its database. It logs in with
    /// `login`, a user and a password, or else as this handle does.
    pub async fn stream(
        &self,
        login: Option<&(String, Secret)>,
    ) -> Result<Box<dyn Stream>, Problem> {
        let settings = &self.0.settings;
        let address = &self.find_master().await?;
        let own = settings.login.password.clone();
        let own = own.map(|password| {
            (settings.login.username.clone().unwrap_or("default".into()), password)
        });
        let open = async {
            let mut stream = match connect(settings, address, &address.host).await {
                Err(error) if names_another_host(&error) => {
                    connect(settings, address, &settings.seeds[0].host).await.map_err(|_| error)?
                }
                stream => stream?,
            };
            if let Some((user, password)) = login.or(own.as_ref()) {
                let outcome =
                    confirm(&mut stream, cmd("AUTH").arg(user).arg(password.expose())).await;
                // The server's words may repeat the password.
                outcome.map_err(|it| {
                    it.code()
                        .map(|_| (ErrorKind::AuthenticationFailed, "refused").into())
                        .unwrap_or(it)
                })?;
            }
            if settings.database() != 0 {
                confirm(&mut stream, cmd("SELECT").arg(settings.database())).await?;
            }
            Ok(stream)
        };
        let contact =
            if settings.uses_tls() { Contact::FirstOverTls } else { Contact::FirstInTheClear };
        let opened = timeout(CONNECT_TIMEOUT, open).await;
        let opened = opened.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        opened.map_err(|error| explain(address, contact, &error))
    }
}

/// Finds a peer whose machine has vanished, within a minute.
pub fn keep_alive(stream: TcpStream) -> TcpStream {
    let _ = (
        stream.set_nodelay(true),
        sockopt::set_socket_keepalive(&stream, true),
        sockopt::set_tcp_keepidle(&stream, Duration::from_secs(30)),
        sockopt::set_tcp_keepintvl(&stream, Duration::from_secs(10)),
        sockopt::set_tcp_keepcnt(&stream, 3),
    );
    stream
}

/// `name` is the one that the certificate must have.
async fn connect(
    settings: &RedisSettings,
    address: &Address,
    name: &str,
) -> RedisResult<Box<dyn Stream>> {
    let stream = keep_alive(TcpStream::connect((address.host.as_str(), address.port)).await?);
    if !settings.uses_tls() {
        return Ok(Box::new(stream));
    }
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(tls_config(settings).map_err(io::Error::other)?));
    Ok(Box::new(connector.connect(name, stream).await?))
}

fn tls_config(
    settings: &RedisSettings,
) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    static SYSTEM: std::sync::LazyLock<Vec<CertificateDer>> =
        std::sync::LazyLock::new(|| rustls_native_certs::load_native_certs().certs);
    let certificates = |pem: &Secret| {
        CertificateDer::pem_slice_iter(pem.expose().as_bytes()).collect::<Result<Vec<_>, _>>()
    };
    let (tls, mut roots) = (&settings.endpoint.tls, RootCertStore::empty());
    roots.add_parsable_certificates(
        tls.ca.as_ref().map_or_else(|| Ok(SYSTEM.clone()), certificates)?,
    );
    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    Ok(match &tls.identity {
        Some((chain, key)) => builder.with_client_auth_cert(
            certificates(chain)?,
            PrivateKeyDer::from_pem_slice(key.expose().as_bytes())?,
        )?,
        None => builder.with_no_client_auth(),
    })
}

/// Sends a command whose reply is one line, and fails if that is an error.
async fn confirm(stream: &mut Box<dyn Stream>, command: &redis::Cmd) -> Result<(), RedisError> {
    stream.write_all(&command.get_packed_command()).await?;
    stream.flush().await?;
    let mut line = Vec::new();
    BufReader::new(stream).read_until(b'\n', &mut line).await?;
    redis::parse_redis_value(&line)?.extract_error().map(drop)
}
