//! Reading the live set in one pass.

use futures::future::try_join_all;
use redis::cmd;
use tokio::sync::mpsc;

use super::disturbed;
use crate::{
    api::{Problem, Reason},
    kinds::cohort::{
        list::{Members, Sorter, Workspace},
        source::{MEMBER_LIMIT, MemberSink},
    },
    store::redis::{Node, Redis},
};

/// From this size on, four parts are read at once over two connections, so that Redis never waits for
/// the worker.
const SPLIT_FROM: u64 = 50_000;

type Page = Vec<Vec<u8>>;

/// What a pass over a set has found, not yet sorted.
pub struct Scan {
    sorter: Sorter,
    size: u64,
}

impl Scan {
    /// The set's members, on the base of a `similar` version. It fails if it may have skipped any.
    pub async fn finish(
        self,
        workspace: &Workspace,
        similar: Option<Members>,
    ) -> Result<Members, Problem> {
        let members =
            workspace.run(move |it| self.sorter.finish_like(it, similar.as_ref())).await?;
        if members.count() == self.size { Ok(members) } else { Err(miscounted()) }
    }
}

fn miscounted() -> Problem {
    disturbed("The scan of the set found another number of members than Redis counts")
}

/// Reads `set`, which has `size` members.
///
/// Each part keeps to one connection, since a cursor means nothing to another process. Weir's own
/// writes are kept out by the lease, and others' show as a count that differs.
pub async fn scan_set(
    redis: &Redis,
    set: &str,
    size: u64,
    page_size: i32,
    workspace: &Workspace,
) -> Result<Scan, Problem> {
    let node = redis.master_of(set.as_bytes()).await?;
    let (pages, mut to_sort) = mpsc::channel::<Page>(8);
    let read = async move {
        let second =
            if size < SPLIT_FROM { None } else { Some(redis.dedicated(set.as_bytes()).await?) };
        let nodes =
            second.as_ref().map_or(vec![&*node], |second| vec![&node, second, &node, second]);
        let parts = nodes.len() as u64;
        let scans = Vec::from_iter(
            nodes
                .into_iter()
                .zip(0..)
                .map(|(node, part)| scan_part(node, set, page_size, part, parts, &pages)),
        );
        try_join_all(scans).await.map(drop)
    };
    let sort = workspace.run(move |workspace| {
        let mut sorter = Sorter::new(workspace);
        while let Some(page) = to_sort.blocking_recv() {
            page.iter().try_for_each(|member| sorter.push(member))?;
        }
        Ok(sorter)
    });
    let ((), sorter) = tokio::try_join!(read, sort)?;
    let size_after: u64 = redis.query(set.as_bytes(), cmd("SCARD").arg(set)).await?;
    if size_after == size { Ok(Scan { sorter, size }) } else { Err(miscounted()) }
}

/// Redis counts a cursor up from its highest bit, so cursors with the same lowest bits follow one
/// another, and each such part can be read by itself. Were that to change, the count would show it.
async fn scan_part(
    node: &Node,
    set: &str,
    page_size: i32,
    part: u64,
    parts: u64,
    pages: &mpsc::Sender<Page>,
) -> Result<(), Problem> {
    let mut cursor = part;
    loop {
        let (next, page): (u64, Page) =
            node.query(cmd("SSCAN").arg(set).arg(cursor).arg("COUNT").arg(page_size)).await?;
        if page.iter().any(|member| member.len() > MEMBER_LIMIT) {
            let message =
                format!("Set {set:?} has a member of more than {MEMBER_LIMIT} bytes. Remove it.");
            return Err(Problem::new(Reason::KeyConflict, message));
        }
        if pages.send(page).await.is_err() || next == 0 || next % parts != part {
            return Ok(());
        }
        cursor = next;
    }
}
