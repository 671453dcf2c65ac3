//! All five kinds under a seeded schedule of faults. `dev/soak` runs this with more of them.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
};
use rustix::process::{Signal, kill_process};
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use super::world::{COHORT, Ending, Layout, QUEUE, TO_CLICKHOUSE, TO_POSTGRES, World, rollout};
use crate::support::{Keyspace, Kubectl, Node, condition, ensure, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWorker,
    FreezeWorker,
    KillOperator,
    FreezeOperator,
    FreezeApiServer,
    RestartApiServer,
    EditSpec,
    AddOrg,
    ChangeLimit,
    CutConnections,
    DelayConnections,
    SilenceConnections,
    CrashPostgres,
    PromoteLaggingQueue,
    PromoteLaggingSink,
    PromoteSynchronousSink,
    LoseQueue,
    LoseClickHouse,
    AllowEviction,
    RestartRedis,
    LoseRedis,
    HandRedisOver,
    KillRedisMaster,
    StallRedisMaster,
    DeposeRedisMaster,
}

/// How often each comes. A pod takes seconds to come back, and work must go on in between.
const EVERYWHERE: [(Fault, usize); 20] = [
    (Fault::AddOrg, 2),
    (Fault::PromoteLaggingQueue, 1),
    (Fault::PromoteSynchronousSink, 1),
    (Fault::ChangeLimit, 3),
    (Fault::PromoteLaggingSink, 1),
    (Fault::LoseQueue, 1),
    (Fault::LoseClickHouse, 1),
    (Fault::AllowEviction, 1),
    (Fault::KillWorker, 14),
    (Fault::FreezeWorker, 20),
    (Fault::KillOperator, 2),
    (Fault::FreezeOperator, 2),
    (Fault::FreezeApiServer, 2),
    (Fault::EditSpec, 16),
    (Fault::CutConnections, 44),
    (Fault::DelayConnections, 8),
    (Fault::SilenceConnections, 4),
    (Fault::CrashPostgres, 3),
    (Fault::RestartRedis, 3),
    (Fault::RestartApiServer, 1),
];
const ON_STANDALONE: [(Fault, usize); 2] = [(Fault::LoseRedis, 1), (Fault::HandRedisOver, 4)];
const ON_REPLICATED: [(Fault, usize); 3] =
    [(Fault::KillRedisMaster, 2), (Fault::StallRedisMaster, 2), (Fault::DeposeRedisMaster, 1)];
const LAYOUTS: [Layout; 3] = [Layout::Standalone, Layout::Sentinel, Layout::Cluster];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// A third of the faults. Even in a short run, the three layouts together meet every fault.
fn schedule(layout: Layout, random: &mut fastrand::Rng) -> Vec<Fault> {
    let own = if layout == Layout::Standalone { &ON_STANDALONE[..] } else { &ON_REPLICATED };
    let all = || own.iter().chain(&EVERYWHERE);
    if let Ok(names) = std::env::var("WEIR_SOAK_SCHEDULE") {
        let named = |name| all().find(|(fault, _)| format!("{fault:?}") == name).expect(name).0;
        return names.split(',').map(named).collect();
    }
    let place = LAYOUTS.iter().position(|it| *it == layout).unwrap();
    let first = own.iter().chain(EVERYWHERE.iter().skip(place).step_by(LAYOUTS.len()));
    let mut deck = Vec::from_iter(all().flat_map(|(fault, weight)| vec![*fault; *weight]));
    random.shuffle(&mut deck);
    let count = (setting("WEIR_SOAK_FAULTS", 45) as usize).div_ceil(LAYOUTS.len());
    first.map(|(fault, _)| *fault).chain(deck.into_iter().cycle()).take(count).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root: real pods, through dev/test"]
async fn nothing_is_lost_doubled_or_out_of_order_on_a_standalone_redis() {
    soak(Layout::Standalone).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root: real pods, through dev/test"]
async fn nothing_is_lost_doubled_or_out_of_order_under_sentinel() {
    soak(Layout::Sentinel).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root: real pods, through dev/test"]
async fn nothing_is_lost_doubled_or_out_of_order_on_a_redis_cluster() {
    soak(Layout::Cluster).await;
}

async fn soak(layout: Layout) {
    let (seed, namespace) =
        (setting("WEIR_SOAK_SEED", 1), format!("soak-{layout:?}").to_lowercase());
    let world = World::start(Node::exclusive(&namespace).await, layout).await;
    let mut soak = Soak {
        client: world.node.client().await,
        world,
        random: fastrand::Rng::with_seed(seed * 3 + layout as u64),
        thaws: JoinSet::new(),
        lags: BTreeMap::new(),
    };
    let (mut counts, mut audits, started) = (BTreeMap::new(), 0, std::time::Instant::now());
    for fault in schedule(layout, &mut soak.random) {
        println!("{:.0?} {fault:?}", started.elapsed());
        soak.world.feed().await;
        sleep(Duration::from_millis(soak.random.u64(..60))).await;
        let struck = soak.strike(fault).await;
        *counts.entry(fault).or_insert(0) += u64::from(struck);
        sleep(Duration::from_millis(soak.random.u64(100..600))).await;
        audits += u64::from(soak.world.audit_flags(&soak.client).await);
    }
    std::mem::take(&mut soak.thaws).join_all().await;

    let mut world = soak.world;
    world.feed().await;
    world.node.apply(&rollout(2).to_string()).await;
    world.assert_exact().await;
    for resource in world.node.get("weir").await["items"].as_array().unwrap() {
        assert_eq!(condition(resource, "Safe")["status"], "True", "{resource}");
    }
    let faults: u64 = counts.values().sum();
    println!("{layout:?}, seed {seed}: {faults} faults {counts:?}; {}", world.totals().await);
    println!("conditions lagged by {:.1?}; flags were as Ready said {audits} times", soak.lags);
    world.assert_checker_can_fail().await;
}

struct Soak {
    world: World,
    client: kube::Client,
    random: fastrand::Rng,
    thaws: JoinSet<()>,
    /// The longest that a condition stayed True after each fault had made it false.
    lags: BTreeMap<Fault, Duration>,
}

impl Soak {
    /// Returns false if there was nothing to strike.
    async fn strike(&mut self, fault: Fault) -> bool {
        let (world, random) = (&mut self.world, &mut self.random);
        let a_while = Duration::from_millis(random.u64(500..5000));
        let key = random.choice([TO_POSTGRES, TO_CLICKHOUSE, QUEUE, COHORT]).unwrap();
        let relays = [&world.queue.relay, &world.sink.relay, &world.to_clickhouse];
        let relay = relays.get(random.usize(..5)).copied().or(world.redis.relay());
        let namespace = world.node.namespace().to_owned();
        match fault {
            Fault::KillWorker => return self.signal_pod(&namespace, None).await,
            Fault::FreezeWorker => return self.signal_pod(&namespace, Some(a_while)).await,
            Fault::KillOperator => return self.signal_pod("weir-system", None).await,
            Fault::FreezeOperator => {
                return self.signal_pod("weir-system", Some(a_while * 4)).await;
            }
            Fault::FreezeApiServer => {
                let server = world.node.api_server();
                kill_process(server, Signal::STOP).unwrap();
                world.under_load(sleep(a_while)).await;
                kill_process(server, Signal::CONT).unwrap();
            }
            Fault::RestartApiServer => restart_api_server(world).await,
            Fault::EditSpec => self.edit_spec().await,
            Fault::AddOrg => world.set_limit(usize::MAX, 1).await,
            Fault::ChangeLimit => world.set_limit(random.usize(..3), random.usize(1..=4)).await,
            Fault::CutConnections => match relay {
                Some(relay) => relay.cut(),
                None => world.redis.master_of(key).query(&["CLIENT", "KILL", "USER", "weir"]).await,
            },
            Fault::DelayConnections => relay.unwrap_or(&world.sink.relay).delay(a_while),
            Fault::SilenceConnections => relay.unwrap_or(&world.to_clickhouse).silence_all(),
            Fault::CrashPostgres => {
                random.choice([&world.queue, &world.sink]).unwrap().crash().await
            }
            Fault::PromoteLaggingQueue => world.promote_lagging_standby_of_queue().await,
            Fault::PromoteLaggingSink => world.promote_lagging_standby_of_sink().await,
            Fault::PromoteSynchronousSink => world.promote_synchronous_standby_of_sink().await,
            Fault::RestartRedis => world.redis.restart(key).await,
            Fault::HandRedisOver => world.redis.hand_over().await,
            Fault::KillRedisMaster => world.lose_master(key, Ending::Killed).await,
            Fault::StallRedisMaster => world.lose_master(key, Ending::Stalled).await,
            Fault::DeposeRedisMaster => world.lose_master(key, Ending::Deposed).await,
            Fault::LoseRedis | Fault::LoseQueue | Fault::LoseClickHouse | Fault::AllowEviction => {
                // A frozen operator leaves status as it was.
                std::mem::take(&mut self.thaws).join_all().await;
                let lag = match fault {
                    Fault::LoseRedis => world.lose_redis().await,
                    Fault::LoseQueue => world.lose_queue().await,
                    Fault::LoseClickHouse => world.lose_clickhouse().await,
                    _ => world.allow_eviction().await,
                };
                let longest = self.lags.entry(fault).or_default();
                *longest = lag.max(*longest);
            }
        }
        true
    }

    async fn edit_spec(&mut self) {
        let (node, random) = (&self.world.node, &mut self.random);
        let (resource, spec) = match random.u8(..5) {
            0 => ("bufferflush/events", json!({"batch": {"maxRows": random.u8(5..100)}})),
            1 => (
                "cohortsync/audiences",
                json!({"publish": random.choice(["Atomic", "Incremental"])}),
            ),
            2 => ("sinkbudget/sql", json!({"deliver": {"jobsPerDelivery": random.u8(1..20)}})),
            3 => ("queuehandoff/jobs", json!({"ackTimeout": format!("{}s", random.u8(1..9))})),
            _ => return node.apply(&rollout(random.usize(..=2)).to_string()).await,
        };
        node.patch(resource, json!({"spec": spec})).await;
    }

    /// Freezes one of Weir's pods for a time, or else kills it.
    async fn signal_pod(&mut self, namespace: &str, freeze: Option<Duration>) -> bool {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let listed =
            pods.list(&ListParams::default().labels("app.kubernetes.io/managed-by")).await.unwrap();
        let running = listed.iter().filter_map(|pod| {
            let container = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
            Some((
                pod.name_any(),
                container.state.as_ref()?.running.as_ref().and(container.container_id.clone())?,
            ))
        });
        let Some((name, container)) = self.random.choice(running.collect::<Vec<_>>()) else {
            return false;
        };
        Node::signal_container(&container, if freeze.is_some() { "SIGSTOP" } else { "SIGKILL" })
            .await;
        match freeze {
            Some(time) => drop(self.thaws.spawn(async move {
                sleep(time).await;
                Node::signal_container(&container, "SIGCONT").await;
            })),
            // A new pod comes sooner than the kubelet would restart this one again.
            None => drop(pods.delete(&name, &DeleteParams::default().grace_period(0)).await),
        }
        true
    }
}

/// Kills it. The cluster starts it again.
async fn restart_api_server(world: &mut World) {
    kill_process(world.node.api_server(), Signal::KILL).unwrap();
    let kubectl = Kubectl::clone(&world.node);
    let is_back = eventually("the API server to be back", async || {
        sleep(Duration::from_millis(500)).await;
        let asked = kubectl.attempt(&["get", "--raw=/readyz"], "").await;
        ensure(asked.status.success(), asked.stderr)
    });
    world.under_load(is_back).await;
}
