//! BufferFlush, judged by the rows in the sink.

mod bad_rows;
mod exactly_once;
mod inserts;
mod legacy;
mod postgres;
mod redis;
mod rig;
mod status;
mod unsafe_sinks;
