//! Hearing of new jobs. It only shortens the wait: claimers poll too, and behind a pooler only poll.

use std::time::Duration;

use sqlx::{
    Connection,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::sync::Notify;

use crate::store::postgres::Server;

const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Passes each notification on to `new_jobs`. It never returns.
pub async fn listen(server: &Server, new_jobs: &Notify) {
    loop {
        if let Ok((probe, options)) = server.find().await {
            let _ = probe.close().await;
            let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
            if let Ok(mut listener) = PgListener::connect_with(&pool).await
                && listener.listen("weir").await.is_ok()
            {
                while let Ok(Some(_)) = listener.try_recv().await {
                    new_jobs.notify_one();
                }
            }
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
