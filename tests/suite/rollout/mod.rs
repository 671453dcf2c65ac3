//! FlagRollout on an API server with no node, where a test plays the kubelet and the controllers.
//! `pods::flags` has the same on real pods.

mod admission;
mod manage;
mod probes;
mod verdicts;
