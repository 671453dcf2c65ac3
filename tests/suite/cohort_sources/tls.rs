//! Sources behind a private CA.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::Path,
    sync::Arc,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer, server::WebPkiClientVerifier,
};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::rig::Rig;
use crate::support::{Export, Postgres, ensure, eventually};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, host: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([host.to_owned()]).unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    fn secret(&self) -> Value {
        json!({"ca.crt": self.0.pem()})
    }

    /// Puts TLS in front of the export server. Returns a source for `/list` through it.
    async fn front(&self, rig: &Rig, mutual: bool) -> (Value, AbortOnDropHandle<()>) {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let clients = match mutual {
            true => verifier.build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue("127.0.0.1");
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_client_cert_verifier(clients);
        let config = config.with_single_cert(vec![certificate.der().clone()], key).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/list", listener.local_addr().unwrap());
        let behind = rig.exports.url("").replace("http://", "");
        let task = tokio::spawn(async move {
            loop {
                if let Ok(mut outer) = acceptor.accept(listener.accept().await.unwrap().0).await {
                    let mut inner = TcpStream::connect(&behind).await.unwrap();
                    let _ = tokio::io::copy_bidirectional(&mut outer, &mut inner).await;
                }
            }
        });
        let source = json!({"http": {"url": url, "format": "Lines", "tls": {"secretName": "tls"}}});
        (source, AbortOnDropHandle::new(task))
    }
}

#[tokio::test]
async fn https_trusts_the_ca_in_the_secret_and_never_falls_back_to_http() {
    let (mut rig, authority) = (Rig::start().await, Authority::new("ours"));
    let (source, _front) = authority.front(&rig, false).await;
    rig.exports.put("/list", "ann\n");

    rig.secret("tls", Authority::new("theirs").secret());
    rig.assert_fails(&source, "TlsFailed", "unknown CA").await;
    rig.secret("tls", json!({"ca.crt": "not PEM"}));
    rig.assert_fails(&source, "SecretInvalid", "ca.crt").await;
    rig.secret("tls", authority.secret());
    rig.assert_loads(&source, &["ann"]).await;

    let downgrade = Export::new("").status(302).header("location", &rig.exports.url("/plain"));
    rig.exports.serve("/list", downgrade);
    rig.assert_fails(&source, "SourceRefused", "from https to http").await;
    assert!(rig.exports.requests("/plain").is_empty());
}

#[tokio::test]
async fn https_presents_the_client_certificate() {
    let (mut rig, authority) = (Rig::start().await, Authority::new("ours"));
    let (source, _front) = authority.front(&rig, true).await;
    rig.exports.put("/list", "ann\n");
    let (certificate, key) = authority.issue("weir");
    let mut secret = authority.secret();
    secret["tls.crt"] = certificate.pem().into();
    secret["tls.key"] = key.serialize_pem().into();
    rig.secret("tls", secret);

    rig.assert_loads(&source, &["ann"]).await;
}

async fn turn_on_tls(postgres: &Postgres, (certificate, key): (rcgen::Certificate, KeyPair)) {
    let show = async |statement: &'static str| -> String {
        sqlx::query_scalar(statement).fetch_one(&mut postgres.connect().await).await.unwrap()
    };
    let folder = show("show data_directory").await;
    let owner = fs::metadata(&folder).unwrap().uid();
    for (name, pem) in [("server.crt", certificate.pem()), ("server.key", key.serialize_pem())] {
        let path = Path::new(&folder).join(name);
        fs::write(&path, pem).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner), None).unwrap();
    }
    postgres.execute("alter system set ssl = on").await;
    postgres.execute("select pg_reload_conf()").await;
    eventually("TLS to be on", async || ensure(show("show ssl").await == "on", "off")).await;
}

#[tokio::test]
async fn postgres_with_tls_verifies_the_ca_and_the_host_name() {
    let (mut rig, postgres) = tokio::join!(Rig::start(), Postgres::start());
    let authority = Authority::new("ours");
    turn_on_tls(&postgres, authority.issue("localhost")).await;
    let by_name = postgres.url().replace("127.0.0.1", "localhost");
    rig.secret("db", json!({"name": by_name, "number": postgres.url()}));
    let source = |key| {
        let query = "select ssl from pg_stat_ssl where pid = pg_backend_pid()";
        let url = json!({"name": "db", "key": key});
        json!({"postgres": {"urlSecretRef": url, "tls": {"secretName": "tls"}, "query": query}})
    };

    rig.secret("tls", Authority::new("theirs").secret());
    rig.assert_fails(&source("name"), "TlsFailed", "unknown CA").await;
    rig.secret("tls", authority.secret());
    rig.assert_fails(&source("number"), "TlsFailed", "not valid for name").await;
    rig.assert_loads(&source("name"), &["t"]).await;
}
