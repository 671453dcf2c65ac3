//! Choosing one leader among the operator's replicas, with a Lease.
//!
//! Each write to the Lease is conditional on the version that was read. No time in it is trusted: a
//! leader counts from before its last renewal, and a rival from when it last saw the Lease change.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, Config, api::ObjectMeta, client::ClientBuilder};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tower::filter::FilterLayer;

/// How long a rival waits, and how long a leader trusts a renewal. The gap is for writes on their way.
const TERM: Duration = Duration::from_secs(15);
const TRUSTED: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(2);

/// One replica's part in the election.
pub struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    /// Until when this replica may write.
    deadline: Arc<Mutex<Instant>>,
    /// The version of the Lease as last seen.
    seen_version: Option<String>,
    seen_since: Instant,
    /// Whether another replica held the Lease when it was last found. Deleting it ends no term.
    is_taken: bool,
}

impl Election {
    /// An election by the Lease `name` in the config's namespace, and a client that writes only while
    /// this replica leads. So one that wakes from a freeze writes nothing before it learns of its loss.
    pub fn new(config: Config, name: &str) -> kube::Result<(Self, Client)> {
        let deadline = Arc::new(Mutex::new(Instant::now()));
        let shared = deadline.clone();
        let gate = FilterLayer::new(move |request: axum::http::Request<_>| {
            let may_pass = request.method().is_safe() || Instant::now() < *shared.lock();
            if may_pass { Ok(request) } else { Err("this replica is not the leader") }
        });
        let gated = ClientBuilder::try_from(config.clone())?
            .with_layer(&tower::buffer::BufferLayer::new(1024))
            .with_layer(&gate)
            .build();
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let (leases, identity) = (
            Api::default_namespaced(config.try_into()?),
            format!("{host}_{}", uuid::Uuid::new_v4()),
        );
        Ok((
            Self {
                leases,
                name: name.into(),
                identity,
                deadline,
                seen_version: None,
                seen_since: Instant::now(),
                is_taken: false,
            },
            gated,
        ))
    }

    /// Waits until this replica leads.
    pub async fn win(&mut self) {
        while !self.attempt(false).await {
            sleep(PAUSE / 2).await;
        }
    }

    /// Renews until that has failed for too long, or another replica has the Lease.
    pub async fn keep(&mut self) {
        loop {
            let deadline = *self.deadline.lock();
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return,
                _ = async { sleep(PAUSE).await; self.attempt(false).await } => {}
            }
        }
    }

    /// Lets another replica lead at once.
    pub async fn resign(&mut self) {
        if self.stop_writing() {
            self.attempt(true).await;
        }
    }

    /// Returns whether this replica led until now.
    fn stop_writing(&self) -> bool {
        let (mut deadline, now) = (self.deadline.lock(), Instant::now());
        let has_led = *deadline > now;
        *deadline = now;
        has_led
    }

    async fn attempt(&mut self, resigns: bool) -> bool {
        let started = Instant::now();
        match timeout(PAUSE * 2, self.write(resigns)).await {
            Ok(Ok(true)) if !resigns => {
                *self.deadline.lock() = started + TRUSTED;
                return true;
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => tracing::warn!("cannot use the Lease {}: {error}", self.name),
            _ => {}
        }
        false
    }

    async fn write(&mut self, resigns: bool) -> kube::Result<bool> {
        let found = self.leases.get_opt(&self.name).await?;
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
        let mut lease = found.unwrap_or(Lease { metadata, spec: None });
        let version = lease.metadata.resource_version.clone();
        if self.seen_version != version {
            self.seen_version.clone_from(&version);
            self.seen_since = Instant::now();
        }
        let holder = lease.spec.take().and_then(|spec| spec.holder_identity);
        if version.is_some() {
            self.is_taken = holder.is_some_and(|holder| holder != self.identity);
        }
        if self.is_taken && (resigns || self.seen_since.elapsed() < TERM) {
            if self.stop_writing() {
                tracing::warn!("another replica has the Lease");
            }
            return Ok(false);
        }
        lease.spec = Some(LeaseSpec {
            holder_identity: (!resigns).then(|| self.identity.clone()),
            lease_duration_seconds: Some(TERM.as_secs() as i32),
            renew_time: Some(MicroTime(jiff::Timestamp::now())),
            ..Default::default()
        });
        match version {
            Some(_) => self.leases.replace(&self.name, &Default::default(), &lease).await?,
            None => self.leases.create(&Default::default(), &lease).await?,
        };
        self.is_taken = false;
        Ok(true)
    }
}
