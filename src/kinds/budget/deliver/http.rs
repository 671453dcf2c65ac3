//! A delivery as one POST.

use std::time::{Duration, SystemTime};

use reqwest::{Method, header::RETRY_AFTER};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Outcome;
use crate::{
    kinds::budget::queue::Delivery,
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
    let is_whole = loop {
        match response.chunk().await {
            Ok(Some(chunk)) => said.extend(chunk.iter().take(ERROR_BYTES - said.len())),
            ended => break ended.is_ok(),
        }
    };
    match response.status().as_u16() {
        200..=299 if is_whole => Outcome::Done,
        200..=299 => Outcome::Failed(HttpError::Interrupted.to_string()),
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
            }
        }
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
