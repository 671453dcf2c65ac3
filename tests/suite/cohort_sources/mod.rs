//! Each cohort source through `weir run`, judged by what Redis holds afterwards.

mod amplitude;
mod clickhouse;
mod conditional;
mod failures;
mod object_store;
mod parquet;
mod parts;
mod postgres;
mod rig;
mod saved_forms;
mod stopping;
mod tls;
