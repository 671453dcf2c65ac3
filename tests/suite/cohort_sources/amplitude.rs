//! The `amplitude` source, against a local server that answers as the download API does.

use serde_json::{Value, json};

use super::rig::{PLANTED, Rig};
use crate::support::{Export, members};

const PATH: &str = "/sdk/v1/cohort/abc";

async fn start() -> (Rig, Value) {
    let mut rig = Rig::start().await;
    rig.secret("keys", json!({"apiKey": "me", "secretKey": PLANTED}));
    let url = rig.exports.url("/");
    (
        rig,
        json!({"amplitude": {"cohortId": "abc", "url": url, "credentialsSecretRef": {"name": "keys"}}}),
    )
}

fn document(modified: u64, size: usize, ids: &[String]) -> Export {
    let cohort = json!({
        "cohortId": "abc", "groupType": "User", "lastModified": modified, "size": size, "memberIds": ids,
    });
    Export::new(cohort.to_string())
}

#[tokio::test]
async fn a_cohort_is_downloaded_only_when_amplitude_has_a_newer_one() {
    let (rig, source) = start().await;
    let (first, second) = (members(0..10_000), members(100..10_100));

    rig.exports.serve(PATH, document(17, first.len(), &first));
    rig.assert_loads(&source, &first).await;
    rig.exports.serve(PATH, Export::new("").status(204));
    rig.assert_loads(&source, &first).await;
    rig.exports.serve(PATH, document(18, second.len(), &second));
    rig.assert_loads(&source, &second).await;

    let requests = rig.exports.requests(PATH);
    assert_eq!(requests[0].header("authorization"), Some("Basic bWU6cGxhbnRlZC1zM2NyM3Q="));
    assert_eq!(requests[0].query.as_deref(), Some("maxCohortSize=2147483647"));
    assert_eq!(requests[1].query.as_deref(), Some("maxCohortSize=2147483647&lastModified=17"));
}

#[tokio::test]
async fn an_answer_without_the_whole_cohort_changes_nothing() {
    let (rig, source) = start().await;
    let status = |status| Export::new("").status(status);
    rig.exports.serve(PATH, status(204));
    rig.assert_fails(&source, "SourceInvalid", "204").await;
    rig.exports.serve(PATH, document(1, 2, &members(0..2)));
    rig.assert_loads(&source, &members(0..2)).await;

    let three = |size| document(2, size, &members(5..8));
    for (answer, reason, words) in [
        (three(4), "SourceCutShort", "announced 4 members and sent 3"),
        (three(3).without_content_length().cut_after(80), "SourceCutShort", "stops in the middle"),
        (Export::new(r#"{"error": "no"}"#), "SourceInvalid", "not a cohort"),
        (status(202), "SourceUnreachable", "not ready"),
        (status(401), "SourceAuthFailed", "401"),
        (status(413), "SourceRefused", "larger"),
    ] {
        rig.exports.serve(PATH, answer);
        rig.assert_fails(&source, reason, words).await;
    }
}
