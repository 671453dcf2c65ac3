//! Every reason that a condition can give, and whether it needs a person.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a reason means for `Reconciling` and `Stalled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Nothing is wrong, and nothing is under way.
    Settled,
    /// Work is under way, for as long as it takes: `Reconciling`.
    Progressing,
    /// It may pass by itself: `Reconciling`, and `Stalled` if it lasts.
    Retrying,
    /// A person must act: `Stalled` at once.
    Blocked,
}

macro_rules! reasons {
    ($($severity:ident { $($(#[$doc:meta])+ $name:ident,)+ })+) => {
        /// Why a condition has its value. The names are stable.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Reason { $($($(#[$doc])+ $name,)+)+ }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Reason] = &[$($(Self::$name,)+)+];

            /// Whether this reason needs a person.
            pub fn severity(self) -> Severity {
                match self { $($(Self::$name)|+ => Severity::$severity,)+ }
            }
        }
    };
}

reasons! {
    Settled {
        /// Every worker runs this generation and is doing its job.
        Working,
        /// The stores' settings support the promise.
        StoresChecked,
        /// No worker has been able to check the stores.
        NotChecked,
        /// A store does not show something that the promise rests on. Work goes on.
        StoreUnverified,
        /// `spec.suspend` is true.
        Suspended,
        /// The worker Deployment has no replicas.
        ScaledToZero,
        /// Every flag is as the spec says, or is yours to set.
        FlagsSettled,
        /// No pod or template has a flag or a version out of order.
        InOrder,
        /// The API server refuses changes that are out of order.
        AdmissionActive,
        /// A flag comes from a file, a ConfigMap or a script, where admission cannot see it.
        FlagInvisible,
    }
    Progressing {
        /// A cohort has not finished its first refresh under this spec.
        Loading,
        /// Stale reverse entries are being swept.
        Repairing,
        /// A flag waits for pods, for another flag, or for its soak.
        RollingOut,
    }
    Retrying {
        /// A worker has not yet reported on this generation.
        WorkerStarting,
        /// No node takes the worker pod.
        WorkerUnschedulable,
        /// No worker of this resource holds its lease.
        WaitingForLease,
        /// The lease ran out or was taken while work was under way.
        LeaseLost,
        /// Redis no longer holds what a step was based on, as after a failover. The step is tried again.
        StoreChanged,
        /// The work was stopped before it was done.
        Stopped,
        /// Work is due, and none has been done for a minute.
        NoProgress,
        /// A request to the Kubernetes API failed.
        ApiRequestFailed,
        /// Redis cannot be reached, or cannot serve for now.
        RedisUnreachable,
        /// Redis gave an error that has no reason of its own.
        RedisFailed,
        /// Redis restarted, failed over or was written to during a refresh.
        RefreshDisturbed,
        /// The source cannot be reached, or answered with a server error.
        SourceUnreachable,
        /// The source stayed silent for longer than its timeout.
        SourceTimedOut,
        /// The source ended early.
        SourceCutShort,
        /// The parts of an export are still being written.
        SourceUnfinished,
        /// The sink cannot be reached, or cannot serve for now.
        SinkUnreachable,
        /// The sink gave an error that has no reason of its own.
        SinkFailed,
        /// A replica of Redis has not confirmed a write that must outlive a failover.
        ReplicasBehind,
        /// The flusher being replaced holds `legacyLockKey`.
        WaitingForLegacyLock,
        /// The queue's database cannot be reached, or cannot serve for now.
        PostgresUnreachable,
        /// The queue's database gave an error that has no reason of its own.
        PostgresFailed,
        /// The queue's database crashed or failed over, and leases that it lost may still be in use.
        PostgresRecovering,
        /// `budget.query` failed, so the last limits that it gave still hold.
        BudgetQueryFailed,
        /// The chart's admission policies are not in force.
        AdmissionMissing,
    }
    Blocked {
        /// The spec cannot be decoded or carried out.
        InvalidSpec,
        /// An object that Weir needs to create exists and is not Weir's.
        NameTaken,
        /// The API server refuses to create the workers or their pods.
        WorkerRefused,
        /// The worker image cannot be pulled.
        ImageUnavailable,
        /// The worker container cannot start, or keeps exiting.
        WorkerCrashing,
        /// A Secret or one of its keys does not exist.
        SecretMissing,
        /// A Secret's value is not what its field needs.
        SecretInvalid,
        /// A TLS handshake failed.
        TlsFailed,
        /// A consumer has sent the gateway a command that was refused.
        ConsumerRefused,
        /// The stored data belongs to another resource.
        OwnedElsewhere,
        /// The stored data was written by a later release.
        FormatTooNew,
        /// The scratch folder is full.
        ScratchFull,
        /// The scratch folder cannot be read or written.
        ScratchFailed,
        /// Redis refused the user or the password.
        RedisAuthFailed,
        /// The Redis user may not run a command or touch a key.
        RedisForbidden,
        /// Redis is too old, is Dragonfly or a sharding proxy, or is not what `redis.mode` says.
        RedisUnsupported,
        /// Redis is at `maxmemory`.
        RedisOutOfMemory,
        /// Redis has an `allkeys-*` eviction policy.
        RedisMayEvict,
        /// A key that Weir needs holds another type, or serves another purpose.
        KeyConflict,
        /// The source refused the credentials.
        SourceAuthFailed,
        /// The source does not exist.
        SourceNotFound,
        /// The source refused the request or the query.
        SourceRefused,
        /// The source's content is not a list of members.
        SourceInvalid,
        /// A version removes more members than the limit allows, or a list drops more cohorts.
        RemovalHeld,
        /// A version is larger than `growthLimit` allows.
        GrowthHeld,
        /// A version was rolled back, and the source has given no other.
        RollbackHeld,
        /// `weir verify` found that an index is not as it was published.
        IndexesDiffer,
        /// The sink refused the credentials, or the user lacks a privilege.
        SinkAuthFailed,
        /// The sink's table or database does not exist.
        SinkNotFound,
        /// The sink could store a batch twice if it were sent twice.
        SinkCannotDeduplicate,
        /// The sink takes none of the waiting rows.
        SinkRejectsRows,
        /// The next row is bad, and the dead letters are at their bound.
        DeadLettersFull,
        /// A materialized view failed after its table had taken the rows.
        SinkViewFailed,
        /// A batch may or may not be in the sink, which can no longer tell.
        OutcomeUnknown,
        /// A command cannot be carried out as things stand.
        CommandRefused,
        /// The queue's database refused the login, or the user lacks a privilege.
        PostgresAuthFailed,
        /// The queue's database does not exist, is a standby, or is older than version 15.
        PostgresUnsupported,
        /// A job has used up its attempts, and holds up its group.
        GroupBlocked,
        /// A consumer of the feed is further behind than `feed.maxLag`.
        FeedLagging,
        /// A flag is on without its prerequisite or its version.
        OrderViolated,
        /// A rollout has made no progress for `progressDeadline`.
        RolloutStuck,
        /// Something keeps undoing a flag that Weir has set.
        FlagConflict,
        /// The gateway cannot listen on its port.
        ListenFailed,
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
