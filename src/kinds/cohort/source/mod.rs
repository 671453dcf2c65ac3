//! Reads a cohort's members from wherever they are kept.
//!
//! A source that fails or is cut short gives an error, never a short list. Parsing and the
//! [`MemberSink`] run on a blocking thread while a task reads ahead, and dropping a future stops both.

mod amplitude;
mod clickhouse;
mod download;
mod error;
mod file;
mod format;
mod http;
mod members;
mod objects;
mod parts;
mod postgres;
mod read_ahead;
mod table;
mod validator;

use std::{sync::Arc, time::Duration};

use indicatif::ProgressBar;
pub use members::{MEMBER_LIMIT, MemberSink};
pub use table::{Row, Table, Version};

use self::{
    amplitude::Amplitude, clickhouse::Select, download::Download, error::SourceError,
    file::LocalFile, http::Http, objects::Object, parts::Parts, postgres::Query,
};
pub use super::list::Scratch;
use crate::{
    api::{Problem, Reason, cohort_sync::CohortSpec},
    engine::{Host, PROGRESS_LIMIT, ProgressClock},
    store::Secrets,
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// A query may sort for a long time before its first row.
const QUERY_TIMEOUT: Duration = Duration::from_secs(300);

/// A cohort's source with its Secrets filled in. Equal sources mean that nothing was edited.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    origin: Origin,
    timeout: Duration,
}

/// The large ones are boxed, since a table has thousands of the last.
#[derive(Clone, Debug, PartialEq)]
enum Origin {
    Http(Box<Http>),
    Postgres(Box<Query>),
    ClickHouse(Box<Select>),
    Object(Object),
    Amplitude(Box<Amplitude>),
    File(Box<LocalFile>),
    /// The cohort with this id.
    Table(Arc<Table>, String),
}

/// A source that has answered, and whose members have yet to be read.
pub enum Opened {
    /// One answer has them all.
    Whole(Download),
    /// An export in parts has been listed.
    Parts(Box<Parts>),
}

impl Opened {
    fn in_parts(parts: Parts) -> Self {
        Self::Parts(parts.into())
    }

    async fn read<S: MemberSink>(
        self,
        sink: S,
        scratch: &Arc<Scratch>,
        progress: &ProgressBar,
    ) -> Result<(S, Option<String>), SourceError> {
        match self {
            Self::Whole(download) => {
                let (sink, validator) = download.read(sink, scratch, progress).await?;
                Ok((sink, validator?))
            }
            Self::Parts(parts) => {
                let (sink, validator) = Box::pin(parts.read(sink, scratch, progress)).await?;
                Ok((sink, Some(validator)))
            }
        }
    }
}

/// What is known of a source before it is asked.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    /// The validator of the version that Redis holds, which need not be read again.
    pub validator: Option<&'a str>,
    /// The validator of the last export in parts that was read.
    pub parts_read: Option<&'a str>,
    /// The version that the table's list has just given.
    pub listed: Option<Version>,
}

impl Source {
    /// Fills in the Secrets of the cohort's source. It makes no connection.
    pub fn resolve(spec: &CohortSpec, secrets: &Secrets, host: &Host) -> Result<Self, Problem> {
        let origin = if let Some(http) = &spec.http {
            Origin::Http(Http::resolve(http, secrets)?.into())
        } else if let Some(it) = &spec.postgres {
            Origin::Postgres(Query::resolve(&it.endpoint, &it.query, 1..=1, secrets)?.into())
        } else if let Some(it) = &spec.clickhouse {
            Origin::ClickHouse(Select::resolve(&it.endpoint, &it.query, secrets)?.into())
        } else if let Some(object) = &spec.object_store {
            Origin::Object(Object::resolve(object, secrets)?)
        } else if let Some(amplitude) = &spec.amplitude {
            Origin::Amplitude(Amplitude::resolve(amplitude, secrets)?.into())
        } else if let Some(file) = &spec.file {
            Origin::File(LocalFile::resolve(file, host)?.into())
        } else {
            let message = "Set one of http, postgres, clickhouse, objectStore, amplitude and file.";
            return Err(Problem::new(Reason::InvalidSpec, message));
        };
        let is_query = spec.postgres.is_some() || spec.clickhouse.is_some();
        let default = if is_query { QUERY_TIMEOUT } else { TIMEOUT };
        Ok(Self { origin, timeout: spec.timeout.map_or(default, |timeout| timeout.0) })
    }

    /// The source of the cohort that `table` lists as `id`.
    pub fn in_table(table: &Arc<Table>, id: &str) -> Self {
        Self { origin: Origin::Table(table.clone(), id.into()), timeout: table.timeout }
    }

    /// Whether a table lists the cohort.
    pub fn is_in_table(&self) -> bool {
        matches!(self.origin, Origin::Table(..))
    }

    /// The validator of the cohort at the version `listed`, if that can be told without asking.
    pub fn validator(&self, listed: Option<Version>) -> Option<String> {
        let Origin::Table(table, _) = &self.origin else { return None };
        listed.map(|version| table.validator(version))
    }

    /// Starts a download, unless the source has the version that Redis holds.
    pub async fn open(&self, known: Known<'_>) -> Result<Option<Opened>, Problem> {
        let settled = async {
            let opened = self.ask(known).await?;
            if let Some(Opened::Parts(parts)) = &opened {
                Box::pin(parts.settle(known.parts_read, self.settle_time())).await?;
            }
            Ok(opened)
        };
        settled.await.map_err(|error| self.explain(error))
    }

    /// Pushes every member into `sink`, and advances `progress` in bytes.
    ///
    /// Returns the sink and, if the source has one, a validator for [`Self::open`].
    pub async fn read<S: MemberSink>(
        &self,
        opened: Opened,
        sink: S,
        scratch: &Arc<Scratch>,
        progress: &ProgressBar,
    ) -> Result<(S, Option<String>), Problem> {
        opened.read(sink, scratch, progress).await.map_err(|error| self.explain(error))
    }

    /// Reads an export as far as its first member, or has a query parsed without running it.
    pub async fn check(&self, scratch: &Arc<Scratch>) -> Result<(), Problem> {
        let checked = async {
            let opened = match &self.origin {
                Origin::Postgres(query) => return query.check(self.timeout).await,
                Origin::ClickHouse(it) => {
                    Some(Opened::Whole(it.try_out(None, self.timeout).await?))
                }
                _ => self.ask(Known::default()).await?,
            };
            match opened {
                Some(it) => it.read(FirstMember, scratch, &ProgressBar::hidden()).await.map(drop),
                None => Ok(()),
            }
        };
        match checked.await {
            Ok(()) | Err(SourceError::NotReadOn) => Ok(()),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// Each future is boxed, or every refresh would be as large as the largest of them.
    async fn ask(&self, known: Known<'_>) -> Result<Option<Opened>, SourceError> {
        let (intact, timeout) = (known.validator, self.timeout);
        let download = match &self.origin {
            Origin::Http(http) => Box::pin(http.open(intact, timeout)).await?,
            Origin::Postgres(query) => Some(Box::pin(query.open(timeout)).await?),
            Origin::ClickHouse(select) => Some(Box::pin(select.open(None, timeout)).await?),
            Origin::Object(object) => return Box::pin(object.open(intact, timeout)).await,
            Origin::Amplitude(amplitude) => Box::pin(amplitude.open(intact, timeout)).await?,
            Origin::File(file) => return Box::pin(file.open(timeout)).await.map(Some),
            Origin::Table(table, id) => match self.validator(known.listed) {
                Some(listed) if intact == Some(&listed) => None,
                listed => Some(Box::pin(table.open(id)).await?.with_validator(listed)),
            },
        };
        Ok(download.map(Opened::Whole))
    }

    fn settle_time(&self) -> Option<Duration> {
        match &self.origin {
            Origin::Object(object) => object.settle_time(),
            Origin::File(file) => file.settle_time(),
            _ => None,
        }
    }

    /// How long it may go without giving members.
    pub fn patience(&self) -> Duration {
        let may_be_in_parts = match &self.origin {
            Origin::Object(object) => object.is_in_parts(),
            origin => matches!(origin, Origin::File(_)),
        };
        let settling = may_be_in_parts.then(|| self.settle_time().unwrap_or(parts::SETTLE_TIME));
        (self.timeout + settling.unwrap_or_default()).max(PROGRESS_LIMIT)
    }

    fn explain(&self, error: SourceError) -> Problem {
        error.into_problem(&self.name())
    }

    /// Ends once `members_read` has stood still for all of its patience. A source that sends only
    /// blank lines is never silent, and would be read for ever.
    pub async fn runs_dry(&self, members_read: impl Fn() -> u64) -> Problem {
        let mut clock = ProgressClock::default();
        while !clock.has_stalled(self.patience()) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            clock.observe(Some(members_read()));
        }
        self.explain(SourceError::NoMembers(self.patience()))
    }

    fn name(&self) -> String {
        match &self.origin {
            Origin::Http(http) => http.name(),
            Origin::Postgres(query) => query.name(),
            Origin::Object(object) => object.name(),
            Origin::Amplitude(amplitude) => amplitude.name(),
            Origin::File(file) => file.name(),
            Origin::ClickHouse(select) => select.name(),
            Origin::Table(table, _) => table.name(),
        }
    }
}

/// A sink that ends the download at its first member.
struct FirstMember;

impl MemberSink for FirstMember {
    fn push(&mut self, _: &[u8]) -> Result<(), Problem> {
        Ok(())
    }

    fn wants_only_one(&self) -> bool {
        true
    }
}
