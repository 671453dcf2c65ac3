//! An assignment with its Secrets filled in.

use std::{sync::Arc, time::Duration};

use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use super::{OWNER_RECORD, exchange::CALLS, pass_through};
use crate::{
    api::{
        Problem, Reason,
        queue_handoff::{Ack, QueueHandoffSpec},
    },
    engine::{Assignment, Claimant, Election, KeyClaim},
    kinds::OWNER_RECORDS,
    store::{
        Secrets,
        redis::{Redis, RedisSettings},
    },
};

/// What a gateway is built on. A change to it restarts the gateway.
#[derive(Clone, PartialEq)]
pub struct Config {
    pub redis: RedisSettings,
    pub port: u16,
    pub pass_through: Option<pass_through::Config>,
    /// The lease that picks the one replica that answers commands.
    election_key: String,
}

impl Config {
    pub fn of(assignment: &Assignment<QueueHandoffSpec>) -> Result<Self, Problem> {
        Ok(Self {
            redis: RedisSettings::resolve(&assignment.spec.redis, &assignment.secrets)?,
            port: assignment.spec.listen.port as u16,
            pass_through: pass_through::Config::of(assignment)?,
            election_key: format!("weir:queuehandoff:{}:worker", assignment.id),
        })
    }

    pub fn election(&self, lease_duration: Duration) -> Election {
        Election::new(Redis::new(self.redis.clone()), &self.election_key, lease_duration, CALLS)
    }
}

/// The claim of `claimant` on `queue`.
pub fn claim(claimant: &Claimant, queue: &str) -> KeyClaim {
    KeyClaim {
        claimant: claimant.clone(),
        key: queue.into(),
        own: &OWNER_RECORD,
        all: OWNER_RECORDS,
    }
}

/// What can change while clients stay connected.
pub struct Settings {
    pub claimant: Claimant,
    pub ack: Ack,
    pub ack_timeout: Duration,
    pub max_deliveries: i32,
    pub lease: Duration,
    /// Hashes compare in constant time.
    pub password: blake3::Hash,
    pub tls: Option<TlsAcceptor>,
}

impl Settings {
    pub fn of(assignment: &Assignment<QueueHandoffSpec>) -> Result<Self, Problem> {
        let (spec, listen) = (&assignment.spec, &assignment.spec.listen);
        let password = assignment.secrets.get(&listen.password_secret_ref)?;
        if password.expose().is_empty() {
            return Err(Problem::new(
                Reason::SecretInvalid,
                "The password in listen.passwordSecretRef is empty. Set one.",
            ));
        }
        Ok(Self {
            claimant: Claimant::of(assignment),
            ack: spec.ack,
            ack_timeout: spec.ack_timeout.0,
            max_deliveries: spec.max_deliveries,
            lease: spec.common.lease_duration.0,
            password: blake3::hash(password.expose().as_bytes()),
            tls: listen
                .tls
                .as_ref()
                .map(|tls| acceptor(&tls.secret_name, &assignment.secrets))
                .transpose()?,
        })
    }
}

fn acceptor(name: &str, secrets: &Secrets) -> Result<TlsAcceptor, Problem> {
    let (chain, key) = (secrets.required(name, "tls.crt")?, secrets.required(name, "tls.key")?);
    let config = || {
        let chain = CertificateDer::pem_slice_iter(chain.expose().as_bytes())
            .collect::<Result<_, _>>()
            .ok()?;
        let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).ok()?;
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions();
        builder.ok()?.with_no_client_auth().with_single_cert(chain, key).ok()
    };
    let message = format!(
        "Secret {name:?} does not hold a certificate and its key, as PEM in tls.crt and tls.key. Correct it."
    );
    Ok(Arc::new(config().ok_or_else(|| Problem::new(Reason::SecretInvalid, message))?).into())
}
