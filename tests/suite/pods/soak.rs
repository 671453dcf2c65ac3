//! All five kinds under a seeded schedule of faults. `dev/soak` runs this with more of them.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};

use super::world::{World, rollout};
use crate::support::{Node, condition, ensure, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWorker,
    FreezeWorker,
    KillOperator,
    FreezeOperator,
    RestartRedis,
    FailRedisOver,
    RestartPostgres,
    CutConnections,
    DelayConnections,
    StopApiServer,
    EditSpec,
    LoseRedis,
    LosePostgres,
    AllowEviction,
}

/// How often each comes. A pod takes seconds to come back, and work must go on in between.
const WEIGHTS: [(Fault, usize); 14] = [
    (Fault::KillWorker, 14),
    (Fault::FreezeWorker, 20),
    (Fault::KillOperator, 2),
    (Fault::FreezeOperator, 2),
    (Fault::RestartRedis, 4),
    (Fault::FailRedisOver, 4),
    (Fault::RestartPostgres, 4),
    (Fault::CutConnections, 44),
    (Fault::DelayConnections, 8),
    (Fault::StopApiServer, 2),
    (Fault::EditSpec, 16),
    (Fault::LoseRedis, 1),
    (Fault::LosePostgres, 1),
    (Fault::AllowEviction, 1),
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root: real pods, through dev/test"]
async fn nothing_is_lost_doubled_or_out_of_order_under_random_faults() {
    let (faults, seed) = (setting("WEIR_SOAK_FAULTS", 40), setting("WEIR_SOAK_SEED", 1));
    let world = World::start(Node::exclusive("soak").await).await;
    let mut soak = Soak {
        client: world.node.client().await,
        world,
        random: fastrand::Rng::with_seed(seed),
        thaws: JoinSet::new(),
        lags: BTreeMap::new(),
    };
    let (mut deck, mut counts) = (
        Vec::from_iter(WEIGHTS.iter().flat_map(|(fault, weight)| vec![*fault; *weight])),
        BTreeMap::new(),
    );
    soak.random.shuffle(&mut deck);
    let mut audits = 0;
    // Even a short run meets every fault.
    for fault in
        WEIGHTS.iter().map(|(fault, _)| fault).chain(deck.iter().cycle()).take(faults as usize)
    {
        soak.world.feed().await;
        sleep(Duration::from_millis(soak.random.u64(..60))).await;
        let struck = soak.strike(*fault).await;
        *counts.entry(*fault).or_insert(0) += u64::from(struck);
        sleep(Duration::from_millis(soak.random.u64(100..600))).await;
        audits += u64::from(soak.world.audit_flags(&soak.client).await);
    }
    std::mem::take(&mut soak.thaws).join_all().await;

    let world = soak.world;
    world.node.apply(&rollout(2).to_string()).await;
    world.assert_exact().await;
    for resource in world.node.get("weir").await["items"].as_array().unwrap() {
        assert_eq!(condition(resource, "Safe")["status"], "True", "{resource}");
    }
    println!("seed {seed}: {} faults {counts:?}; {}", counts.values().sum::<u64>(), world.totals());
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
        let (world, a_while) = (&mut self.world, Duration::from_millis(self.random.u64(500..5000)));
        let relay = if self.random.bool() { &world.to_redis } else { &world.to_postgres };
        match fault {
            Fault::KillWorker => return self.signal_pod("soak", None).await,
            Fault::FreezeWorker => return self.signal_pod("soak", Some(a_while)).await,
            Fault::KillOperator => return self.signal_pod("weir-system", None).await,
            Fault::FreezeOperator => {
                return self.signal_pod("weir-system", Some(a_while * 4)).await;
            }
            Fault::RestartRedis => world.redis[0].restart().await,
            Fault::FailRedisOver => fail_over(world).await,
            Fault::RestartPostgres => crash_postgres(world).await,
            Fault::CutConnections => relay.cut(),
            Fault::DelayConnections => relay.delay(a_while),
            Fault::StopApiServer => {
                let server = world.node.api_server();
                kill_process(server, Signal::STOP).unwrap();
                world.under_load(sleep(a_while)).await;
                kill_process(server, Signal::CONT).unwrap();
            }
            Fault::EditSpec => self.edit_spec().await,
            Fault::LoseRedis | Fault::LosePostgres | Fault::AllowEviction => {
                // A frozen operator leaves status as it was.
                std::mem::take(&mut self.thaws).join_all().await;
                let lag = match fault {
                    Fault::AllowEviction => world.allow_eviction().await,
                    _ => world.lose_store(fault == Fault::LoseRedis).await,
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

/// Redis's own `FAILOVER`, which loses no acknowledged write.
async fn fail_over(world: &mut World) {
    world.redis[1].catch_up_with(&world.redis[0]).await;
    eventually("the failover to be accepted", async || {
        redis::cmd("FAILOVER")
            .exec_async(&mut world.redis[0].connect().await)
            .await
            .map_err(|error| error.to_string())
    })
    .await;
    eventually("the replica to be master", async || {
        ensure(world.redis[1].info("role").await == "master", "it is not")
    })
    .await;
    world.redis.swap(0, 1);
    world.to_redis.point_at(world.redis[0].port());
    eventually("the failover to end", async || {
        ensure(world.redis[1].info("master_failover_state").await == "no-failover", "it goes on")
    })
    .await;
}

/// When one backend is killed, Postgres ends all others and recovers from its log.
async fn crash_postgres(world: &World) {
    let mut connection = world.postgres.connect().await;
    let backend =
        sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut connection).await.unwrap();
    let mut bystander = world.postgres.connect().await;
    kill_process(Pid::from_raw(backend).unwrap(), Signal::KILL).unwrap();
    sqlx::raw_sql("select pg_sleep(60)").execute(&mut bystander).await.unwrap_err();
    eventually("Postgres to recover", async || {
        <sqlx::PgConnection as sqlx::Connection>::connect(&world.postgres.url())
            .await
            .map_err(|error| error.to_string())
    })
    .await;
}
