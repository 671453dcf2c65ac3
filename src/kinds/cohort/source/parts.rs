//! An export in parts: finding them, and making sure that they are all there.
//!
//! The parts are listed before and after they are read, and both listings must be the same. Before
//! that, `_SUCCESS` says that the writer has finished. With no such file, only time can.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use indicatif::ProgressBar;
use regex::Regex;

use super::{
    MemberSink, download::Download, error::SourceError, file::LocalFile, format::Flaw,
    objects::Object, validator::Identity,
};
use crate::kinds::cohort::list::Scratch;

/// How long the parts of an export with no `_SUCCESS` must have stood still, by default.
pub const SETTLE_TIME: Duration = Duration::from_secs(60);
/// Deleting old parts leaves the others as old as they were, so even those are watched for a moment.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const PART_LIMIT: usize = 10_000;
const SUCCESS: &str = "_SUCCESS";
/// Spark and Hadoop keep their tasks' output here until the job ends.
const UNDER_WAY: &str = "_temporary";
/// Hadoop's S3 clients leave an empty object with this ending for each folder.
const FOLDER_SUFFIX: &str = "_$folder$";

/// Something in a folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: String,
    pub is_folder: bool,
    pub size: u64,
    pub modified: SystemTime,
    /// An object's ETag, or a file's inode.
    pub tag: Option<String>,
}

/// Where the parts are.
#[derive(Clone)]
pub enum Folder {
    Local(LocalFile),
    Bucket(Object),
}

/// The entries that make up an export, or say how far it has got, in order of name.
#[derive(Debug, PartialEq)]
struct Listing {
    parts: Vec<Entry>,
    success: Option<Entry>,
}

/// An export whose parts are all there.
pub struct Parts {
    folder: Folder,
    names: Regex,
    listing: Listing,
    identity: Identity,
    timeout: Duration,
}

impl Parts {
    /// Lists the entries of `folder` that fit `pattern`, in which `*` stands for any text.
    pub async fn find(
        folder: Folder,
        pattern: &str,
        identity: Identity,
        timeout: Duration,
    ) -> Result<Self, SourceError> {
        let pattern = Vec::from_iter(pattern.split('*').map(regex::escape)).join(".*");
        let names = Regex::new(&format!("(?s)^{pattern}$")).expect("all but the stars is escaped");
        let listing = folder.list(&names, timeout).await?;
        Ok(Self { folder, names, listing, identity, timeout })
    }

    /// Whether these are the very parts that gave the validator `known`.
    pub fn are_unchanged(&self, known: Option<&str>) -> bool {
        known == Some(&self.validator()) && self.listing.parts.iter().all(|it| it.tag.is_some())
    }

    /// Waits until the writer can be taken to have finished. `known` tells of the last version read.
    /// Setting `settle_time` says that `_SUCCESS` may be missing even if that version had one.
    pub async fn settle(
        &self,
        known: Option<&str>,
        settle_time: Option<Duration>,
    ) -> Result<(), SourceError> {
        let Listing { parts, success } = &self.listing;
        let newest = parts.iter().max_by_key(|part| part.modified).expect("a listing has parts");
        let last = self.identity.unseal(known).and_then(|version| version.split_once(' '));
        let (now, last_success) = (self.version(), last.map_or("", |(success, _)| success));
        let cause = match success {
            Some(success) if success.modified < newest.modified => {
                format!(
                    "{:?} is newer than {SUCCESS}. Have the writer write {SUCCESS} last",
                    newest.name
                )
            }
            Some(_) if last_success == now.0 && last.is_some_and(|(_, parts)| parts != now.1) => {
                format!(
                    "its parts have changed, and {SUCCESS} has not. Have the writer write that last"
                )
            }
            Some(_) => return Ok(()),
            None if !last_success.is_empty() && settle_time.is_none() => format!(
                "it has no {SUCCESS}, which the last version had. If the writer makes none any more, set settleTime"
            ),
            None => {
                let settle_time = settle_time.unwrap_or(SETTLE_TIME);
                let age = newest.modified.elapsed().unwrap_or_default();
                let wait = settle_time.saturating_sub(age).max(SHORTEST_WATCH.min(settle_time));
                if wait > SHORTEST_WATCH {
                    tracing::info!(
                        "waiting {}s for an export with no {SUCCESS} to settle",
                        wait.as_secs()
                    );
                }
                tokio::time::sleep(wait).await;
                return self.confirm().await;
            }
        };
        Err(SourceError::Unfinished(cause))
    }

    /// Pushes the members of every part into `sink`, and returns it with the validator.
    pub async fn read<S: MemberSink>(
        self,
        mut sink: S,
        scratch: &Arc<Scratch>,
        progress: &ProgressBar,
    ) -> Result<(S, String), SourceError> {
        let mut empty_parts = 0;
        for part in &self.listing.parts {
            let in_part = |error| SourceError::InPart(part.name.clone(), Box::new(error));
            let outcome = match self.folder.open(part, self.timeout).await {
                Ok(download) => {
                    let outcome;
                    (sink, outcome) = download.read(sink, scratch, progress).await?;
                    outcome.map(drop)
                }
                Err(error) => Err(error),
            };
            match outcome {
                Ok(()) => {}
                // A task with no rows may write not even a header.
                Err(SourceError::Invalid(Flaw::NoHeader, _))
                    if empty_parts + 1 < self.listing.parts.len() =>
                {
                    empty_parts += 1;
                }
                Err(error @ (SourceError::NotReadOn | SourceError::Told(_))) => return Err(error),
                Err(error) => return self.confirm().await.and(Err(in_part(error))),
            }
        }
        self.confirm().await?;
        Ok((sink, self.validator()))
    }

    async fn confirm(&self) -> Result<(), SourceError> {
        match self.folder.list(&self.names, self.timeout).await {
            Ok(now) if now == self.listing => Ok(()),
            Ok(_) | Err(SourceError::NoParts) => Err(SourceError::Unfinished(
                "its parts have just changed. Weir will look again".into(),
            )),
            Err(error) => Err(error),
        }
    }

    /// A hash of `_SUCCESS`, which is empty with none, and a hash of the parts.
    fn version(&self) -> (String, String) {
        let hash = |entries: &[Entry]| {
            blake3::hash(format!("{entries:?}").as_bytes()).to_hex()[..32].to_owned()
        };
        let success = self.listing.success.as_ref().map(std::slice::from_ref);
        (success.map(hash).unwrap_or_default(), hash(&self.listing.parts))
    }

    fn validator(&self) -> String {
        let (success, parts) = self.version();
        self.identity.seal(&format!("{success} {parts}"))
    }
}

impl Folder {
    async fn list(&self, names: &Regex, timeout: Duration) -> Result<Listing, SourceError> {
        let mut entries = match self {
            Self::Local(file) => file.list().await?,
            Self::Bucket(object) => object.list(timeout).await?,
        };
        if entries.iter().any(|entry| entry.name == UNDER_WAY) {
            let cause = format!(
                "it has the folder {UNDER_WAY}. If no job is running, run it again or delete that"
            );
            return Err(SourceError::Unfinished(cause));
        }
        let success = entries.iter().find(|entry| entry.name == SUCCESS).cloned();
        entries.retain(|Entry { name, .. }| {
            names.is_match(name) && !name.starts_with(['_', '.']) && !name.ends_with(FOLDER_SUFFIX)
        });
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        match entries.iter().find(|entry| entry.is_folder) {
            Some(folder) => Err(SourceError::Subfolder(folder.name.clone())),
            None if entries.is_empty() => Err(SourceError::NoParts),
            None if entries.len() > PART_LIMIT => Err(SourceError::TooManyParts(PART_LIMIT)),
            None => Ok(Listing { parts: entries, success }),
        }
    }

    async fn open(&self, part: &Entry, timeout: Duration) -> Result<Download, SourceError> {
        match self {
            Self::Local(file) => file.open_part(&part.name).await,
            Self::Bucket(object) => object.open_part(part, timeout).await,
        }
    }
}
