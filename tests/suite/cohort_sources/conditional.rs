//! What goes into an HTTP request: conditions that skip an unchanged export, and credentials.

use serde_json::json;

use super::rig::{PLANTED, Rig};
use crate::support::{Export, Exports};

const MONDAY: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
const TUESDAY: &str = "Tue, 02 Jan 2024 00:00:00 GMT";
const FRIDAY: &str = "Fri, 05 Jan 2024 00:00:00 GMT";

fn redirect(to: &str) -> Export {
    Export::new("").status(302).header("location", to)
}

fn last_header(rig: &Rig, path: &str, name: &str) -> Option<String> {
    rig.exports.requests(path).last().unwrap().header(name).map(str::to_owned)
}

#[tokio::test]
async fn an_unchanged_etag_is_not_downloaded_until_the_column_is_edited() {
    let rig = Rig::start().await;
    let serve = |body, tag| rig.exports.serve("/t", Export::new(body).header("etag", tag));
    let column =
        |name| json!({"http": {"url": rig.exports.url("/t"), "format": "CSV", "column": name}});
    serve("id,name\n1,ann\n", "\"1\"");
    rig.assert_loads(&column("id"), &["1"]).await;

    // Another body under the same tag shows whether it was downloaded.
    serve("id,name\n2,bob\n", "\"1\"");
    rig.assert_loads(&column("id"), &["1"]).await;
    rig.assert_loads(&column("name"), &["bob"]).await;

    serve("id,name\n3,cat\n", "\"2\"");
    rig.assert_loads(&column("name"), &["cat"]).await;
}

#[tokio::test]
async fn last_modified_is_trusted_only_once_its_second_has_passed() {
    let rig = Rig::start().await;
    let source = rig.lines_at("/l");
    let dated =
        |body, sent| Export::new(body).header("last-modified", TUESDAY).header("date", sent);
    rig.exports.serve("/l", dated("ann\n", TUESDAY));
    rig.assert_loads(&source, &["ann"]).await;

    rig.exports.serve("/l", dated("bob\n", FRIDAY));
    rig.assert_loads(&source, &["bob"]).await;
    assert_eq!(last_header(&rig, "/l", "if-modified-since"), None);

    rig.exports.serve("/l", dated("", FRIDAY).status(304));
    rig.assert_loads(&source, &["bob"]).await;
    assert_eq!(last_header(&rig, "/l", "if-modified-since").as_deref(), Some(TUESDAY));

    // An older file has taken its place. This server can only say 304, even when asked outright.
    rig.exports.serve("/l", Export::new("").status(304).header("last-modified", MONDAY));
    rig.assert_fails(&source, "SourceRefused", "304").await;
    assert_eq!(last_header(&rig, "/l", "if-modified-since"), None);
}

#[tokio::test]
async fn a_redirect_to_another_file_is_downloaded_even_with_the_same_etag() {
    let rig = Rig::start().await;
    for (path, member) in [("/first", "ann"), ("/second", "bob")] {
        rig.exports.serve(path, Export::new(member).header("etag", "\"1\""));
        rig.exports.serve("/latest", redirect(path));
        rig.assert_loads(&rig.lines_at("/latest"), &[member]).await;
    }

    rig.exports.serve("/latest", redirect("/second?signature=new"));
    rig.assert_loads(&rig.lines_at("/latest"), &["bob"]).await;
    assert_eq!(last_header(&rig, "/second", "if-none-match").as_deref(), Some("\"1\""));
}

#[tokio::test]
async fn credentials_reach_their_own_server_and_no_other() {
    let mut rig = Rig::start().await;
    let other = Exports::start().await;
    rig.exports.serve("/start", redirect(&other.url("/hop")));
    other.serve("/hop", redirect("/end"));
    other.put("/end", "ann\n");
    rig.secret("login", json!({"word": PLANTED}));
    let key = json!({"name": "login", "key": "word"});
    let (mut bearer, mut basic) = (rig.lines_at("/start"), rig.lines_at("/start"));
    bearer["http"]["bearerTokenSecretRef"] = key.clone();
    basic["http"]["username"] = "me".into();
    basic["http"]["passwordSecretRef"] = key;

    for (source, sent) in
        [(bearer, "Bearer planted-s3cr3t"), (basic, "Basic bWU6cGxhbnRlZC1zM2NyM3Q=")]
    {
        rig.assert_loads(&source, &["ann"]).await;
        assert_eq!(last_header(&rig, "/start", "authorization").as_deref(), Some(sent));
    }

    for request in [other.requests("/hop"), other.requests("/end")].concat() {
        assert_eq!((request.header("authorization"), request.header("referer")), (None, None));
    }
}
