//! BufferFlush, judged by the rows in the sink.

mod bad_rows;
mod clickhouse_proxies;
mod clickhouse_users;
mod exactly_once;
mod failover;
mod inserts;
mod legacy;
mod postgres;
mod redis;
mod rig;
mod silence;
mod status;
mod unsafe_sinks;
