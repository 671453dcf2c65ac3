//! The names of a cohort's keys. `docs/stored-formats.md` says what each holds.

use super::OWNER_RECORD;
use crate::{
    api::{Problem, Reason, cohort_sync::KeyTemplates},
    engine::ResourceId,
    store::redis::{glob_literal, sibling_key},
};

/// A key name with one placeholder.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    text: String,
    prefix: String,
    suffix: String,
}

impl Template {
    fn new(text: String, placeholder: &str) -> Self {
        let (prefix, suffix) = text.split_once(placeholder).unwrap_or((&text, ""));
        Self { prefix: prefix.into(), suffix: suffix.into(), text }
    }

    /// The key for `value`.
    pub fn key(&self, value: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), value, self.suffix.as_bytes()].concat()
    }

    /// The value that `key` was made from, if it was made from this template.
    pub fn value<'a>(&self, key: &'a [u8]) -> Option<&'a [u8]> {
        key.strip_prefix(self.prefix.as_bytes())?.strip_suffix(self.suffix.as_bytes())
    }

    /// How many bytes of a key stand before its value, and how many after.
    pub fn margins(&self) -> (usize, usize) {
        (self.prefix.len(), self.suffix.len())
    }

    /// A `MATCH` pattern for all of its keys.
    pub fn pattern(&self) -> String {
        format!("{}*{}", glob_literal(&self.prefix), glob_literal(&self.suffix))
    }

    /// The template as the spec gives it.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// The keys that all of a resource's cohorts share.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceKeys {
    members: Template,
    /// The reverse index.
    pub memberships: Template,
    /// Who owns each cohort id in the reverse index.
    pub registry: String,
    /// The lease that picks the active worker.
    pub election: String,
    /// The lease under which the table's dropped cohorts are noted in the registry.
    pub list_lease: String,
    /// Names each cohort whose history has grown.
    pub publications: String,
}

impl ResourceKeys {
    /// The keys of resource `id`.
    pub fn new(id: &ResourceId, templates: Option<&KeyTemplates>) -> Self {
        let KeyTemplates { members, memberships } = templates.cloned().unwrap_or_default();
        let members = members.unwrap_or_else(|| format!("{}:cohort:<cohort>", id.name));
        let memberships = memberships.unwrap_or_else(|| format!("{}:member:<member>", id.name));
        Self {
            members: Template::new(members, "<cohort>"),
            registry: sibling_key(&memberships, "cohorts"),
            memberships: Template::new(memberships, "<member>"),
            election: format!("weir:cohortsync:{id}:worker"),
            list_lease: format!("weir:cohortsync:{id}:list"),
            publications: format!("weir:cohortsync:{id}:publications"),
        }
    }

    /// The key of the set of cohort `id`.
    pub fn set_of(&self, id: &str) -> String {
        [&self.members.prefix, id, &self.members.suffix].concat()
    }

    /// The keys of the cohort whose set is `set`, unless a member's key could be one of them.
    pub fn cohort(&self, set: String) -> Result<CohortKeys, Problem> {
        let [record, intents, staged, retired, history, unlogged] =
            [OWNER_RECORD.record, OWNER_RECORD.work, "staged", "retired", "history", "unlogged"]
                .map(|purpose| sibling_key(&set, purpose));
        let own = [&set, &record, &intents, &staged, &retired, &history, &unlogged];
        let shared = [&self.registry, &self.election, &self.list_lease, &self.publications];
        if let Some(key) =
            own.iter().chain(&shared).find(|key| self.memberships.value(key.as_bytes()).is_some())
        {
            let message = format!(
                "Key {key:?} also fits keyTemplates.memberships, so a member could overwrite it. Give the two templates different prefixes."
            );
            return Err(Problem::new(Reason::KeyConflict, message));
        }
        Ok(CohortKeys { set, record, intents, staged, retired, history, unlogged })
    }
}

/// The keys of one cohort. They share a Cluster slot.
#[derive(Clone, Debug, PartialEq)]
pub struct CohortKeys {
    /// The live set, which applications read.
    pub set: String,
    /// The owner, the lease, and what was last published.
    pub record: String,
    /// Chunks whose reverse entries may disagree with the live set.
    pub intents: String,
    /// The next version, under `publish: Atomic`.
    pub staged: String,
    /// The last version, for the instant between the swap and its unlinking.
    pub retired: String,
    /// Who entered and who left.
    pub history: String,
    /// The intents of a version that was swapped in, until they are in the history.
    pub unlogged: String,
}
