//! An endpoint of a spec with its Secrets filled in.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{
    api::{self, Problem, Reason},
    store::{Secret, Secrets},
};

/// A server's address and credentials. It prints as the host and port alone.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    /// The address without user and password. Its path and query may still be secret.
    pub url: Url,
    /// The user to log in as.
    pub username: Option<String>,
    /// The password.
    pub password: Option<Secret>,
    /// A private CA and a client certificate.
    pub tls: TlsFiles,
}

/// TLS material in PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TlsFiles {
    /// The CA to trust, in place of the system's.
    pub ca: Option<Secret>,
    /// The client's certificate and key.
    pub identity: Option<(Secret, Secret)>,
}

/// An address as a person wrote it.
pub(super) struct Written {
    pub text: Secret,
    /// Where it stands, and the reason for a fault there.
    origin: String,
    reason: Reason,
}

impl Written {
    pub fn in_spec(spec: &api::Endpoint, secrets: &Secrets) -> Result<Self, Problem> {
        Ok(match &spec.url_secret_ref {
            Some(key) => Self {
                text: secrets.get(key)?,
                origin: format!("Key {:?} of Secret {:?}", key.key, key.name),
                reason: Reason::SecretInvalid,
            },
            None => Self {
                text: Secret::new(spec.url.as_deref().unwrap_or("")),
                origin: "url".into(),
                reason: Reason::InvalidSpec,
            },
        })
    }

    /// `fault` has the cause and the fix, and quotes nothing secret.
    pub fn refuse(&self, fault: impl fmt::Display) -> Problem {
        Problem::new(self.reason, format!("{} is not a usable address. {fault}.", self.origin))
    }
}

impl Endpoint {
    /// Fills in the Secrets of `spec`, whose address must have one of `schemes`.
    pub fn resolve(
        spec: &api::Endpoint,
        schemes: [&str; 2],
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        Self::parse(&Written::in_spec(spec, secrets)?, spec, schemes, secrets)
    }

    pub(super) fn parse(
        written: &Written,
        spec: &api::Endpoint,
        schemes: [&str; 2],
        secrets: &Secrets,
    ) -> Result<Self, Problem> {
        // An `@` after the host is the rest of a password that was not escaped, so the "host" is secret.
        let sound = |url: &Url| {
            let rest = &url[url::Position::BeforePath..];
            let web = url.scheme().starts_with("http");
            schemes.contains(&url.scheme())
                && url.has_host()
                && (web || !rest.contains('@') || url.password().is_some())
        };
        let mut url = Url::parse(written.text.expose()).ok().filter(sound).ok_or_else(|| {
            let [first, second] = schemes;
            written.refuse(format_args!(
                "Write {first}://HOST or {second}://HOST, and percent-encode any @ or password"
            ))
        })?;

        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let url_username = Some(url.username()).filter(|name| !name.is_empty()).map(decode);
        let password = match &spec.password_secret_ref {
            Some(key) => Some(secrets.get(key)?),
            None => url.password().map(|password| Secret::new(&decode(password))),
        };
        // Both fail only for an address without a host.
        let _ = (url.set_password(None), url.set_username(""));
        let tls = TlsFiles::resolve(spec.tls.as_ref(), secrets)?;
        Ok(Self { url, username: spec.username.clone().or(url_username), password, tls })
    }

    /// Refuses TLS material on an address that would ignore it and send everything in the clear.
    pub fn require_scheme_for_tls(&self, secure: &str) -> Result<(), Problem> {
        if self.tls == TlsFiles::default() || self.url.scheme() == secure {
            return Ok(());
        }
        let message = format!(
            "tls is set, but {self} is not a {secure}:// address. Use that, or remove tls."
        );
        Err(Problem::new(Reason::InvalidSpec, message))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url[url::Position::BeforeHost..url::Position::AfterPort])
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl TlsFiles {
    /// Reads the Secret that `tls` names, if any.
    pub fn resolve(tls: Option<&api::Tls>, secrets: &Secrets) -> Result<Self, Problem> {
        let Some(api::Tls { secret_name: name }) = tls else {
            return Ok(Self::default());
        };
        let identity = match secrets.optional(name, "tls.crt")? {
            Some(certificate) => Some((certificate, secrets.required(name, "tls.key")?)),
            None => None,
        };
        let ca = match identity {
            Some(_) => secrets.optional(name, "ca.crt")?,
            None => Some(secrets.required(name, "ca.crt")?),
        };
        Ok(Self { ca, identity })
    }
}
