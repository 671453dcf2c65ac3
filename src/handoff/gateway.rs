//! A running gateway: it accepts clients, keeps a task for each queue, and reports.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use parking_lot::RwLock;
use rustix::{net::sockopt, process};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::{self, LOGIN_TIME},
    queue::{Message, Queue},
    settings::{Base, Settings},
    tally::Tally,
    wire::SHARED_BYTES,
};
use crate::{
    api::{
        Problem, Reason, Role,
        queue_handoff::{QueueHandoffDetail, QueueHandoffSpec},
    },
    store::{
        lease::{Standing, campaign},
        redis::Redis,
    },
    worker::{Order, Report, bind},
};

const CLIENT_LIMIT: usize = 20_000;
/// Past this many clients that have not logged in, new ones wait to be accepted.
const STRANGER_LIMIT: usize = 1000;
/// At a stop: how long clients may go on settling, and then how long Redis is given to hear of it.
const GRACE: (Duration, Duration) = (Duration::from_secs(12), Duration::from_secs(4));
const REPORT_PAUSE: Duration = Duration::from_millis(250);

/// What clients share.
pub struct Gateway {
    pub settings: watch::Sender<Arc<Settings>>,
    pub buffers: Arc<Semaphore>,
    pub stop: CancellationToken,
    queues: RwLock<Queues>,
}

type Queues = HashMap<Vec<u8>, (Queue, Arc<Tally>)>;
type Orders = watch::Receiver<Order<QueueHandoffSpec>>;

/// Runs until `stop`.
pub async fn run(
    base: Base,
    address: IpAddr,
    mut orders: Orders,
    reports: &watch::Sender<Report>,
    stop: CancellationToken,
) {
    let address = SocketAddr::new(address, base.port);
    let Some((listener, settings)) =
        stop.run_until_cancelled(open(address, &orders, reports)).await
    else {
        return;
    };
    let (lease, standing) = (settings.lease, watch::Sender::default());
    let (settings, buffers) =
        (watch::Sender::new(Arc::new(settings)), Arc::new(Semaphore::new(SHARED_BYTES)));
    let gateway =
        Arc::new(Gateway { settings, buffers, stop: stop.clone(), queues: RwLock::default() });
    let (mut clients, mut queues) = (JoinSet::new(), JoinSet::new());

    let mut edit = gateway.adopt(&orders.borrow_and_update(), &base, &mut queues);
    let follow = async {
        loop {
            let summary =
                format!("Serving {} queues on port {}.", gateway.queues.read().len(), base.port);
            gateway.report(&standing.borrow(), edit.clone().err(), summary).publish(reports);
            tokio::select! {
                Ok(()) = orders.changed() => edit = gateway.adopt(&orders.borrow_and_update(), &base, &mut queues),
                () = sleep(REPORT_PAUSE) => {}
            }
        }
    };
    let election = campaign(
        Redis::new(base.redis.clone()),
        base.election.clone(),
        lease,
        standing.clone(),
        stop.clone(),
    );
    let serve = stop.run_until_cancelled(async {
        tokio::join!(accept(listener, &gateway, &mut clients), follow)
    });
    tokio::join!(serve, election);

    let _ = timeout(GRACE.0, async { while clients.join_next().await.is_some() {} }).await;
    clients.shutdown().await;
    gateway.queues.write().clear();
    let _ = timeout(GRACE.1, queues.join_all()).await;
}

async fn open(
    address: SocketAddr,
    orders: &Orders,
    reports: &watch::Sender<Report>,
) -> (TcpListener, Settings) {
    // Each client takes a file, and the usual soft limit is 1,024.
    let files = process::getrlimit(process::Resource::Nofile);
    let _ = process::setrlimit(
        process::Resource::Nofile,
        process::Rlimit { current: files.maximum, ..files },
    );
    loop {
        let refused = |error| {
            Problem::new(
                Reason::ListenFailed,
                format!("Cannot listen on {address}: {error}. Set another listen.port."),
            )
        };
        let settings = Settings::of(&orders.borrow());
        match settings.and_then(|settings| Ok((bind(address).map_err(refused)?, settings))) {
            Ok(opened) => return opened,
            Err(problem) => Report::idle(0, problem).publish(reports),
        }
        sleep(REPORT_PAUSE).await;
    }
}

async fn accept(listener: TcpListener, gateway: &Arc<Gateway>, clients: &mut JoinSet<()>) {
    let strangers = Arc::new(Semaphore::new(STRANGER_LIMIT));
    loop {
        let stranger =
            strangers.clone().acquire_owned().await.expect("nothing closes the semaphore");
        let accepted = listener.accept().await;
        while clients.try_join_next().is_some() {}
        let (gateway, tls) = (gateway.clone(), gateway.settings.borrow().tls.clone());
        match (accepted.map(|(stream, _)| tune(stream)), tls) {
            (Err(error), _) => {
                tracing::warn!("cannot accept a client: {error}");
                sleep(Duration::from_secs(1)).await;
            }
            (Ok(stream), _) if clients.len() >= CLIENT_LIMIT => {
                let _ = rustix::io::write(&stream, b"-ERR max number of clients reached\r\n");
            }
            (Ok(stream), None) => drop(clients.spawn(client::serve(gateway, stream, stranger))),
            (Ok(stream), Some(tls)) => drop(clients.spawn(async move {
                if let Ok(Ok(stream)) = timeout(LOGIN_TIME, tls.accept(stream)).await {
                    client::serve(gateway, stream, stranger).await;
                }
            })),
        }
    }
}

/// Keepalives find a client whose machine has vanished, within a minute.
fn tune(stream: TcpStream) -> TcpStream {
    let _ = (
        stream.set_nodelay(true),
        sockopt::set_socket_keepalive(&stream, true),
        sockopt::set_tcp_keepidle(&stream, Duration::from_secs(30)),
        sockopt::set_tcp_keepintvl(&stream, Duration::from_secs(10)),
        sockopt::set_tcp_keepcnt(&stream, 3),
    );
    stream
}

impl Gateway {
    /// The queue at `key`, or the reply if there is none.
    pub fn queue(&self, key: &[u8]) -> Result<Queue, String> {
        let unlisted = || {
            format!(
                "ERR '{}' is not in this gateway's spec.queues",
                key[..key.len().min(128)].escape_ascii()
            )
        };
        self.queues.read().get(key).map(|(queue, _)| queue.clone()).ok_or_else(unlisted)
    }

    /// Goes by `order` from now on. A queue that it drops still settles what its clients hold.
    fn adopt(
        &self,
        order: &Order<QueueHandoffSpec>,
        base: &Base,
        tasks: &mut JoinSet<()>,
    ) -> Result<(), Problem> {
        let mut queues = self.queues.write();
        for (_, (queue, _)) in queues
            .extract_if(|_, (queue, _)| order.spec.queues.iter().all(|name| **name != *queue.name))
        {
            queue.send(Message::Retire);
        }
        for name in &order.spec.queues {
            queues.entry(name.clone().into()).or_insert_with(|| {
                let tally = Arc::new(Tally::new(&order.id, name));
                let (queue, task) = Queue::new(
                    name,
                    Redis::new(base.redis.clone()),
                    self.settings.subscribe(),
                    tally.clone(),
                );
                tasks.spawn(task);
                (queue, tally)
            });
        }
        Settings::of(order).map(|settings| drop(self.settings.send_replace(settings.into())))
    }

    fn report(&self, standing: &Standing, edit: Option<Problem>, summary: String) -> Report {
        let queues = self.queues.read();
        let mut names: Vec<_> = queues.keys().collect();
        names.sort();
        let stall = names.iter().find_map(|name| queues[*name].1.stall());
        let found: Option<Result<Vec<_>, _>> =
            names.into_iter().map(|name| queues[name].1.read()).collect();
        let Some(found) = found else { return Report::starting(0) };
        let detail = found.as_ref().ok().map(|all| {
            let [queued, held, dead_letters] =
                [0, 1, 2].map(|index| Some(all.iter().map(|figures| figures[index]).sum()));
            QueueHandoffDetail { queued, held, dead_letters }
        });
        let report = Report {
            role: Role::Active,
            leaves_commands: standing.role != Role::Active,
            problem: edit.or(standing.problem.clone()).or(found.err()).or(stall),
            safety: standing.safety.clone(),
            summary,
            ..Report::default()
        };
        report.with_detail(&detail)
    }
}
