//! Commits that Weir can rely on before it lets go of its own copy.

use std::{cell::Cell, sync::LazyLock};

use sqlx::PgConnection;
use tracing::{Dispatch, Event, Level, Subscriber, instrument::WithSubscriber};
use tracing_subscriber::{
    Layer, Registry,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

use super::PostgresError;

/// Makes this transaction's commit wait for the disk and for any synchronous standby, and lets the
/// server say so if it does not. It gives no row.
pub const DURABLE: &str = "set local client_min_messages = warning; \
    do $$ begin perform set_config('synchronous_commit', 'on', true) \
    where current_setting('synchronous_commit') in ('off', 'local'); end $$";

tokio::task_local! {
    static WARNED: Cell<bool>;
}

/// sqlx hands a server's warnings to `tracing` and to nothing else.
static WARNING_LISTENER: LazyLock<Dispatch> = LazyLock::new(|| {
    let warnings = Targets::new().with_target("sqlx::postgres::notice", Level::WARN);
    Registry::default().with(NoteWarning.with_filter(warnings)).into()
});

struct NoteWarning;

impl<S: Subscriber> Layer<S> for NoteWarning {
    fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
        WARNED.with(|warned| warned.set(true));
    }
}

/// Commits. When the wait for a standby is cancelled, Postgres reports success and adds a warning.
/// So any warning here leaves the commit unconfirmed.
pub async fn commit(connection: &mut PgConnection) -> Result<(), PostgresError> {
    let commit = async {
        let sent = sqlx::raw_sql("commit").execute(connection);
        sent.with_subscriber(WARNING_LISTENER.clone()).await?;
        if WARNED.with(Cell::get) { Err(PostgresError::Unconfirmed) } else { Ok(()) }
    };
    WARNED.scope(Cell::new(false), commit).await
}
