//! Reads a cohort's members from wherever they are kept.
//!
//! A source that fails or is cut short gives an error, never a short list. Parsing and the
//! [`MemberSink`] run on a blocking thread while a task reads ahead, and dropping a future stops both.

mod amplitude;
mod download;
mod error;
mod file;
mod format;
mod http;
mod members;
mod objects;
mod postgres;
mod read_ahead;
mod validator;

use std::time::Duration;

pub use download::Download;
use indicatif::ProgressBar;
pub use members::{MEMBER_LIMIT, MemberSink};

use self::{
    amplitude::Amplitude, error::SourceError, file::LocalFile, http::Http, objects::Object,
    postgres::Query,
};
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

#[derive(Clone, Debug, PartialEq)]
enum Origin {
    Http(Http),
    Postgres(Query),
    Object(Object),
    Amplitude(Amplitude),
    File(LocalFile),
}

impl Source {
    /// Fills in the Secrets of the cohort's source. It makes no connection.
    pub fn resolve(spec: &CohortSpec, secrets: &Secrets, host: &Host) -> Result<Self, Problem> {
        let origin = if let Some(http) = &spec.http {
            Origin::Http(Http::resolve(http, secrets)?)
        } else if let Some(postgres) = &spec.postgres {
            Origin::Postgres(Query::resolve(postgres, secrets)?)
        } else if let Some(object) = &spec.object_store {
            Origin::Object(Object::resolve(object, secrets)?)
        } else if let Some(amplitude) = &spec.amplitude {
            Origin::Amplitude(Amplitude::resolve(amplitude, secrets)?)
        } else if let Some(file) = &spec.file {
            Origin::File(LocalFile::resolve(file, host)?)
        } else {
            let message = "Set one of http, postgres, objectStore, amplitude and file.";
            return Err(Problem::new(Reason::InvalidSpec, message));
        };
        let default = if spec.postgres.is_some() { QUERY_TIMEOUT } else { TIMEOUT };
        Ok(Self { origin, timeout: spec.timeout.map_or(default, |timeout| timeout.0) })
    }

    /// Starts a download, unless the source is as it was when it gave the validator `known`.
    pub async fn open(&self, known: Option<&str>) -> Result<Option<Download>, Problem> {
        let opened = match &self.origin {
            Origin::Http(http) => http.open(known, self.timeout).await,
            Origin::Postgres(query) => query.open(self.timeout).await.map(Some),
            Origin::Object(object) => object.open(known, self.timeout).await,
            Origin::Amplitude(amplitude) => amplitude.open(known, self.timeout).await,
            Origin::File(file) => file.open().await.map(Some),
        };
        opened.map_err(|error| error.into_problem(&self.name()))
    }

    /// Reads an export as far as its first member, or has a query parsed without running it.
    pub async fn check(&self) -> Result<(), Problem> {
        let checked = if let Origin::Postgres(query) = &self.origin {
            query.check(self.timeout).await
        } else if let Some(download) = self.open(None).await? {
            download.read(FirstMember, ProgressBar::hidden()).await.map(drop)
        } else {
            Ok(())
        };
        match checked {
            Ok(()) | Err(SourceError::NotReadOn) => Ok(()),
            Err(error) => Err(error.into_problem(&self.name())),
        }
    }

    /// How long it may go without giving members.
    pub fn patience(&self) -> Duration {
        self.timeout.max(PROGRESS_LIMIT)
    }

    /// Ends once `members_read` has stood still for all of its patience. A source that sends only
    /// blank lines is never silent, and would be read for ever.
    pub async fn runs_dry(&self, members_read: impl Fn() -> u64) -> Problem {
        let mut clock = ProgressClock::default();
        while !clock.has_stalled(self.patience()) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            clock.observe(Some(members_read()));
        }
        SourceError::NoMembers(self.patience()).into_problem(&self.name())
    }

    fn name(&self) -> String {
        match &self.origin {
            Origin::Http(http) => http.name(),
            Origin::Postgres(query) => query.name(),
            Origin::Object(object) => object.name(),
            Origin::Amplitude(amplitude) => amplitude.name(),
            Origin::File(file) => file.name(),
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
