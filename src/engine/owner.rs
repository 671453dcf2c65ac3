//! Ownership: stored data belongs to one resource, of one kind, until a person hands it over.

use std::fmt::Display;

use super::Assignment;
use crate::{
    api::{Problem, Reason, Spec, annotation::TAKE_OVER},
    store::redis::{Redis, Script, WhenFull, sibling_key},
};

static OWNER: Script = Script::new(WhenFull::Run, "", include_str!("owner.lua"));

/// A resource that wants stored data.
#[derive(Clone, Debug, PartialEq)]
pub struct Claimant {
    /// The resource, as `NAMESPACE/NAME`.
    pub name: String,
    /// Its annotation `weir.dev/take-over`: a resource's name, and perhaps `#` and a number. Each value
    /// works once, so two resources that name each other do not keep swapping the data.
    pub take_over: Option<String>,
}

impl Claimant {
    /// The resource of `assignment`.
    pub fn of<S: Spec>(assignment: &Assignment<S>) -> Self {
        let take_over = assignment.annotation(TAKE_OVER).map(str::to_owned);
        Self { name: assignment.id.to_string(), take_over }
    }

    /// The resource that it asks to take the data from.
    pub fn predecessor(&self) -> Option<&str> {
        self.take_over.as_ref()?.split('#').next()
    }

    /// Whether `owner` is this resource, or the one that it asks to take the data from.
    pub fn may_take_from(&self, owner: &str) -> bool {
        owner == self.name || Some(owner) == self.predecessor()
    }

    /// The refusal of `what`, which belongs to `owner` of `kind`.
    pub fn refusal(&self, what: impl Display, kind: &str, owner: &str) -> Problem {
        let fix = match self.take_over.as_ref().filter(|_| self.predecessor() == Some(owner)) {
            Some(used) => {
                let round = used.rsplit('#').next().and_then(|it| it.parse().ok()).unwrap_or(1_u64);
                let next = round.saturating_add(1);
                format!(
                    "This resource has taken it over before. To do so again, set {TAKE_OVER}={owner}#{next}"
                )
            }
            None => format!(
                "Use another, or to hand it over suspend or delete that resource, and annotate this one with {TAKE_OVER}={owner}"
            ),
        };
        Problem::new(Reason::OwnedElsewhere, format!("{what} belongs to {kind} {owner}. {fix}."))
    }
}

/// Where one kind records that it owns a user's Redis key.
#[derive(Debug, PartialEq)]
pub struct OwnerRecord {
    /// The kind's name.
    pub kind: &'static str,
    /// The purpose of the hash beside that key whose field `owner` names the resource.
    pub record: &'static str,
    /// The purpose of the key beside it that exists while the kind has unfinished work.
    pub work: &'static str,
    /// How a person gets that work finished.
    pub how_to_finish: &'static str,
}

/// A resource's claim on a user's Redis key.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyClaim {
    /// Who claims it.
    pub claimant: Claimant,
    /// The user's key.
    pub key: String,
    /// The record of the claimant's kind.
    pub own: &'static OwnerRecord,
    /// The records of all kinds.
    pub all: &'static [OwnerRecord],
}

impl KeyClaim {
    /// Fails unless the key is the claimant's, or free for it to take. It writes nothing.
    pub async fn check(&self, redis: &Redis) -> Result<(), Problem> {
        self.run(redis, "check").await
    }

    /// Makes the key the claimant's, if it is free for it to take.
    pub async fn take(&self, redis: &Redis) -> Result<(), Problem> {
        self.run(redis, "take").await
    }

    async fn run(&self, redis: &Redis, action: &str) -> Result<(), Problem> {
        let others = self.all.iter().filter(|it| *it != self.own);
        let records: Vec<_> = [self.own].into_iter().chain(others).collect();
        let purposes = records.iter().flat_map(|it| [it.record, it.work]);
        let keys: Vec<_> = purposes.map(|purpose| sibling_key(&self.key, purpose)).collect();
        let keys: Vec<_> = keys.iter().map(String::as_bytes).collect();
        let Claimant { name, take_over } = &self.claimant;
        let args = (name, take_over.as_deref().unwrap_or_default(), action);

        let refusal: Option<(usize, String, bool)> = OWNER.run(redis, &keys, args).await?;
        let Some((index, owner, is_busy)) = refusal else { return Ok(()) };
        let (OwnerRecord { kind, how_to_finish, .. }, key) = (records[index], &self.key);
        if !is_busy {
            return Err(self.claimant.refusal(format_args!("Key {key:?}"), kind, &owner));
        }
        let message =
            format!("{kind} {owner} has unfinished work from key {key:?}. {how_to_finish}.");
        Err(Problem::new(Reason::OwnedElsewhere, message))
    }
}
