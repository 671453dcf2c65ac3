//! How a connection to Postgres is protected. Where an address asks in several ways, the strictest wins.

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::PostgresError;
use crate::store::{TlsFiles, parameters::Parameters};

/// libpq's `sslmode`, from the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

#[derive(Clone, PartialEq)]
pub(super) struct Protection {
    mode: Mode,
    tls: TlsFiles,
    /// The driver cannot bind a login to its channel. A verified certificate keeps the same
    /// go-between out, so it stands in.
    pub stands_in_for_channel_binding: bool,
}

impl Protection {
    pub fn read(parameters: &mut Parameters, tls: TlsFiles) -> Result<Self, String> {
        refuse_what_cannot_be_kept(parameters)?;
        let asked = parameters.choose(&["sslmode"], &MODES)?;
        let bindings = [("disable", false), ("prefer", false), ("require", true)];
        let binds = parameters.choose(&["channel_binding"], &bindings)? == Some(true);
        let checks = [("strict", true), ("accept_invalid_certs", false)];
        let is_strict = parameters.choose(&["sslaccept"], &checks)? == Some(true);
        let root = parameters.take(&["sslrootcert"])?;
        let files = ["sslcert", "sslkey", "sslidentity"].map(|name| parameters.take(&[name]));
        if root.as_ref().is_some_and(|it| it != "system") || files.iter().any(|it| *it != Ok(None))
        {
            return Err("It names certificate files. Put them in the Secret of tls".into());
        }
        let has_files = tls != TlsFiles::default();
        let encrypts = parameters.flag(&["ssl", "requiressl"])? == Some(true);

        let mode = match asked {
            Some(Mode::Disable) if binds || is_strict || encrypts => {
                return Err("It asks for TLS, and also has sslmode=disable. Keep one".into());
            }
            Some(mode) if has_files && mode < Mode::Require => {
                return Err("tls is set, but its sslmode allows plain text. Remove sslmode".into());
            }
            _ if binds || is_strict => Mode::VerifyFull,
            None if has_files || root.is_some() => Mode::VerifyFull,
            // As in libpq: whoever supplies a CA means it to be checked.
            Some(Mode::Require) if tls.ca.is_some() => Mode::VerifyCa,
            _ if encrypts => Mode::Require.max(asked.unwrap_or(Mode::Require)),
            _ => asked.unwrap_or(Mode::Prefer),
        };
        Ok(Self { mode, tls, stands_in_for_channel_binding: binds })
    }

    pub fn apply(&self, options: PgConnectOptions) -> Result<PgConnectOptions, PostgresError> {
        let mut options = options.ssl_mode(match self.mode {
            Mode::Disable => PgSslMode::Disable,
            Mode::Allow => PgSslMode::Allow,
            Mode::Prefer => PgSslMode::Prefer,
            Mode::Require => PgSslMode::Require,
            Mode::VerifyCa => PgSslMode::VerifyCa,
            Mode::VerifyFull => PgSslMode::VerifyFull,
        });
        let certificates = |pem: &str, key| {
            let parsed: Result<Vec<_>, _> =
                CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
            let usable = parsed.is_ok_and(|all| !all.is_empty());
            usable.then(|| pem.as_bytes().to_vec()).ok_or(PostgresError::BadPem(key))
        };
        if let Some(ca) = &self.tls.ca {
            options = options.ssl_root_cert_from_pem(certificates(ca.expose(), "ca.crt")?);
        }
        if let Some((certificate, key)) = &self.tls.identity {
            let key = key.expose().as_bytes();
            PrivateKeyDer::from_pem_slice(key).map_err(|_| PostgresError::BadPem("tls.key"))?;
            options = options
                .ssl_client_cert_from_pem(certificates(certificate.expose(), "tls.crt")?)
                .ssl_client_key_from_pem(key);
        }
        Ok(options)
    }
}

/// The driver answers whichever login a server asks for, speaks TLS 1.2 and 1.3, and has no GSSAPI.
fn refuse_what_cannot_be_kept(parameters: &mut Parameters) -> Result<(), String> {
    if parameters.take(&["require_auth"])?.is_some() {
        return Err("Weir cannot keep require_auth, so it does not connect. Replace that with sslmode=verify-full, under which only the true server can ask for the password".into());
    }
    parameters.choose(&["gssencmode"], &[("disable", ()), ("prefer", ())])?;
    parameters.choose(&["sslnegotiation"], &[("postgres", ())])?;
    let versions = [("TLSv1", ()), ("TLSv1.1", ()), ("TLSv1.2", ())];
    parameters.choose(&["ssl_min_protocol_version"], &versions).map(drop)
}
