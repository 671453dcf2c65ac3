//! Reading the live set in one pass.

use redis::cmd;
use tokio::sync::mpsc;

use super::disturbed;
use crate::{
    api::{Problem, Reason},
    cohort::{
        list::{List, Sorter, Workspace},
        source::{MEMBER_LIMIT, Sink},
    },
    store::redis::Redis,
};

type Page = Vec<Vec<u8>>;

/// Reads `set`, which has `size` members. It fails if it may have skipped any.
///
/// The whole pass uses one connection, since a cursor means nothing to another process. Weir's own
/// writes are kept out by the lease, and others' show as a count that differs.
pub async fn scan_set(
    redis: &Redis,
    set: &str,
    size: u64,
    page_size: i32,
    workspace: &Workspace,
) -> Result<List, Problem> {
    if size == 0 {
        return Ok(List::empty(workspace));
    }
    let node = redis.master_of(set.as_bytes()).await?;
    let (pages, mut to_sort) = mpsc::channel::<Page>(2);
    let read = async move {
        let mut cursor = 0;
        loop {
            let (next, page): (u64, Page) =
                node.query(cmd("SSCAN").arg(set).arg(cursor).arg("COUNT").arg(page_size)).await?;
            if page.iter().any(|member| member.len() > MEMBER_LIMIT) {
                let message = format!(
                    "Set {set:?} has a member of more than {MEMBER_LIMIT} bytes. Remove it."
                );
                return Err(Problem::new(Reason::KeyConflict, message));
            }
            if pages.send(page).await.is_err() || next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    };
    let sort = workspace.run(move |workspace| {
        let mut sorter = Sorter::new(workspace);
        while let Some(page) = to_sort.blocking_recv() {
            page.iter().try_for_each(|member| sorter.push(member))?;
        }
        sorter.finish(workspace)
    });
    let ((), members) = tokio::try_join!(read, sort)?;
    let size_after: u64 = redis.query(set.as_bytes(), cmd("SCARD").arg(set)).await?;
    if members.count != size || size_after != size {
        return Err(disturbed(
            "The scan of the set found another number of members than Redis counts",
        ));
    }
    Ok(members)
}
