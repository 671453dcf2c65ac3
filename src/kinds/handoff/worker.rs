//! A running gateway: it accepts clients, keeps a task for each queue, and reports.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use parking_lot::RwLock;
use rustix::process;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::{self, LOGIN_TIME},
    config::{Config, Settings},
    pass_through::PassThrough,
    queue::{Message, Queue},
    refusals::Refusals,
    status::{self, QueueStatus},
    wire::SHARED_BYTES,
};
use crate::{
    api::{Problem, Reason, queue_handoff::QueueHandoffSpec},
    engine::{Assignment, Report, Standing, Worker, bind},
    store::redis::{Redis, keep_alive},
};

const CLIENT_LIMIT: usize = 20_000;
/// Past this many clients that have not logged in, new ones wait to be accepted.
const PENDING_LOGIN_LIMIT: usize = 1000;
/// How long clients may go on settling at a stop.
const CLIENT_GRACE: Duration = Duration::from_secs(12);
/// How long Redis is then given to hear of it.
const REDIS_GRACE: Duration = Duration::from_secs(4);
const REPORT_PAUSE: Duration = Duration::from_millis(250);

/// What clients share.
pub struct Gateway {
    pub settings: watch::Sender<Arc<Settings>>,
    pub buffers: Arc<Semaphore>,
    pub stop: CancellationToken,
    /// The number of the database that has the queues.
    pub database: i64,
    pub pass_through: Option<PassThrough>,
    pub refusals: Refusals,
    queues: RwLock<HashMap<Vec<u8>, Served>>,
}

/// A queue that is in the spec.
struct Served {
    queue: Queue,
    status: Arc<QueueStatus>,
}

/// Runs until the worker is stopped. It fails if it cannot listen.
pub async fn run(config: Config, worker: Worker<QueueHandoffSpec>) -> Result<(), Problem> {
    let Worker { mut edits, host, reporter, stop } = worker;
    let assignment = edits.current();
    let settings = Settings::of(&assignment)?;
    let listener =
        listen(SocketAddr::new(host.bind.unwrap_or(Ipv4Addr::LOCALHOST.into()), config.port))?;
    let election = config.election(settings.lease);
    let buffers = Arc::new(Semaphore::new(SHARED_BYTES));
    let gateway = Arc::new(Gateway {
        settings: watch::Sender::new(Arc::new(settings)),
        pass_through: config
            .pass_through
            .clone()
            .map(|it| PassThrough::new(it, &config.redis, buffers.clone())),
        buffers,
        database: config.redis.database(),
        refusals: Refusals::default(),
        stop: stop.clone(),
        queues: RwLock::default(),
    });
    let (mut clients, mut queues) = (JoinSet::new(), JoinSet::new());
    let standing = watch::Sender::new(Standing::default());

    let mut refused_edit = gateway.adopt(&assignment, &config, &mut queues).err();
    let follow = async {
        loop {
            reporter.publish(gateway.report(&standing.borrow(), refused_edit.clone(), config.port));
            tokio::select! {
                edited = edits.next() => refused_edit = gateway.adopt(&edited, &config, &mut queues).err(),
                () = sleep(REPORT_PAUSE) => {}
            }
        }
    };
    let observe = |new| drop(standing.send_replace(new));
    let probe = OptionFuture::from(gateway.pass_through.as_ref().map(PassThrough::probe));
    let serve = async { tokio::join!(accept(listener, &gateway, &mut clients), follow, probe) };
    tokio::join!(
        stop.run_until_cancelled(serve),
        election.campaign(&stop, observe, |_| std::future::pending())
    );

    let _ = timeout(CLIENT_GRACE, async { while clients.join_next().await.is_some() {} }).await;
    clients.shutdown().await;
    gateway.queues.write().clear();
    let _ = timeout(REDIS_GRACE, queues.join_all()).await;
    Ok(())
}

fn listen(address: SocketAddr) -> Result<TcpListener, Problem> {
    // Each client takes a file, and the usual soft limit is 1,024.
    let files = process::getrlimit(process::Resource::Nofile);
    let _ = process::setrlimit(
        process::Resource::Nofile,
        process::Rlimit { current: files.maximum, ..files },
    );
    bind(address).map_err(|error| {
        let message = format!("Cannot listen on {address}: {error}. Set another listen.port.");
        Problem::new(Reason::ListenFailed, message)
    })
}

async fn accept(listener: TcpListener, gateway: &Arc<Gateway>, clients: &mut JoinSet<()>) {
    let login_permits = Arc::new(Semaphore::new(PENDING_LOGIN_LIMIT));
    loop {
        let login_permit =
            login_permits.clone().acquire_owned().await.expect("nothing closes the semaphore");
        let accepted = listener.accept().await;
        while clients.try_join_next().is_some() {}
        let (gateway, tls) = (gateway.clone(), gateway.settings.borrow().tls.clone());
        match (accepted.map(|(stream, peer)| (keep_alive(stream), peer.ip().to_canonical())), tls) {
            (Err(error), _) => {
                tracing::warn!("cannot accept a client: {error}");
                sleep(Duration::from_secs(1)).await;
            }
            (Ok((stream, _)), _) if clients.len() >= CLIENT_LIMIT => {
                let _ = rustix::io::write(&stream, b"-ERR max number of clients reached\r\n");
            }
            (Ok((stream, peer)), None) => {
                drop(clients.spawn(client::serve(gateway, stream, peer, login_permit)))
            }
            (Ok((stream, peer)), Some(tls)) => drop(clients.spawn(async move {
                if let Ok(Ok(stream)) = timeout(LOGIN_TIME, tls.accept(stream)).await {
                    client::serve(gateway, stream, peer, login_permit).await;
                }
            })),
        }
    }
}

impl Gateway {
    /// The queue at `key`, if the spec lists it.
    pub fn queue(&self, key: &[u8]) -> Option<Queue> {
        self.queues.read().get(key).map(|served| served.queue.clone())
    }

    pub fn queues(&self) -> Vec<Queue> {
        self.queues.read().values().map(|served| served.queue.clone()).collect()
    }

    /// Goes by `assignment` from now on. A queue that it drops still settles what its clients hold.
    fn adopt(
        &self,
        assignment: &Assignment<QueueHandoffSpec>,
        config: &Config,
        tasks: &mut JoinSet<()>,
    ) -> Result<(), Problem> {
        let mut queues = self.queues.write();
        let is_listed =
            |queue: &Queue| assignment.spec.queues.iter().any(|name| **name == *queue.name);
        for (_, served) in queues.extract_if(|_, served| !is_listed(&served.queue)) {
            served.queue.send(Message::Retire);
        }
        for name in &assignment.spec.queues {
            queues.entry(name.clone().into()).or_insert_with(|| {
                let status = Arc::new(QueueStatus::new(&assignment.id, name));
                let (queue, task) = Queue::new(
                    name,
                    Redis::new(config.redis.clone()),
                    self.settings.subscribe(),
                    status.clone(),
                );
                tasks.spawn(task);
                Served { queue, status }
            });
        }
        Settings::of(assignment).map(|settings| drop(self.settings.send_replace(settings.into())))
    }

    fn report(&self, standing: &Standing, refused_edit: Option<Problem>, port: u16) -> Report {
        let queues = self.queues.read();
        let mut served: Vec<_> = queues.values().collect();
        served.sort_by_key(|it| &it.queue.name);
        let statuses: Vec<_> = served.iter().map(|it| &*it.status).collect();
        let of_clients =
            self.pass_through.as_ref().and_then(PassThrough::problem).or(self.refusals.problem());
        status::report(&statuses, standing, refused_edit, of_clients, port)
    }
}
