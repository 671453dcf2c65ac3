//! The `objectStore` source: against a real S3 server, and against stand-ins that show its requests.

use serde_json::{Value, json};

use super::rig::{PLANTED, Rig, gzip};
use crate::support::{Export, S3, lines, members};

fn signed(url: &str, endpoint: &str) -> Value {
    json!({"objectStore": {
        "url": url, "endpoint": endpoint, "format": "Lines", "credentialsSecretRef": {"name": "keys"},
    }})
}

fn object(body: &'static str) -> Export {
    Export::new(body)
        .header("etag", "\"1\"")
        .header("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT")
}

#[tokio::test]
async fn redis_follows_an_object_in_s3() {
    let (mut rig, s3) = tokio::join!(Rig::start(), S3::start());
    let keys = |secret: &str| json!({"AWS_ACCESS_KEY_ID": S3::ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": secret});
    rig.secret("keys", keys(S3::SECRET_KEY));
    let (key, url) = ("day=1/vip list.gz", "s3://exports/day=1/vip list.gz");
    let source = signed(url, &s3.endpoint);

    for model in [members(0..100), members(10..110)] {
        s3.put(key, gzip(lines(&model))).await;
        rig.assert_loads(&source, &model).await;
        rig.assert_loads(&source, &model).await;
    }
    s3.put("small", "ann\n".into()).await;
    rig.check(&signed("s3://exports/small", &s3.endpoint)).await.success();

    rig.assert_fails(&signed("s3://exports/gone", &s3.endpoint), "SourceNotFound", "404").await;
    rig.secret("keys", keys(&format!("not-{PLANTED}")));
    rig.assert_fails(&source, "SourceAuthFailed", "403").await;
    rig.secret("keys", json!({"AWS_ACCESS_KEY_ID": S3::ACCESS_KEY}));
    rig.assert_fails(&source, "SecretMissing", "AWS_SECRET_ACCESS_KEY").await;
}

#[tokio::test]
async fn every_provider_skips_an_unchanged_object_and_refuses_a_cut_one() {
    let mut rig = Rig::start().await;
    // A Google key that the library accepts without trading it for a token.
    let google =
        json!({"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true});
    let keys = json!({
        "AWS_ACCESS_KEY_ID": "me", "AWS_SECRET_ACCESS_KEY": PLANTED,
        "GOOGLE_SERVICE_ACCOUNT_KEY": google.to_string(),
        "AZURE_STORAGE_ACCOUNT_NAME": "me", "AZURE_STORAGE_ACCOUNT_KEY": "c2VzYW1l",
    });
    rig.secret("keys", keys);
    for scheme in ["s3", "gs", "az"] {
        let path = format!("/{scheme}/list");
        let source = signed(&format!("{scheme}:/{path}"), &rig.exports.url(""));
        rig.exports.serve(&path, object("cat\ndan\neve\n").cut_after(8));
        rig.assert_fails(&source, "SourceCutShort", "connection ended").await;
        rig.exports.serve(&path, object("").status(503));
        rig.assert_fails(&source, "SourceUnreachable", "503").await;

        // Another body under the same tag shows whether it was downloaded.
        for body in [scheme, "other"] {
            rig.exports.serve(&path, object(body));
            rig.assert_loads(&source, &[scheme]).await;
        }
    }
}
