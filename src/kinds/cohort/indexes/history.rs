//! A cohort's history: a stream of who entered and who left. Each entry is written in the same step as
//! the change that it tells of, or under `publish: Atomic` from intents that the swap sets aside.

use std::collections::HashMap;

use redis::{FromRedisValue, ToRedisArgs, cmd};

use super::{Direction, Indexes, Record};
use crate::{
    api::Problem,
    kinds::cohort::list::Digest,
    store::{lease::FencedScript, redis::WhenFull},
};

static TRIM: FencedScript = with_history!(Run, "trim.lua");
static LOG_SWAPPED: FencedScript = with_history!(Run, "log_swapped.lua");
static ANNOUNCE: FencedScript = FencedScript::new(WhenFull::Run, include_str!("announce.lua"));
static EXPIRE: FencedScript = FencedScript::new(WhenFull::Run, include_str!("expire.lua"));

/// The fields of the record that exist only with a history.
pub(super) const FIELDS: [&str; 8] = [
    "historyEntries",
    "historyBytes",
    "historySince",
    "unannounced",
    "fromDigest",
    "toDigest",
    "previousDigest",
    "restoring",
];
/// An entry has 64 KiB at most.
const PAGE: usize = 16;

/// One entry of the history.
pub enum Logged {
    /// These members entered or left.
    Members(Direction, Vec<Vec<u8>>),
    /// The entries since the last one of this kind turned one version into another.
    Published {
        /// The version before.
        previous: Digest,
        /// The version after.
        digest: Digest,
    },
}

type Entry = (String, HashMap<String, Vec<u8>>);

impl Logged {
    fn parse(fields: &HashMap<String, Vec<u8>>) -> Option<Self> {
        let text = |name: &str| str::from_utf8(fields.get(name)?).ok();
        let direction = match text("change")? {
            "entered" => Direction::In,
            "left" => Direction::Out,
            _ => {
                let digest = |name| text(name).map(|it| Digest(it.into()));
                return Some(Self::Published {
                    previous: digest("previous")?,
                    digest: digest("digest")?,
                });
            }
        };
        let members =
            fields.get("members")?.splitn(text("count")?.parse().ok()?, |byte| *byte == b'\n');
        Some(Self::Members(direction, members.map(Vec::from).collect()))
    }
}

impl Indexes<'_> {
    /// Runs a script that starts with `history.lua`.
    pub(super) async fn write_logged<T: FromRedisValue>(
        &self,
        script: &FencedScript,
        keys: &[&[u8]],
        args: impl ToRedisArgs,
    ) -> Result<T, Problem> {
        let keys = [&[self.keys.set.as_bytes(), self.keys.history.as_bytes()], keys].concat();
        let limits =
            self.history.map_or((0, 0), |it| (it.max_bytes.0, it.retention.0.as_millis() as u64));
        self.lease.write(script, &keys, (limits, args)).await
    }

    /// Logs what is left of a change that was swapped in.
    pub(super) async fn log_swapped(&self) -> Result<(), Problem> {
        let unlogged = [self.keys.unlogged.as_bytes()];
        while self.history.is_some()
            && self.write_logged(&LOG_SWAPPED, &unlogged, None::<u8>).await?
        {}
        Ok(())
    }

    /// Announces a publication, and drops the entries that are due to go. If no history is kept any
    /// more, that is all of them: later changes would be missing from it. Returns whether there was one.
    pub async fn tidy_history(&self, record: &Record) -> Result<bool, Problem> {
        if FIELDS.iter().all(|field| record.get(field).is_none()) {
            return Ok(false);
        } else if self.history.is_none() {
            self.discard(&[&self.keys.history, &self.keys.unlogged]).await?;
            return self.amend(&FIELDS.map(|field| (field, ""))).await.map(|()| true);
        }
        if record.get("unannounced").is_some() {
            let publications = [self.shared.publications.as_bytes()];
            self.lease.write::<()>(&ANNOUNCE, &publications, (self.id, &self.keys.history)).await?;
            self.amend(&[("unannounced", "")]).await?;
        }
        while self.write_logged(&TRIM, &[], None::<u8>).await? {}
        Ok(true)
    }

    /// Leaves the history of a pruned cohort to those who have yet to read its end.
    pub(super) async fn expire_history(&self) -> Result<(), Problem> {
        let Some(history) = self.history else { return Ok(()) };
        self.lease
            .write(&EXPIRE, &[self.keys.history.as_bytes()], history.retention.0.as_secs())
            .await
    }

    /// The next few entries, the newest first, from before the one with the id in `before`. That is
    /// moved on. There are none at the start of the history.
    pub async fn read_history_back(
        &self,
        before: &mut Option<String>,
    ) -> Result<Vec<Logged>, Problem> {
        let (key, end) = (
            self.keys.history.as_bytes(),
            before.as_ref().map_or("+".into(), |id| format!("({id}")),
        );
        let page: Vec<redis::Value> = self
            .redis()
            .query(key, cmd("XREVRANGE").arg(key).arg(end).arg("-").arg("COUNT").arg(PAGE))
            .await?;
        let page: Vec<Entry> =
            page.into_iter().filter_map(|entry| Entry::from_redis_value(entry).ok()).collect();
        *before = page.last().map(|(id, _)| id.clone()).or(before.take());
        // What is made from these is checked by its digest, so an entry of somebody else's can be left out.
        Ok(page.iter().filter_map(|(_, fields)| Logged::parse(fields)).collect())
    }
}
