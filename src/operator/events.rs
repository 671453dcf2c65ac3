//! Events, which mark transitions of status.

use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};

use super::setback::Setback;
use crate::api::{Condition, ConditionType, Reason, Severity, Status, Truth};

/// The API server refuses a longer note.
const NOTE_LIMIT: usize = 1024;

#[derive(Debug)]
pub(crate) struct Transition<'a> {
    /// The condition that changed, or `Notice`.
    action: &'static str,
    warning: bool,
    reason: &'a str,
    message: &'a str,
}

/// The transitions from one status to the next. A new message alone is not one.
pub(crate) fn between<'a>(previous: &Status, current: &'a Status) -> Vec<Transition<'a>> {
    let changed = |type_| {
        let before = previous.condition(type_);
        let same = |now: &Condition| before.is_some_and(|before| before.reason == now.reason);
        let first_unknown = |now: &Condition| before.is_none() && now.status == Truth::Unknown;
        current.condition(type_).filter(|now| !same(now) && !first_unknown(now))
    };
    let transition = |action, warning, condition: &'a Condition| Transition {
        action,
        warning,
        reason: &condition.reason,
        message: &condition.message,
    };
    // Stalled repeats the reason of Ready, so one Event stands for both.
    let stalled = changed(ConditionType::Stalled).map(|now| transition("Stalled", true, now));
    let ready = changed(ConditionType::Ready).map(|now| transition("Ready", is_trouble(now), now));
    let safe =
        changed(ConditionType::Safe).map(|now| transition("Safe", now.status == Truth::False, now));
    let notice =
        current.last_notice.as_ref().filter(|_| current.last_notice != previous.last_notice);
    let notice = notice.map(|notice| Transition {
        action: "Notice",
        warning: true,
        reason: &notice.reason,
        message: &notice.message,
    });
    [notice, safe, stalled.or(ready)].into_iter().flatten().collect()
}

fn is_trouble(condition: &Condition) -> bool {
    let reason = Reason::ALL.iter().find(|reason| reason.to_string() == condition.reason);
    reason.is_some_and(|it| it.severity() >= Severity::Retrying && *it != Reason::WorkerStarting)
}

impl Transition<'_> {
    /// Logs the transition and creates its Event. kube's recorder is not used, because it would
    /// fold this into an earlier Event of the same reason and keep the earlier message.
    pub(crate) async fn publish(
        &self,
        client: &Client,
        regarding: &ObjectReference,
    ) -> Result<(), Setback> {
        let Self { action, warning, reason, message } = *self;
        let [kind, namespace, name] = [&regarding.kind, &regarding.namespace, &regarding.name]
            .map(|part| part.as_deref().unwrap_or_default());
        tracing::info!(%kind, resource = %format!("{namespace}/{name}"), %action, %reason, "{message}");

        let now = Timestamp::now();
        let name = format!("{name}.{:x}", now.as_nanosecond());
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..Default::default() },
            event_time: Some(MicroTime(now)),
            regarding: Some(regarding.clone()),
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            action: Some(action.into()),
            reason: Some(reason.into()),
            note: Some(message[..message.floor_char_boundary(NOTE_LIMIT)].into()),
            reporting_controller: Some("weir.dev/operator".into()),
            reporting_instance: Some("weir".into()),
            ..Default::default()
        };
        let api = Api::namespaced(client.clone(), namespace);
        match api.create(&PostParams::default(), &event).await {
            // A namespace that is being deleted takes nothing new, and nobody would read it.
            Err(kube::Error::Api(status)) if status.message.contains("is being terminated") => {
                Ok(())
            }
            created => {
                created.map(drop).map_err(|error| Setback::of_request("create an Event", error))
            }
        }
    }
}
