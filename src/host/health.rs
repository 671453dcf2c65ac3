//! The endpoints that the kubelet probes and Prometheus scrapes.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};

use crate::engine::{bind, metrics::exposition};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Whether the process is ready. It is healthy for as long as it answers: a restart would not
/// mend a store or an API server.
#[derive(Clone, Default)]
pub struct Health(Arc<AtomicBool>);

impl Health {
    /// Serves `/healthz`, `/readyz` and `/metrics` on `address`, if there is one, until the process ends.
    pub async fn serve(address: Option<SocketAddr>) -> anyhow::Result<Self> {
        let health = Self::default();
        if let Some(address) = address {
            let listener = bind(address).with_context(|| format!("cannot listen on {address}"))?;
            let routes = Router::new()
                .route("/healthz", get("ok\n"))
                .route("/readyz", get(readiness))
                .route("/metrics", get(async || ([(CONTENT_TYPE, OPEN_METRICS)], exposition())))
                .with_state(health.clone());
            tokio::spawn(axum::serve(listener, routes).into_future());
        }
        Ok(health)
    }

    /// Makes `/readyz` succeed or fail from now on.
    pub fn set_ready(&self, is_ready: bool) {
        self.0.store(is_ready, Ordering::Relaxed);
    }
}

async fn readiness(State(health): State<Health>) -> (StatusCode, &'static str) {
    if health.0.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
