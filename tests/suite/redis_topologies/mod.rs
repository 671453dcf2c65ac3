//! Weir on each way to deploy Redis: Cluster and Sentinel, over TLS, and as an ACL user.

mod acl;
mod audience;
mod cluster;
mod cluster_failover;
mod cluster_fence;
mod cluster_migration;
mod connecting;
mod look_alikes;
mod sentinel;
mod tls;
