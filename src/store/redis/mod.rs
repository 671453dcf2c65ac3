//! Redis: standalone, behind Sentinel, or as a Cluster.
//!
//! Routing is done here and not by the `redis` crate's Cluster client, because that client resends a
//! command whose outcome is unknown, perhaps to another node. Fencing needs every write sent once, with
//! a deadline on the clock of the node that gets it. A command is sent again here only after the
//! server has said that it did not run it.

mod error;
mod keys;
mod layout;
mod node;
mod permissions;
mod replicas;
mod route;
mod script;
mod settings;
mod stream;
mod successors;
mod survey;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

pub use keys::{glob_literal, sibling_key};
use layout::Layout;
pub use node::Node;
use parking_lot::Mutex;
use redis::cluster_routing::Slot;
pub use replicas::Replication;
pub use script::{Script, WhenFull};
pub use settings::{Address, RedisSettings};
pub use stream::{Stream, keep_alive};
pub use survey::Survey;
use tokio::sync::OnceCell;

use crate::api::{Problem, RedisMode};

/// A value that concurrent callers make once and share, failure included.
type Shared<T> = Arc<OnceCell<Result<Arc<T>, Problem>>>;

/// A handle on a Redis deployment. It connects on first use, and again after a failure.
#[derive(Clone)]
pub struct Redis(Arc<Inner>);

struct Inner {
    settings: RedisSettings,
    nodes: Mutex<HashMap<Address, Shared<Node>>>,
    layout: Mutex<Shared<Layout>>,
    /// The last layout found. Its masters can be asked for the next one when the seeds are down.
    last_layout: Mutex<Option<Arc<Layout>>>,
    /// The server that gave the last layout. It is asked first for the next.
    informant: Mutex<Option<Address>>,
    /// The connection to the Sentinel that gave the last layout, and the master's name there.
    sentinel: Mutex<Option<(Arc<Node>, String)>>,
    /// The replicas that their master has listed by the same address as Sentinel or the Cluster.
    replicas_known_by_address: Mutex<HashSet<Address>>,
}

impl Redis {
    /// A handle that has not connected yet.
    pub fn new(settings: RedisSettings) -> Self {
        Self(Arc::new(Inner {
            settings,
            nodes: Mutex::default(),
            layout: Mutex::default(),
            last_layout: Mutex::default(),
            informant: Mutex::default(),
            sentinel: Mutex::default(),
            replicas_known_by_address: Mutex::default(),
        }))
    }

    /// Whether keys in different slots may be on different servers.
    pub fn is_cluster(&self) -> bool {
        self.0.settings.mode == RedisMode::Cluster
    }

    /// The master that holds `key`.
    pub async fn master_of(&self, key: &[u8]) -> Result<Arc<Node>, Problem> {
        self.master_of_slot(Slot::for_key(key)).await
    }

    /// A connection of its own to the master that holds `key`, for a command that blocks.
    pub async fn dedicated(&self, key: &[u8]) -> Result<Node, Problem> {
        let (master, settings) = (self.master_of(key).await?, &self.0.settings);
        Node::connect(settings, master.address(), &settings.login).await
    }

    /// Every master.
    pub async fn masters(&self) -> Result<Vec<Arc<Node>>, Problem> {
        let layout = self.layout().await?;
        futures::future::try_join_all(layout.masters.iter().map(|address| self.master(address)))
            .await
    }

    async fn master_of_slot(&self, slot: Slot) -> Result<Arc<Node>, Problem> {
        self.master(self.layout().await?.master_of(slot)).await
    }

    async fn master(&self, address: &Address) -> Result<Arc<Node>, Problem> {
        let ready = async {
            let node = self.node(address).await?;
            if self.is_cluster() {
                node.read_clock().await?;
            }
            Ok(node)
        };
        ready.await.inspect_err(|_| self.forget_layout())
    }

    async fn node(&self, address: &Address) -> Result<Arc<Node>, Problem> {
        let cell = {
            let mut nodes = self.0.nodes.lock();
            nodes.retain(|_, cell| {
                cell.get().is_none_or(|node| node.as_ref().is_ok_and(|node| !node.is_broken()))
            });
            nodes.entry(address.clone()).or_default().clone()
        };
        let settings = &self.0.settings;
        // Boxed, like the search below: these futures are big, and every command's would hold them.
        let connect = || async {
            Box::pin(Node::connect(settings, address, &settings.login)).await.map(Arc::new)
        };
        cell.get_or_init(connect).await.clone()
    }

    async fn layout(&self) -> Result<Arc<Layout>, Problem> {
        let cell = {
            let mut cell = self.0.layout.lock();
            if matches!(cell.get(), Some(Err(_))) {
                *cell = Shared::default();
            }
            cell.clone()
        };
        let discover = || async {
            let last = self.0.last_layout.lock().clone();
            let layout = Arc::new(Box::pin(self.discover(last.as_deref())).await?);
            *self.0.last_layout.lock() = Some(layout.clone());
            Ok(layout)
        };
        cell.get_or_init(discover).await.clone()
    }

    /// Makes the next command look for the masters again. A search that is under way will do.
    fn forget_layout(&self) {
        let mut cell = self.0.layout.lock();
        if cell.initialized() {
            *cell = Shared::default();
        }
    }
}
