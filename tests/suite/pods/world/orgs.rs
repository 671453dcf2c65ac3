//! Orgs that come, and limits that change, while the queue `http` is in use.

use serde_json::json;

use super::World;
use crate::support::{PATIENCE, ensure, eventually_within};

/// More than any limit, so that each is reached.
pub const GROUPS: usize = 6;

pub struct Org {
    pub name: String,
    pub limit: usize,
    /// How many jobs each of its groups has been given.
    pub rounds: u64,
}

impl World {
    /// Gives an org a limit and then jobs: the one at `index` if that is idle, or else a new one.
    pub async fn set_limit(&mut self, index: usize, limit: usize) {
        let busy = self
            .queue
            .server
            .column("select org from weir.groups union select org from weir.arrivals")
            .await;
        let is_idle = self.orgs.get(index).is_some_and(|org| !busy.contains(&org.name));
        let index = if is_idle { index } else { self.orgs.len() };
        if is_idle {
            self.overruns.extend(self.overrun(&self.orgs[index].name, self.orgs[index].limit));
            self.handler.seen.lock().peaks.remove(&self.orgs[index].name);
            self.orgs[index].limit = limit;
        } else {
            self.orgs.push(Org { name: format!("org-{index}"), limit, rounds: 0 });
        }
        let listed = self.orgs.iter().map(|org| json!({"name": org.name, "limit": org.limit}));
        let edit = json!({"spec": {"budget": {"orgs": Vec::from_iter(listed)}}});
        self.node.patch("sinkbudget/http", edit).await;

        let Org { name, rounds, .. } = &mut self.orgs[index];
        let in_force =
            format!("select spec -> 'orgs' ->> '{name}' from weir.queues where name = 'http'");
        eventually_within(3 * PATIENCE, "the edit to be in force", async || {
            let stored = self.queue.server.value(&in_force).await;
            ensure(stored == limit.to_string(), stored)
        })
        .await;
        let jobs = format!(
            "select weir.enqueue('http', '{name}', g::text, '{rounds}') from generate_series(1, {GROUPS}) g"
        );
        self.queue.server.execute(&jobs).await;
        *rounds += 1;
    }

    pub(super) fn overrun(&self, org: &str, limit: usize) -> Option<String> {
        let peak = self.handler.seen.lock().peaks.get(org).copied().unwrap_or(0);
        (peak > limit).then(|| format!("{org} ran {peak} at once with a limit of {limit}"))
    }
}
