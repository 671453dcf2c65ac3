//! HTTP for the tests' own use: a client, a server on loopback, and TLS in front of one.

use std::sync::Arc;

use axum::Router;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::Certificates;

/// A client that goes through no proxy.
pub fn http_client() -> reqwest::Client {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Stops accepting connections on drop.
pub struct HttpServer {
    pub url: String,
    _task: AbortOnDropHandle<()>,
}

impl HttpServer {
    pub async fn start(routes: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let task = tokio::spawn(async move { axum::serve(listener, routes).await.unwrap() });
        Self { url, _task: AbortOnDropHandle::new(task) }
    }

    /// Serves what `plain_url` serves, over TLS.
    pub async fn with_tls(plain_url: &str, certificates: &Certificates) -> Self {
        let certificate = CertificateDer::from_pem_file(certificates.path("server.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(certificates.path("server.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![certificate], key).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let behind = plain_url.replace("http://", "");
        let task = tokio::spawn(async move {
            loop {
                if let Ok(mut outer) = acceptor.accept(listener.accept().await.unwrap().0).await {
                    let mut inner = TcpStream::connect(&behind).await.unwrap();
                    tokio::spawn(async move {
                        tokio::io::copy_bidirectional(&mut outer, &mut inner).await
                    });
                }
            }
        });
        Self { url, _task: AbortOnDropHandle::new(task) }
    }
}
