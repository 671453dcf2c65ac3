//! BufferFlush, judged by the rows in the sink.

mod bad_rows;
mod clickhouse_proxies;
mod clickhouse_users;
mod dead_letters;
mod exactly_once;
mod failover;
mod generated;
mod inserts;
mod legacy;
mod postgres;
mod postgres_rows;
mod redis;
mod rig;
mod silence;
mod status;
mod unsafe_sinks;
mod values;
