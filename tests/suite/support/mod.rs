//! Real servers, the `weir` process, and ways to judge what they hold.

// This is a toolbox: an operation keeps its counterpart even while no test calls it.
#![allow(dead_code, unused_imports)]

mod audit;
mod control_plane;
mod eventually;
mod exports;
mod indexes;
mod kubectl;
mod launcher;
mod node;
mod port;
mod postgres;
mod process;
mod redis;
mod redis_proxy;
mod tools;
mod weir;

pub use self::{
    audit::{ApiWrite, AuditLog},
    control_plane::ControlPlane,
    eventually::{PATIENCE, consistently, ensure, eventually, eventually_within},
    exports::{Export, Exports, Request},
    indexes::{Indexes, lines, members},
    kubectl::{Kubectl, condition},
    node::Node,
    port::Port,
    postgres::Postgres,
    process::{Finished, Process, Signal, tethered},
    redis::{Redis, RedisOptions},
    redis_proxy::{Caught, RedisCommand, RedisProxy, Trap, nth},
    tools::{repository, tool},
    weir::Weir,
};
