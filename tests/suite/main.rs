//! Weir's behaviour on real servers, one module a behaviour. `dev/test` installs the servers and
//! runs this. It is one binary because each further one would link the whole crate again.

mod support;

mod addresses;
mod budget;
mod chart;
mod cohort;
mod cohort_sources;
mod demo;
mod docs;
mod flush;
mod handoff;
mod harness;
mod layers;
mod manifests;
mod operator;
mod ownership;
mod pods;
mod redis_topologies;
mod rollout;
mod stalls;
mod upgrade;
