//! Who owns a cohort. Its record names the owner of the set, and the registry names the owner of its
//! id in the reverse index, which other resources may share.

use redis::cmd;
use serde::{Deserialize, Serialize};

use super::{Damage, Indexes, Record, disturbed, record::FORMAT};
use crate::{
    api::Problem,
    engine::{Claimant, KeyClaim},
    kinds::{
        OWNER_RECORDS,
        cohort::{OWNER_RECORD, keys::CohortKeys},
    },
    store::{
        lease::{FencedScript, Lease},
        redis::{Redis, WhenFull},
    },
};

static REGISTER: FencedScript = FencedScript::new(WhenFull::Run, include_str!("register.lua"));

/// A cohort's entry in the registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    /// The resource, as `NAMESPACE/NAME`.
    pub owner: String,
    /// The key of the cohort's set.
    pub set: String,
    /// Since when the owner's table lists it, in Unix milliseconds, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed_since: Option<i64>,
}

impl Registration {
    fn text(&self) -> String {
        serde_json::to_string(self).expect("it is plain data")
    }
}

/// Notes that the table no longer lists cohort `id`, unless its entry has changed meanwhile.
pub async fn note_dropped(
    lease: &Lease,
    registry: &str,
    id: &str,
    entry: &Registration,
) -> Result<(), Problem> {
    let dropped = Registration { listed_since: None, ..entry.clone() };
    lease
        .write::<bool>(&REGISTER, &[registry.as_bytes()], (id, entry.text(), dropped.text()))
        .await
        .map(drop)
}

/// The cohorts in `registry` that belong to `owner`, by id.
pub async fn registered_to(
    redis: &Redis,
    registry: &str,
    owner: &str,
) -> Result<Vec<(String, Registration)>, Problem> {
    let node = redis.master_of(registry.as_bytes()).await?;
    let (mut cursor, mut owned) = (0, std::collections::BTreeMap::new());
    loop {
        let (next, page): (u64, Vec<(String, String)>) =
            node.query(cmd("HSCAN").arg(registry).arg(cursor).arg("COUNT").arg(1000)).await?;
        let entries = page.into_iter().filter_map(|(id, entry)| Some((id, parse(&entry)?)));
        owned.extend(entries.filter(|(_, entry)| entry.owner == owner));
        if next == 0 {
            return Ok(owned.into_iter().collect());
        }
        cursor = next;
    }
}

/// The claim on the set of the cohort with these keys.
pub fn claim_on(claimant: &Claimant, keys: &CohortKeys) -> KeyClaim {
    KeyClaim {
        claimant: claimant.clone(),
        key: keys.set.clone(),
        own: &OWNER_RECORD,
        all: OWNER_RECORDS,
    }
}

fn parse(entry: &str) -> Option<Registration> {
    serde_json::from_str(entry).ok()
}

impl Indexes<'_> {
    /// Makes the cohort the claimant's, if it is free for it to take. It also clears a stray TTL from
    /// the live set. With `is_in_table` it notes whether the claimant's table lists the cohort.
    pub async fn claim(
        &self,
        claimant: &Claimant,
        is_in_table: Option<bool>,
    ) -> Result<Record, Problem> {
        let (owner, claim) = (claimant.name.as_str(), claim_on(claimant, self.keys));
        let (record, entry, ()) =
            tokio::try_join!(self.record(), self.registry_entry(), claim.check(self.redis()))?;
        let registered = parse(&entry);
        if let Some(other) = registered.as_ref().filter(|it| !claimant.may_take_from(&it.owner)) {
            return Err(claimant.refusal("Its id", OWNER_RECORD.kind, &other.owner));
        }

        let memberships = self.shared.memberships.text();
        let mut fields = vec![("format", FORMAT), ("owner", owner), ("memberships", memberships)];
        let other_index = record.get("memberships").is_some_and(|known| known != memberships);
        let other_set = registered.as_ref().is_some_and(|entry| entry.set != self.keys.set);
        let record_lost = registered.is_some() && record.owner().is_none();
        let damage =
            if other_index || other_set { Damage::SetAdopted } else { Damage::SetAltered }.name();
        if other_index || other_set || record_lost {
            fields.push(("repair", damage));
        }
        // The record goes first: an entry with no record is the sign of a record that was lost. So a
        // lost one gets its owner only together with the note that it needs repair.
        if claimant.take_over.is_some() && !record_lost {
            claim.take(self.redis()).await?;
        }
        self.amend(&fields).await?;
        let since = registered.as_ref().and_then(|entry| entry.listed_since);
        let is_in_table = is_in_table.unwrap_or(since.is_some());
        let listed_since =
            is_in_table.then(|| since.unwrap_or(jiff::Timestamp::now().as_millisecond()));
        let ours = Registration { owner: owner.into(), set: self.keys.set.clone(), listed_since };
        if registered.as_ref() != Some(&ours) {
            self.replace_registry_entry(&entry, &ours.text()).await?;
        }
        self.record().await
    }

    /// Removes every trace of `owner`'s claim.
    pub async fn disown(&self, owner: &str) -> Result<(), Problem> {
        if self.record().await?.owner() == Some(owner) {
            self.erase_record().await?;
        }
        let entry = self.registry_entry().await?;
        if parse(&entry).is_some_and(|entry| entry.owner == owner) {
            self.replace_registry_entry(&entry, "").await?;
        }
        Ok(())
    }

    async fn registry_entry(&self) -> Result<String, Problem> {
        let registry = self.shared.registry.as_bytes();
        let entry: Option<String> =
            self.redis().query(registry, cmd("HGET").arg(registry).arg(self.id)).await?;
        Ok(entry.unwrap_or_default())
    }

    async fn replace_registry_entry(&self, old: &str, new: &str) -> Result<(), Problem> {
        match self
            .lease
            .write(&REGISTER, &[self.shared.registry.as_bytes()], (self.id, old, new))
            .await?
        {
            true => Ok(()),
            false => Err(disturbed("Another resource claimed this cohort at the same moment")),
        }
    }
}
