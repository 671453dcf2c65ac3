//! A delivery as one POST.

use std::time::{Duration, SystemTime};

use reqwest::{Method, header::RETRY_AFTER};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Outcome;
use crate::{
    budget::queue::Delivery,
    store::{
        Endpoint,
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

pub async fn post(endpoint: &Endpoint, queue: &str, delivery: &Delivery) -> Outcome {
    let Delivery { org, group, jobs, lease, .. } = delivery;
    let body = Body { queue, org, group, fencing_token: *lease, jobs };
    let sent = async { Ok(request(Method::POST, endpoint, None)?.json(&body).send().await?) };
    let mut response = match sent.await {
        Ok(response) => response,
        Err(error @ HttpError::Interrupted) => return Outcome::Failed(error.to_string()),
        Err(error) => return Outcome::down(format!("{endpoint}: {error}")),
    };
    // A handler may answer first and work after, so the slot is held until the body ends.
    let mut said = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await {
        said.extend(chunk.iter().take(ERROR_BYTES - said.len()));
    }
    match response.status().as_u16() {
        200..=299 => Outcome::Done,
        status @ (429 | 503) => Outcome::SinkDown {
            cause: format!("{endpoint} answers {status}"),
            retry_after: response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|it| pause(it.to_str().ok()?)),
        },
        status => {
            Outcome::Failed(format!("status {status}: {}", String::from_utf8_lossy(&said).trim()))
        }
    }
}

fn pause(retry_after: &str) -> Option<Duration> {
    let dated =
        || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    Some(retry_after.parse().ok().map(Duration::from_secs).or_else(dated)?.min(LONGEST_PAUSE))
}
