//! Installing and upgrading the schema `weir`.
//!
//! Tables change by numbered migrations. Functions hold no data, so they are replaced whole whenever
//! their text has changed, which keeps what users were granted on them.

use std::{sync::LazyLock, time::Duration};

use super::queue::Queue;
use crate::{
    api::{Problem, Reason},
    store::postgres::PostgresError,
};

/// Migration N takes the schema to version N. One that has been released never changes.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// A migration must drop any function whose arguments or result change.
const FUNCTIONS: &str = concat!(
    include_str!("functions/common.sql"),
    include_str!("functions/numbers.sql"),
    include_str!("functions/marks.sql"),
    include_str!("functions/orgs.sql"),
    include_str!("functions/enqueue.sql"),
    include_str!("functions/settle.sql"),
    include_str!("functions/give_back.sql"),
    include_str!("functions/admit.sql"),
    include_str!("functions/lend.sql"),
    include_str!("functions/rate.sql"),
    include_str!("functions/claim.sql"),
    include_str!("functions/hand_over.sql"),
    include_str!("functions/slots.sql"),
    include_str!("functions/remove.sql"),
    include_str!("functions/dead.sql"),
    include_str!("functions/feed.sql"),
    include_str!("functions/configure.sql"),
    include_str!("functions/tidy.sql"),
    include_str!("functions/backlog.sql"),
    include_str!("functions/observe.sql"),
    include_str!("functions/finish.sql"),
);
/// Each release that changes the functions raises this, so that the one before does not put its own back.
const REVISION: i32 = 1;
static DIGEST: LazyLock<String> = LazyLock::new(|| blake3::hash(FUNCTIONS.as_bytes()).to_string());

const UPGRADE_TIMEOUT: Duration = Duration::from_secs(300);
const LOCK_ATTEMPTS: usize = 5;
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Brings the schema up to date. Any number of workers may do so at once.
pub async fn migrate(queue: &Queue) -> Result<(), Problem> {
    if version(queue).await? == MIGRATIONS.len() && has_current_functions(queue).await? {
        return Ok(());
    }
    for _ in 0..LOCK_ATTEMPTS {
        match queue.transact(upgrade(), UPGRADE_TIMEOUT).await {
            Err(PostgresError::Statement { code, .. }) if code == LOCK_NOT_AVAILABLE => {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            outcome => return outcome.map(drop).map_err(|error| queue.explain(&error)),
        }
    }
    let message = format!(
        "{queue}: the upgrade of the schema weir waits for a long transaction, such as a backup, that has used its tables. It is tried again."
    );
    Err(Problem::new(Reason::PostgresFailed, message))
}

async fn has_current_functions(queue: &Queue) -> Result<bool, Problem> {
    let (revision, digest): (i32, String) =
        queue.one("select revision, digest from weir.functions".into()).await?;
    Ok(revision > REVISION || digest == *DIGEST)
}

fn upgrade() -> String {
    let migration = |(version, text)| {
        format!(
            "insert into weir.migrations values ({version}) on conflict do nothing;
            if found then execute $migration${text}$migration$; end if;\n"
        )
    };
    format!(
        include_str!("upgrade.sql"),
        migrations = (1..).zip(MIGRATIONS).map(migration).collect::<String>(),
        revision = REVISION,
        digest = *DIGEST,
        functions = FUNCTIONS,
    )
}

/// Checks the server, and returns the schema's version: 0 if there is none. It writes nothing.
pub async fn version(queue: &Queue) -> Result<usize, Problem> {
    let (server, standby, may_create, installed): (i32, bool, bool, bool) =
        queue.one(include_str!("inspect.sql").into()).await?;
    let refuse = |reason, cause: &str| Err(Problem::new(reason, format!("{queue}: {cause}.")));
    if server < 150_000 {
        return refuse(Reason::PostgresUnsupported, "it is older than version 15. Upgrade it");
    } else if standby {
        return refuse(
            Reason::PostgresUnsupported,
            "it is a standby, or read-only. Name the primary",
        );
    } else if !installed && !may_create {
        let cause =
            "the user may not create the schema. Run: CREATE SCHEMA weir AUTHORIZATION <user>";
        return refuse(Reason::PostgresAuthFailed, cause);
    } else if !installed {
        return Ok(0);
    }
    let (version,): (i32,) = queue.one("select max(version) from weir.migrations".into()).await?;
    match version as usize {
        known if known <= MIGRATIONS.len() => Ok(known),
        _ => refuse(Reason::FormatTooNew, "the schema weir is from a later Weir. Upgrade Weir"),
    }
}
