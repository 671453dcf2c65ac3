//! Asking each process which flags it runs with.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{Reading, TargetView};
use crate::{
    api::flag_rollout::{Flag, FlagRolloutSpec, Probe},
    store::{TlsFiles, http},
};

/// How long an answer serves, and a failure.
pub const FRESH: Duration = Duration::from_secs(30);
pub const RETRY: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(2);
/// Pods that are not reached in this time count as failed.
const ROUND: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 64;
const BODY_LIMIT: usize = 4 << 20;

/// One for each flag: None if the answer does not name it.
type Answer = Vec<Option<Reading>>;

/// The last answer of each pod, by its incarnation.
#[derive(Default)]
pub struct Probes(HashMap<String, (Instant, Option<Answer>)>);

impl Probes {
    /// Replaces the readings of each probed pod with what is known once it has been asked.
    pub async fn apply(&mut self, spec: &FlagRolloutSpec, views: &mut [TargetView]) {
        let (mut known, started) = (std::mem::take(&mut self.0), Instant::now());
        known.retain(|_, (at, answer)| at.elapsed() < if answer.is_some() { FRESH } else { RETRY });
        for (target, view) in spec.targets.iter().zip(views) {
            let Some(probe) = &target.probe else { continue };
            let due = view.pods.iter().filter(|pod| !known.contains_key(&pod.incarnation));
            let asks: Vec<_> = due
                .map(|pod| async move {
                    let answer =
                        timeout_at(started + ROUND, ask(pod.ip.as_deref(), probe, &spec.flags))
                            .await;
                    (pod.incarnation.clone(), (Instant::now(), answer.ok().flatten()))
                })
                .collect();
            known.extend(stream::iter(asks).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);
            for pod in &mut view.pods {
                let entry = known.get(&pod.incarnation).cloned().unwrap_or((started, None));
                for (index, written) in pod.build.readings.iter_mut().enumerate() {
                    *written = combine(*written, entry.1.as_ref().map(|answer| answer[index]));
                }
                self.0.insert(pod.incarnation.clone(), entry);
            }
        }
    }

    /// When a pod is next due to be asked.
    pub fn next(&self) -> Option<Duration> {
        self.0.values().map(|(_, answer)| if answer.is_some() { FRESH } else { RETRY }).min()
    }
}

/// A reading that is unknown only for want of an answer, and so is no sign that the flag ran.
pub const UNANSWERED: Reading = Reading::Unknown("does not answer its probe");
/// The same for a flag that the pod's spec has on.
pub const UNCONFIRMED: Reading =
    Reading::Unknown("has it on in its spec, but does not answer its probe");

fn combine(written: Reading, answer: Option<Option<Reading>>) -> Reading {
    match (written, answer) {
        (Reading::On, None) => UNCONFIRMED,
        (_, None) => UNANSWERED,
        // A version from before the flag existed.
        (Reading::Off, Some(None)) => Reading::Off,
        (_, Some(None)) => Reading::Unknown("does not name it in its probe's answer"),
        (Reading::Unknown(_), Some(Some(said))) => said,
        (_, Some(Some(said))) if said == written => said,
        _ => Reading::Unknown("has one value in its spec and another in its probe's answer"),
    }
}

async fn ask(ip: Option<&str>, probe: &Probe, flags: &[Flag]) -> Option<Answer> {
    let address = SocketAddr::new(ip?.parse::<IpAddr>().ok()?, probe.port as u16);
    let request =
        http::client(&TlsFiles::default()).ok()?.get(format!("http://{address}{}", probe.path));
    let mut response =
        request.timeout(TIMEOUT).send().await.ok().filter(|it| it.status().is_success())?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.ok().filter(|_| body.len() < BODY_LIMIT)? {
        body.extend(chunk);
    }
    let answer: Value = serde_json::from_slice(&body).ok()?;
    let pairs: Vec<(&str, &Value)> = match answer["flags"].as_array() {
        Some(listed) => {
            listed.iter().filter_map(|it| Some((it["name"].as_str()?, &it["value"]))).collect()
        }
        None => answer.as_object()?.iter().map(|(name, value)| (name.as_str(), value)).collect(),
    };
    let reading = |flag: &Flag| {
        let key = flag
            .probe_key
            .as_ref()
            .or(flag.env.as_ref())
            .or(flag.arg.as_ref())?
            .trim_start_matches('-');
        let (_, value) = pairs.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(Reading::of(flag, &value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    };
    Some(flags.iter().map(reading).collect())
}
