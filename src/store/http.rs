//! HTTP for every engine: shared clients, credentials, redirects, and errors that are safe to show.

use std::{
    collections::HashMap,
    error::Error,
    io, iter,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{
    Certificate, Client, Identity, Method, RequestBuilder, Response,
    header::{HeaderMap, LOCATION},
    redirect,
};
use url::Url;

use super::{Endpoint, TlsFiles};
use crate::store::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REDIRECT_LIMIT: usize = 10;
/// Rotated certificates would otherwise leave their clients behind for good.
const CLIENT_LIMIT: usize = 64;

/// Why a request failed. It holds no secret, and no part of a URL.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HttpError {
    /// The TLS material is not usable PEM.
    #[error("the Secret in tls does not hold usable PEM in {0}")]
    BadPem(&'static str),
    /// The address or the credentials cannot be put in a request.
    #[error("the address or a credential holds characters that HTTP does not allow")]
    BadRequest,
    /// No connection could be made.
    #[error("{0}")]
    Unreachable(String),
    /// The handshake failed.
    #[error("{0}")]
    Tls(String),
    /// The connection ended, or stopped speaking HTTP, before the answer was whole.
    #[error("the connection ended before the answer was complete")]
    Interrupted,
    /// A redirect was not followed.
    #[error("it redirects {0}")]
    Redirect(&'static str),
}

impl From<&reqwest::Error> for HttpError {
    fn from(error: &reqwest::Error) -> Self {
        if let Some(tls) = causes(error).find_map(|cause| cause.downcast_ref()) {
            return Self::Tls(describe_tls(tls));
        }
        if error.is_builder() {
            return Self::BadRequest;
        }
        if error.is_timeout() {
            return Self::Unreachable("the connection timed out".into());
        }
        match causes(error).skip(1).last() {
            // The outermost error quotes the URL. The innermost is the system's own words.
            Some(root) if error.is_connect() => Self::Unreachable(root.to_string()),
            _ => Self::Interrupted,
        }
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        Self::from(&error)
    }
}

/// An error and all that is behind it, including what `source` skips in an `io::Error` or an `Arc`.
pub fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| {
        if let Some(shared) = error.downcast_ref::<Arc<dyn Error + Send + Sync>>() {
            return Some(&**shared as _);
        }
        match error.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
            None => error.source(),
        }
    })
}

/// Says why a handshake failed, without the current time that rustls puts in some messages.
pub(super) fn describe_tls(error: &rustls::Error) -> String {
    use rustls::{CertificateError::*, Error::*};
    match error {
        InvalidCertificate(UnknownIssuer) => "its certificate is from an unknown CA".into(),
        InvalidCertificate(Expired | ExpiredContext { .. }) => "its certificate has expired".into(),
        InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "its certificate is not valid yet".into()
        }
        InvalidCertificate(NotValidForNameContext { presented, .. }) if presented.is_empty() => {
            "its certificate has no subjectAltName, and a name in CN alone does not count. Issue one that has the host there".into()
        }
        // rustls passes these on from its certificate library with no variant of its own.
        InvalidCertificate(rustls::CertificateError::Other(cause)) => match cause.0.downcast_ref() {
            Some(webpki::Error::UnsupportedCertVersion) => {
                "its certificate is X.509 version 1. Issue a version 3 one, with the host in subjectAltName".into()
            }
            Some(webpki::Error::CaUsedAsEndEntity) => {
                "its certificate is marked as a CA's. Issue one with CA:FALSE, and the host in subjectAltName".into()
            }
            _ => error.to_string(),
        },
        InvalidMessage(_) => "it does not speak TLS on this port".into(),
        other => other.to_string(),
    }
}

/// The client for this TLS material. Building one loads the system's roots, so they are shared.
/// It follows no redirects, and sets no limit on the wait for an answer.
pub fn client(tls: &TlsFiles) -> Result<Client, HttpError> {
    static CLIENTS: LazyLock<Mutex<HashMap<TlsFiles, Client>>> = LazyLock::new(Mutex::default);
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(tls) {
        return Ok(client.clone());
    }
    if clients.len() >= CLIENT_LIMIT {
        clients.clear();
    }
    let client = build(tls)?;
    clients.insert(tls.clone(), client.clone());
    Ok(client)
}

fn build(tls: &TlsFiles) -> Result<Client, HttpError> {
    let mut builder = Client::builder()
        .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
        // HTTP/2 would put all transfers in one flow-control window, where a slow one holds up the rest.
        .http1_only()
        // Less than servers keep a connection, so that no request meets one that is closing.
        .pool_idle_timeout(Duration::from_millis(1500));
    if let Some(ca) = &tls.ca {
        let roots = Certificate::from_pem_bundle(ca.expose().as_bytes()).ok();
        let roots = roots.filter(|roots| !roots.is_empty()).ok_or(HttpError::BadPem("ca.crt"))?;
        builder = builder.tls_certs_only(roots);
    }
    if let Some((certificate, key)) = &tls.identity {
        let pem = format!("{}\n{}\n", certificate.expose(), key.expose());
        let identity = Identity::from_pem(pem.as_bytes());
        builder = builder.identity(identity.map_err(|_| HttpError::BadPem("tls.crt and tls.key"))?);
    }
    builder.build().map_err(|_| match tls {
        TlsFiles { ca: None, identity: None } => {
            HttpError::Tls("this system has no CA certificates".into())
        }
        _ => HttpError::BadPem("ca.crt, or tls.key does not belong to tls.crt"),
    })
}

/// A request to `endpoint`, with `token` or else the endpoint's own user and password.
pub fn request(
    method: Method,
    endpoint: &Endpoint,
    token: Option<&Secret>,
) -> Result<RequestBuilder, HttpError> {
    Ok(authorize(client(&endpoint.tls)?.request(method, endpoint.url.clone()), endpoint, token))
}

fn authorize(request: RequestBuilder, to: &Endpoint, token: Option<&Secret>) -> RequestBuilder {
    match (token, to.username.as_deref(), to.password.as_ref()) {
        (Some(token), ..) => request.bearer_auth(token.expose()),
        (None, None, None) => request,
        (None, user, password) => {
            request.basic_auth(user.unwrap_or(""), password.map(Secret::expose))
        }
    }
}

/// Gets `endpoint` and follows redirects, with the `headers` for each address on the way.
/// Credentials go to the endpoint's own origin only.
pub async fn get(
    endpoint: &Endpoint,
    token: Option<&Secret>,
    headers: impl Fn(&Url) -> HeaderMap,
) -> Result<Response, HttpError> {
    let client = client(&endpoint.tls)?;
    let mut url = endpoint.url.clone();
    for _ in 0..=REDIRECT_LIMIT {
        let mut request = client.get(url.clone()).headers(headers(&url));
        if url.origin() == endpoint.url.origin() {
            request = authorize(request, endpoint, token);
        }
        let response = request.send().await?;
        if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
            return Ok(response);
        }
        url = redirect_target(&url, response.headers())?;
    }
    Err(HttpError::Redirect("in a loop"))
}

fn redirect_target(from: &Url, headers: &HeaderMap) -> Result<Url, HttpError> {
    let location = headers.get(LOCATION).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    let target = location.and_then(|location| from.join(location).ok());
    match target {
        Some(to) if to.scheme() == "https" || to.scheme() == from.scheme() => Ok(to),
        Some(to) if to.scheme() == "http" => Err(HttpError::Redirect("from https to http")),
        _ => Err(HttpError::Redirect("to no usable address")),
    }
}
