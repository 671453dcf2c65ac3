//! Each cohort source through `weir run`, judged by what Redis holds afterwards.

mod amplitude;
mod conditional;
mod failures;
mod object_store;
mod postgres;
mod rig;
mod saved_forms;
mod stopping;
mod tls;
