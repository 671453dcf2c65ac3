//! A delivery as one POST.

use std::time::{Duration, SystemTime};

use reqwest::{
    Method,
    header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Outcome;
use crate::{
    api::{
        Problem, Reason,
        sink_budget::{HttpDelivery, Retry},
    },
    kinds::budget::queue::Delivery,
    store::{
        Endpoint, Secret, Secrets,
        http::{HttpError, request},
    },
};

const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// How much of a failure's body is kept as its error.
const ERROR_BYTES: usize = 400;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    queue: &'a str,
    org: &'a str,
    group: &'a str,
    fencing_token: i64,
    jobs: &'a RawValue,
}

pub struct Handler {
    endpoint: Endpoint,
    token: Option<Secret>,
    headers: HeaderMap,
    permanent_statuses: Vec<i32>,
}

impl Handler {
    pub fn resolve(spec: &HttpDelivery, retry: &Retry, secrets: &Secrets) -> Result<Self, Problem> {
        let endpoint = Endpoint::resolve(&spec.endpoint, ["http", "https"], secrets)?;
        endpoint.require_scheme_for_tls("https")?;
        let header = |(name, value): (&String, &String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let message = format!(
                "deliver.http.headers: {name:?} has a line break or a control character. Remove that."
            );
            header.ok_or_else(|| Problem::new(Reason::InvalidSpec, message))
        };
        Ok(Self {
            endpoint,
            token: spec.bearer_token_secret_ref.as_ref().map(|key| secrets.get(key)).transpose()?,
            headers: spec.headers.iter().flatten().map(header).collect::<Result<_, _>>()?,
            permanent_statuses: retry.permanent_statuses.clone().unwrap_or_default(),
        })
    }

    pub async fn post(&self, queue: &str, delivery: &Delivery) -> Outcome {
        let Self { endpoint, token, headers, permanent_statuses } = self;
        let Delivery { org, group, jobs, lease, .. } = delivery;
        let body = Body { queue, org, group, fencing_token: *lease, jobs };
        let sent = async {
            let request = request(Method::POST, endpoint, token.as_ref())?;
            Ok(request.headers(headers.clone()).json(&body).send().await?)
        };
        let mut response = match sent.await {
            Ok(response) => response,
            Err(error @ HttpError::Interrupted) => return Outcome::Failed(error.to_string()),
            Err(error) => return Outcome::down(format!("{endpoint}: {error}")),
        };
        // A handler may answer first and work after, so the slot is held until the body ends.
        let mut said = Vec::new();
        let is_whole = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => said.extend(chunk.iter().take(ERROR_BYTES - said.len())),
                ended => break ended.is_ok(),
            }
        };
        let failure =
            |status| format!("status {status}: {}", String::from_utf8_lossy(&said).trim());
        match response.status().as_u16() {
            200..=299 if is_whole => Outcome::Done,
            200..=299 => Outcome::Failed(HttpError::Interrupted.to_string()),
            status if permanent_statuses.contains(&status.into()) => {
                Outcome::FailedForGood(failure(status))
            }
            status @ (401 | 403 | 407 | 429 | 502 | 503) => {
                let meaning = match status {
                    401 | 403 => ", so it refuses the credentials in deliver.http",
                    407 => ", so a proxy refuses the credentials",
                    502 => ", so a proxy cannot reach the handler",
                    _ => "",
                };
                let retry_after = response.headers().get(RETRY_AFTER);
                Outcome::SinkDown {
                    cause: format!("{endpoint} answers {status}{meaning}"),
                    retry_after: retry_after.and_then(|it| pause(it.to_str().ok()?)),
                    is_throttling: status == 429,
                }
            }
            status => Outcome::Failed(failure(status)),
        }
    }
}

fn pause(retry_after: &str) -> Option<Duration> {
    let dated =
        || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    Some(retry_after.parse().ok().map(Duration::from_secs).or_else(dated)?.min(LONGEST_PAUSE))
}
