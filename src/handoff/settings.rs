//! An order with its Secrets filled in.

use std::{sync::Arc, time::Duration};

use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    api::{
        Problem, Reason, annotation,
        queue_handoff::{Ack, QueueHandoffSpec},
    },
    store::redis::RedisSettings,
    worker::{Order, Secrets},
};

/// What a gateway is built on. A change to it restarts the gateway.
#[derive(Clone, PartialEq)]
pub struct Base {
    pub redis: RedisSettings,
    pub port: u16,
    /// The lease that picks the one replica that answers commands.
    pub election: String,
}

impl Base {
    pub fn of(order: &Order<QueueHandoffSpec>) -> Result<Self, Problem> {
        Ok(Self {
            redis: RedisSettings::resolve(&order.spec.redis, &order.secrets)?,
            port: order.spec.listen.port as u16,
            election: format!("weir:queuehandoff:{}:worker", order.id),
        })
    }
}

/// What can change while clients stay connected.
pub struct Settings {
    /// The resource, as `NAMESPACE/NAME`, and the one that its queues may be taken from.
    pub owner: String,
    pub predecessor: String,
    pub ack: Ack,
    pub ack_timeout: Duration,
    pub max_deliveries: i32,
    pub lease: Duration,
    /// Hashes compare in constant time.
    pub password: blake3::Hash,
    pub tls: Option<TlsAcceptor>,
}

impl Settings {
    pub fn of(order: &Order<QueueHandoffSpec>) -> Result<Self, Problem> {
        let (spec, listen) = (&order.spec, &order.spec.listen);
        let password = order.secrets.get(&listen.password_secret_ref)?;
        if password.expose().is_empty() {
            return Err(Problem::new(
                Reason::SecretInvalid,
                "The password in listen.passwordSecretRef is empty. Set one.",
            ));
        }
        Ok(Self {
            owner: order.id.to_string(),
            predecessor: order.annotation(annotation::TAKE_OVER).unwrap_or_default().into(),
            ack: spec.ack,
            ack_timeout: spec.ack_timeout.0,
            max_deliveries: spec.max_deliveries,
            lease: spec.common.lease_duration.0,
            password: blake3::hash(password.expose().as_bytes()),
            tls: listen
                .tls
                .as_ref()
                .map(|tls| acceptor(&tls.secret_name, &order.secrets))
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
