//! Real servers, the `weir` process, and ways to judge what they hold.

// The tests and the benchmarks each use a part of it.
#![allow(dead_code, unused_imports)]

mod audit;
mod certificates;
mod clickhouse;
mod cohort_sync;
mod control_plane;
mod eventually;
mod exports;
mod fleet;
pub mod frameworks;
mod gateway;
mod handler;
mod http;
mod indexes;
mod kubectl;
mod launcher;
mod manifest;
mod node;
mod pgbouncer;
mod port;
mod postgres;
mod process;
mod redis;
mod redis_cluster;
mod redis_failover;
mod redis_proxy;
mod redis_sentinel;
mod relay;
mod s3;
mod tools;
mod weir;

pub use self::{
    audit::{ApiWrite, AuditLog},
    certificates::Certificates,
    clickhouse::ClickHouse,
    cohort_sync::CohortSync,
    control_plane::ControlPlane,
    eventually::{PATIENCE, consistently, ensure, eventually, eventually_within},
    exports::{Export, Exports, Request},
    fleet::{Fleet, two_flags, workload},
    gateway::{Consumer, Gateway},
    handler::{Handler, Posted, Reply},
    http::{HttpServer, http_client},
    indexes::{Indexes, lines, members},
    kubectl::{Kubectl, condition},
    manifest::{Manifest, Metrics},
    node::Node,
    pgbouncer::PgBouncer,
    port::Port,
    postgres::Postgres,
    process::{Finished, Process, Signal, tethered},
    redis::{Keyspace, Redis, RedisOptions},
    redis_cluster::RedisCluster,
    redis_failover::ReplicatedRedis,
    redis_proxy::{Caught, RedisCommand, RedisProxy, Trap, nth},
    redis_sentinel::RedisSentinel,
    relay::{Relay, Silence},
    s3::S3,
    tools::{repository, tool},
    weir::Weir,
};

/// The line of a `page` of the manual that has this `start`.
pub fn manual_line(page: &str, start: &str) -> String {
    let manual = std::fs::read_to_string(repository(page)).unwrap();
    manual.lines().find(|line| line.starts_with(start)).expect(start).into()
}
