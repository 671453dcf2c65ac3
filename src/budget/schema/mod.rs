//! Installing and migrating the schema `weir`.

use super::queue::Queue;
use crate::api::{Problem, Reason};

/// Migration N takes the schema to version N. One that has been released never changes.
const MIGRATIONS: [&str; 1] = [concat!(
    include_str!("v1/tables.sql"),
    include_str!("v1/common.sql"),
    include_str!("v1/enqueue.sql"),
    include_str!("v1/settle.sql"),
    include_str!("v1/admit.sql"),
    include_str!("v1/claim.sql"),
    include_str!("v1/feed.sql"),
    include_str!("v1/configure.sql"),
    include_str!("v1/observe.sql"),
    include_str!("v1/access.sql"),
)];

/// Brings the schema up to date. Any number of workers may do so at once.
pub async fn migrate(queue: &Queue) -> Result<(), Problem> {
    let installed = version(queue).await?;
    for (version, migration) in (1..).zip(MIGRATIONS).skip(installed) {
        // One message is one transaction, which also suits a transaction pooler.
        let step = include_str!("migrate.sql").replace("<version>", &format!("{version}"));
        queue.run(step.replace("<migration>", migration)).await?;
    }
    Ok(())
}

/// Checks the server, and returns the schema's version: 0 if there is none. It writes nothing.
pub async fn version(queue: &Queue) -> Result<usize, Problem> {
    let (server, standby, may_create, installed): (i32, bool, bool, bool) =
        queue.one(include_str!("inspect.sql").into()).await?;
    let refuse = |reason, cause: &str| Err(Problem::new(reason, format!("{queue}: {cause}.")));
    if server < 150_000 {
        return refuse(Reason::PostgresUnsupported, "it is older than version 15. Upgrade it");
    } else if standby {
        return refuse(Reason::PostgresUnsupported, "it is a standby. Name the primary");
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
