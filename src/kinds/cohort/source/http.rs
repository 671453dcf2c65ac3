//! The `http` source: an export behind a URL, downloaded only if it has changed.

use std::time::Duration;

use reqwest::{
    Response, StatusCode,
    header::{self, HeaderMap, HeaderName},
};
use url::{Position, Url};

use super::{
    download::{Content, Download},
    error::SourceError,
    format::Flaw,
    read_ahead::{ReadAhead, within},
    validator::Identity,
};
use crate::{
    api::{
        Problem,
        cohort_sync::{HttpSource, Layout},
    },
    store::{Endpoint, Secret, Secrets, http},
};

/// An export served over HTTP.
#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    endpoint: Endpoint,
    token: Option<Secret>,
    layout: Layout,
}

impl Http {
    /// Fills in the Secrets of `spec`.
    pub fn resolve(spec: &HttpSource, secrets: &Secrets) -> Result<Self, Problem> {
        let endpoint = Endpoint::resolve(&spec.endpoint, ["http", "https"], secrets)?;
        endpoint.require_scheme_for_tls("https")?;
        let token = spec.bearer_token_secret_ref.as_ref().map(|key| secrets.get(key));
        Ok(Self { endpoint, token: token.transpose()?, layout: spec.layout.clone() })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        format!("The server at {}", self.endpoint)
    }

    /// Starts the download, unless the server still has the version `known`.
    pub async fn open(
        &self,
        known: Option<&str>,
        timeout: Duration,
    ) -> Result<Option<Download>, SourceError> {
        let mut response = self.get(known, timeout).await?;
        if response.status() == StatusCode::NOT_MODIFIED
            && let Some(version) = self.identity(response.url()).unseal(known)
        {
            if !is_rolled_back(version, response.headers()) {
                return Ok(None);
            }
            response = self.get(None, timeout).await?;
        }
        require_export(&response)?;

        let (headers, length) = (response.headers(), response.content_length());
        let chunked = text(headers, header::TRANSFER_ENCODING)
            .is_some_and(|codings| codings.to_ascii_lowercase().ends_with("chunked"));
        let (layout, framed) = (self.layout.clone(), length.is_some() || chunked);
        let validator = version(headers).map(|it| self.identity(response.url()).seal(&it));
        let read_ahead = ReadAhead::of(response.bytes_stream(), timeout);
        let download =
            Download::fed(read_ahead, length, |body| Content::Export { body, layout, framed });
        Ok(Some(download.with_validator(validator)))
    }

    async fn get(&self, known: Option<&str>, timeout: Duration) -> Result<Response, SourceError> {
        let headers =
            |url: &Url| self.identity(url).unseal(known).and_then(condition).into_iter().collect();
        within(timeout, http::get(&self.endpoint, self.token.as_ref(), headers)).await
    }

    /// A version means something only at the address that `served` it, which a redirect may move.
    /// That address's query is left out, because a signed one differs every time.
    fn identity(&self, served: &Url) -> Identity {
        let user = self.endpoint.username.as_deref().unwrap_or("");
        let token = self.token.as_ref().map_or("", Secret::expose);
        Identity::of(&[self.endpoint.url.as_str(), &served[..Position::AfterPath], user, token])
            .read_as(&self.layout)
    }
}

/// Refuses an answer whose status or type says that it is not a whole export.
pub fn require_export(response: &Response) -> Result<(), SourceError> {
    if response.status() != StatusCode::OK {
        return Err(SourceError::Status(response.status()));
    }
    let media_type = text(response.headers(), header::CONTENT_TYPE).unwrap_or("");
    if media_type.to_ascii_lowercase().starts_with("text/html") {
        return Err(Flaw::WebPage.into());
    }
    Ok(())
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
}

fn version(headers: &HeaderMap) -> Option<String> {
    if let Some(tag) = text(headers, header::ETAG) {
        return Some(format!("etag {tag}"));
    }
    let modified = text(headers, header::LAST_MODIFIED)?;
    let sent = httpdate::parse_http_date(text(headers, header::DATE)?).ok()?;
    // Dates count whole seconds, so a second write within this one would keep the same date.
    (httpdate::parse_http_date(modified).ok()? < sent).then(|| format!("date {modified}"))
}

fn condition(version: &str) -> Option<(HeaderName, header::HeaderValue)> {
    match version.split_once(' ')? {
        ("etag", tag) => Some((header::IF_NONE_MATCH, tag.parse().ok()?)),
        ("date", date) => Some((header::IF_MODIFIED_SINCE, date.parse().ok()?)),
        _ => None,
    }
}

/// A file that was replaced by an older one has not been "modified since", and yet it differs.
fn is_rolled_back(version: &str, headers: &HeaderMap) -> bool {
    let dates = version.strip_prefix("date ").zip(text(headers, header::LAST_MODIFIED));
    dates.is_some_and(|(known, current)| known != current)
}
