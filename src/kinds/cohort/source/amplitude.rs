//! The `amplitude` source: a cohort from Amplitude's download API.

use std::time::Duration;

use reqwest::{StatusCode, header::HeaderMap};
use url::Url;

use super::{
    download::{Content, Download},
    error::SourceError,
    http::require_export,
    read_ahead::{ReadAhead, within},
    validator::Identity,
};
use crate::{
    api::{
        Problem, Reason,
        cohort_sync::{AmplitudeRegion, AmplitudeSource},
    },
    store::{Endpoint, Secrets, TlsFiles, http},
};

/// The API wants a limit. Weir has none, so this is the largest that a 32-bit integer holds.
const MAX_COHORT_SIZE: &str = "2147483647";

/// A cohort in Amplitude.
#[derive(Clone, Debug, PartialEq)]
pub struct Amplitude {
    endpoint: Endpoint,
}

impl Amplitude {
    /// Fills in the keys of `spec`.
    pub fn resolve(spec: &AmplitudeSource, secrets: &Secrets) -> Result<Self, Problem> {
        let base = spec.url.as_deref().unwrap_or(match spec.region {
            AmplitudeRegion::Us => "https://cohort-v2.lab.amplitude.com",
            AmplitudeRegion::Eu => "https://cohort-v2.lab.eu.amplitude.com",
        });
        let url = cohort_url(base, &spec.cohort_id).ok_or_else(|| {
            let message = "amplitude.url is not a usable address. Write https://HOST.";
            Problem::new(Reason::InvalidSpec, message)
        })?;
        let secret = &spec.credentials_secret_ref.name;
        let username = Some(secrets.required(secret, "apiKey")?.expose().to_owned());
        let password = Some(secrets.required(secret, "secretKey")?);
        Ok(Self { endpoint: Endpoint { url, username, password, tls: TlsFiles::default() } })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        format!("Amplitude at {}", self.endpoint)
    }

    /// Starts the download, unless Amplitude still has the version `known`.
    pub async fn open(
        &self,
        known: Option<&str>,
        timeout: Duration,
    ) -> Result<Option<Download>, SourceError> {
        let mut endpoint = self.endpoint.clone();
        let project = endpoint.username.as_deref().unwrap_or("");
        let identity = Identity::of(&[endpoint.url.as_str(), project]);
        let modified = identity.unseal(known);
        endpoint
            .url
            .query_pairs_mut()
            .append_pair("maxCohortSize", MAX_COHORT_SIZE)
            .extend_pairs(modified.map(|modified| ("lastModified", modified)));

        let response = within(timeout, http::get(&endpoint, None, |_| HeaderMap::new())).await?;
        if response.status() == StatusCode::NO_CONTENT && modified.is_some() {
            return Ok(None);
        }
        require_export(&response)?;
        let length = response.content_length();
        let read_ahead = ReadAhead::of(response.bytes_stream(), timeout);
        Ok(Some(Download::fed(read_ahead, length, |body| Content::Amplitude(body, identity))))
    }
}

fn cohort_url(base: &str, cohort: &str) -> Option<Url> {
    let mut url = Url::parse(base).ok()?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(["sdk", "v1", "cohort", cohort]);
    Some(url)
}
