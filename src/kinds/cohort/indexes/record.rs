//! A cohort's record: who owns it, what was last published, and what is still to be put right.

use std::collections::HashMap;

use super::{Indexes, disturbed, history};
use crate::{
    api::{Problem, Reason},
    kinds::cohort::{
        config::Config,
        keys::CohortKeys,
        list::{Digest, Members},
    },
    store::{
        lease::FencedScript,
        redis::{Redis, Script, WhenFull},
    },
};

static READ: Script = Script::new(WhenFull::Run, "", include_str!("read.lua"));
static CONFIRM: Script = Script::new(WhenFull::Run, "", include_str!("confirm.lua"));
static AMEND: FencedScript = with_history!(Run, "amend.lua");
static ERASE: FencedScript = FencedScript::new(WhenFull::Run, include_str!("erase.lua"));

pub(super) const FORMAT: &str = "1";
const FIELDS: [&str; 14] = [
    "format",
    "owner",
    "memberships",
    "lineage",
    "size",
    "digest",
    "validator",
    "syncedAt",
    "closedSize",
    "closedId",
    "repair",
    "sweep",
    "undone",
    "partsRead",
];

/// Why the reverse index cannot be trusted to agree with the live set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    /// The set was there before Weir, or had another reverse index.
    SetAdopted,
    /// Something else changed or deleted the set.
    SetAltered,
    /// A master restarted or failed over, and may have lost writes.
    RedisRestarted,
    /// Somebody asked for a repair.
    RepairRequested,
}

impl Damage {
    const ALL: [Self; 4] =
        [Self::SetAdopted, Self::SetAltered, Self::RedisRestarted, Self::RepairRequested];

    /// The name that the record and Events give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::SetAdopted => "SetAdopted",
            Self::SetAltered => "SetAltered",
            Self::RedisRestarted => "RedisRestarted",
            Self::RepairRequested => "RepairRequested",
        }
    }

    /// What was found, to follow a cohort's name.
    pub fn describe(self) -> &'static str {
        match self {
            Self::SetAdopted => "the existing set was adopted, and its reverse index completed",
            Self::SetAltered => {
                "the set was deleted or altered by something else, and both indexes were rebuilt"
            }
            Self::RedisRestarted => "Redis restarted or failed over, so both indexes were rebuilt",
            Self::RepairRequested => "both indexes were rebuilt on request",
        }
    }
}

/// The record and the size of the live set, as of one instant.
#[derive(Clone, Debug)]
pub struct Record {
    /// How many members the live set has.
    pub live_size: u64,
    fields: HashMap<String, String>,
}

impl Record {
    /// Reads the record of the cohort with these keys.
    pub async fn read(redis: &Redis, keys: &CohortKeys) -> Result<Self, Problem> {
        let (live_size, fields) =
            READ.run(redis, &[keys.record.as_bytes(), keys.set.as_bytes()], None::<u8>).await?;
        let record = Self { live_size, fields };
        if let Some(format) = record.get("format").filter(|format| *format != FORMAT) {
            let message = format!(
                "Key {:?} has format {format}, from a later Weir. Upgrade Weir.",
                keys.record
            );
            return Err(Problem::new(Reason::FormatTooNew, message));
        }
        Ok(record)
    }

    /// The size and the digest of the live set, if it is the version with `validator` and nothing is
    /// due. That is then noted. It takes one command and no lease.
    pub async fn confirm(
        redis: &Redis,
        config: &Config,
        keys: &CohortKeys,
        validator: &str,
        lineage: &str,
    ) -> Result<Option<(u64, Digest)>, Problem> {
        let now = jiff::Timestamp::now();
        let oldest_kept = match config.history {
            Some(history) => {
                now.as_millisecond().saturating_sub_unsigned(history.retention.0.as_millis() as u64)
            }
            None => i64::MAX,
        };
        let args =
            (FORMAT, config.id.to_string(), validator, lineage, now.as_second(), oldest_kept);
        let found: Option<(u64, String)> =
            CONFIRM.run(redis, &[keys.record.as_bytes(), keys.set.as_bytes()], args).await?;
        Ok(found.map(|(size, digest)| (size, Digest(digest))))
    }

    /// The resource that the cohort belongs to.
    pub fn owner(&self) -> Option<&str> {
        self.get("owner")
    }

    /// The digest of the live set. None until a refresh has finished, and while one is open.
    pub fn digest(&self) -> Option<Digest> {
        self.digest_in("digest")
    }

    /// The version that was rolled back, until another is published.
    pub fn undone(&self) -> Option<Digest> {
        self.digest_in("undone")
    }

    /// Whether a rollback has begun to write, and has not finished.
    pub fn is_restoring(&self) -> bool {
        self.get("restoring").is_some()
    }

    /// The version that a rollback undoes and the one that it restores, if a history is kept of them.
    pub fn rollback(&self) -> Option<(Digest, Digest)> {
        let (undone, restored) = match self.digest() {
            _ if self.is_restoring() => ("undone", "toDigest"),
            Some(_) => ("digest", "previousDigest"),
            None => ("toDigest", "fromDigest"),
        };
        self.digest_in(undone).zip(self.digest_in(restored)).filter(|(one, other)| one != other)
    }

    fn digest_in(&self, field: &str) -> Option<Digest> {
        self.get(field).map(|digest| Digest(digest.into()))
    }

    /// What the source said of the version that the digest names.
    pub fn validator(&self) -> Option<&str> {
        self.get("validator")
    }

    /// The validator of the last export in parts that was read, whether or not it was published.
    pub fn parts_read(&self) -> Option<&str> {
        self.get("partsRead")
    }

    /// The size of the last version that was published whole, whatever has become of the set since.
    pub fn closed_size(&self) -> Option<u64> {
        self.get("closedSize")?.parse().ok()
    }

    /// Differs for each time that a version was published whole.
    pub fn closed_id(&self) -> &str {
        self.get("closedId").unwrap_or_default()
    }

    /// Names the sweep that is due, if one is.
    pub fn sweep(&self) -> Option<&str> {
        self.get("sweep")
    }

    /// Whether no refresh has ever begun to write.
    pub fn is_new(&self) -> bool {
        self.get("size").is_none()
    }

    /// Why every reverse entry must be written again, given the masters' present `lineage`.
    pub fn damage(&self, lineage: &str) -> Option<Damage> {
        if let Some(name) = self.get("repair") {
            return Damage::ALL
                .into_iter()
                .find(|damage| damage.name() == name)
                .or(Some(Damage::SetAltered));
        }
        match self.get("size") {
            None => (self.live_size > 0).then_some(Damage::SetAdopted),
            Some(_) if self.get("lineage") != Some(lineage) => Some(Damage::RedisRestarted),
            Some(size) => (size != self.live_size.to_string()).then_some(Damage::SetAltered),
        }
    }

    pub(super) fn get(&self, field: &str) -> Option<&str> {
        self.fields.get(field).map(String::as_str)
    }
}

/// What a refresh is about to write.
pub struct Opening<'a> {
    /// The digest of the live set.
    pub from: &'a Digest,
    /// The digest of the version to write.
    pub to: &'a Digest,
    /// The version that it undoes, if it is a rollback.
    pub undoes: Option<&'a Digest>,
    /// Why it also writes every reverse entry again.
    pub damage: Option<Damage>,
    /// That of the masters.
    pub lineage: &'a str,
}

impl Indexes<'_> {
    /// Reads the record.
    pub async fn record(&self) -> Result<Record, Problem> {
        Record::read(self.redis(), self.keys).await
    }

    /// Opens a refresh. Until it is closed, no snapshot and no validator is trusted. Returns the name
    /// of the sweep that this makes due, if it does.
    pub async fn open(
        &self,
        record: &Record,
        opening: Opening<'_>,
    ) -> Result<Option<String>, Problem> {
        let Opening { from, to, undoes, damage, lineage } = opening;
        let size = record.live_size.to_string();
        let mut fields =
            vec![("digest", ""), ("validator", ""), ("size", &size), ("lineage", lineage)];
        let repair = damage.map(Damage::name);
        fields.extend(repair.map(|name| ("repair", name)));
        // On a Cluster, a shard that lost a whole cohort looks just like one that never had it, while
        // the other shards keep its reverse entries.
        let needs_sweep = damage.is_some() || (record.is_new() && self.redis().is_cluster());
        let sweep = needs_sweep.then(|| uuid::Uuid::new_v4().simple().to_string());
        fields.extend(sweep.as_deref().map(|name| ("sweep", name)));
        if self.history.is_some() {
            let last_whole = record.get("digest").or(record.get("fromDigest")).unwrap_or(&from.0);
            let restoring = if undoes.is_some() { "1" } else { "" };
            fields.extend([
                ("fromDigest", last_whole),
                ("toDigest", &to.0),
                ("restoring", restoring),
            ]);
            fields.extend(undoes.map(|digest| ("undone", digest.0.as_str())));
        }
        self.amend(&fields).await?;
        Ok(sweep)
    }

    /// Records that both indexes hold `version`, and ends its publication in the history.
    pub async fn close(&self, version: &Members, validator: Option<&str>) -> Result<(), Problem> {
        let record = self.record().await?;
        if record.live_size != version.count() {
            return Err(disturbed("The set changed size during the refresh"));
        }
        let (now, size, digest) = (now(), version.count().to_string(), version.digest.0.as_str());
        let id = uuid::Uuid::new_v4().simple().to_string();
        let mut fields = vec![
            ("digest", digest),
            ("validator", validator.unwrap_or_default()),
            ("repair", ""),
            ("closedSize", &size),
            ("closedId", &id),
        ];
        // A version that is restored is not the source's.
        if !record.is_restoring() {
            fields.extend([("syncedAt", now.as_str()), ("undone", "")]);
        }
        let mut entry = Vec::new();
        if let Some(previous) = record.get("fromDigest").filter(|_| self.history.is_some()) {
            entry.extend([
                ("change", "published"),
                ("previous", previous),
                ("digest", digest),
                ("size", &size),
            ]);
            entry.extend(record.get("repair").map(|damage| ("repair", damage)));
            entry.extend(record.is_restoring().then_some(("rollback", "1")));
            fields.extend([
                ("fromDigest", ""),
                ("toDigest", ""),
                ("restoring", ""),
                ("unannounced", "1"),
            ]);
            // Undoing a rollback would publish the bad version again.
            let undoable = if record.is_restoring() { "" } else { previous };
            fields.extend((previous != digest).then_some(("previousDigest", undoable)));
        }
        self.write_logged(&AMEND, &[], (2 * entry.len(), fields, entry)).await
    }

    /// Records that the source was found unchanged just now.
    pub async fn mark_synced(&self) -> Result<(), Problem> {
        self.amend(&[("syncedAt", &now())]).await
    }

    /// Records the validator of an export in parts that has been read whole.
    pub async fn mark_parts_read(&self, validator: &str) -> Result<(), Problem> {
        self.amend(&[("partsRead", validator)]).await
    }

    /// Makes the next refresh rebuild both indexes.
    pub async fn mark_damaged(&self, damage: Damage) -> Result<(), Problem> {
        self.amend(&[("repair", damage.name())]).await
    }

    /// Records that the sweep named `sweep` is done, unless a later one has come due.
    pub async fn mark_swept(&self, sweep: &str) -> Result<(), Problem> {
        if self.record().await?.sweep() == Some(sweep) {
            self.amend(&[("sweep", "")]).await?;
        }
        Ok(())
    }

    pub(super) async fn erase_record(&self) -> Result<(), Problem> {
        self.expire_history().await?;
        self.lease.write(&ERASE, &[], (&FIELDS, &history::FIELDS)).await
    }

    pub(super) async fn amend(&self, fields: &[(&str, &str)]) -> Result<(), Problem> {
        self.write_logged(&AMEND, &[], (0, fields)).await
    }
}

fn now() -> String {
    jiff::Timestamp::now().as_second().to_string()
}
