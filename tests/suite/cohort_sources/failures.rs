//! A source that fails changes nothing, and the message names the cause.

use serde_json::json;

use super::rig::{PLANTED, Rig, gzip, zstd};
use crate::support::{Export, Port, lines, members};

async fn loaded() -> Rig {
    let rig = Rig::start().await;
    rig.exports.put("/good", "ann\nbob\n");
    rig.assert_loads(&rig.lines_at("/good"), &["ann", "bob"]).await;
    rig
}

async fn assert_each_fails(cases: impl IntoIterator<Item = (Export, &str, &str)>) {
    let rig = loaded().await;
    let path = format!("/{PLANTED}");
    for (export, reason, words) in cases {
        rig.exports.serve(&path, export);
        rig.assert_fails(&rig.lines_at(&format!("{path}?key={PLANTED}")), reason, words).await;
    }
}

#[tokio::test]
async fn a_cut_download_changes_nothing() {
    let text = lines(&members(0..20_000));
    let half = |body: Vec<u8>| Export::new(body[..body.len() / 2].to_vec());
    let chunked = Export::new("4\r\nann\n\r\n").without_content_length();
    assert_each_fails([
        (Export::new(text.clone()).cut_after(100_000), "SourceCutShort", "connection ended"),
        (chunked.header("transfer-encoding", "chunked"), "SourceCutShort", "connection ended"),
        (half(gzip(&text)), "SourceCutShort", "stops in the middle"),
        (half(zstd(&text)).without_content_length(), "SourceCutShort", "stops in the middle"),
        (Export::new("ann\n").without_content_length(), "SourceInvalid", "Content-Length"),
    ])
    .await;
}

#[tokio::test]
async fn an_answer_that_is_no_export_changes_nothing() {
    let labelled = Export::new("Please log in").header("content-type", "text/html; charset=utf-8");
    let status = |status| Export::new("cat\n").status(status);
    assert_each_fails([
        (labelled, "SourceInvalid", "login"),
        (Export::new("<!doctype html>\n<title>Log in</title>"), "SourceInvalid", "login"),
        (Export::new(r#"{"error": "expired"}"#), "SourceInvalid", "this is JSON"),
        (Export::new(format!("cat\n{}", "x".repeat(3 << 20))), "SourceInvalid", "line 2"),
        (Export::new("").status(204), "SourceInvalid", "204"),
        (status(206), "SourceInvalid", "206"),
        (Export::new("").status(304), "SourceRefused", "304"),
        (status(302).header("location", &format!("/{PLANTED}")), "SourceRefused", "loop"),
        (status(401), "SourceAuthFailed", "credentials"),
        (status(404), "SourceNotFound", "404"),
        (status(503), "SourceUnreachable", "503"),
    ])
    .await;
}

#[tokio::test]
async fn a_missing_column_is_named_beside_those_that_are_there() {
    let rig = loaded().await;
    rig.exports.put("/table", "email;name\nc@example.com;cat\n");
    let source =
        json!({"http": {"url": rig.exports.url("/table"), "format": "CSV", "column": "id"}});

    rig.assert_fails(&source, "SourceInvalid", r#"["email", "name"]"#).await;
    assert!(rig.check(&source).await.failure().contains(r#"no column "id""#));
}

#[tokio::test]
async fn check_reads_no_further_than_the_first_member() {
    let rig = Rig::start().await;
    rig.exports.serve("/slow", Export::new(lines(&members(0..100))).stall_after(50));

    rig.check(&rig.lines_at("/slow")).await.success();

    assert_eq!(rig.redis.query::<usize>(&["DBSIZE"]).await, 0);
}

#[tokio::test]
async fn a_hung_source_times_out() {
    let rig = loaded().await;
    let mut source = rig.lines_at("/hung");
    source["timeout"] = "300ms".into();
    for export in [Export::hang(), Export::new("cat\ndan\neve\nfay\n").stall_after(12)] {
        rig.exports.serve("/hung", export);
        rig.assert_fails(&source, "SourceTimedOut", "raise the cohort's timeout").await;
    }
}

#[tokio::test]
async fn a_source_that_is_not_there_is_named() {
    let rig = loaded().await;
    let port = Port::reserve();
    let url = format!("http://127.0.0.1:{}/{PLANTED}", port.number());
    let closed = json!({"http": {"url": url, "format": "Lines"}});
    let file = |path| json!({"file": {"path": path, "format": "Lines"}});
    let secret =
        json!({"http": {"urlSecretRef": {"name": "gone", "key": "url"}, "format": "Lines"}});

    rig.assert_fails(&closed, "SourceUnreachable", "refused").await;
    rig.assert_fails(&file("gone.txt"), "SourceNotFound", "gone.txt").await;
    rig.assert_fails(&file("/dev/null"), "SourceInvalid", "not a regular file").await;
    rig.assert_fails(&secret, "SecretMissing", "gone").await;
}
