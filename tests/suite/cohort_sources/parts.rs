//! Exports in parts: in a folder, and in a real S3 server.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use super::rig::{Rig, cohort, gzip};
use crate::support::{Indexes, S3, lines, members};

fn parts(path: &str) -> Value {
    json!({"file": {"path": path, "format": "CSV", "column": "id"}})
}

/// Writes a file in the folder `out`, as of so many minutes ago.
fn put(rig: &Rig, name: &str, contents: impl AsRef<[u8]>, minutes: u64) {
    let path = rig.path("out").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(60 * minutes))
        .unwrap();
}

#[tokio::test]
async fn folder_is_read_whole_without_its_hidden_files() {
    let rig = Rig::start().await;
    put(&rig, "part-0.csv", "id,n\nann,1", 9);
    put(&rig, "part-1.csv.gz", gzip("n,id\n2,bob\n"), 9);
    put(&rig, "part-2.csv", "", 9);
    put(&rig, ".part-0.csv.crc", [0xff, 0], 9);
    put(&rig, "_metadata/x", "id\neve", 9);
    rig.assert_loads(&parts("out"), &["ann", "bob"]).await;
    rig.check(&parts("out/")).await.success();
    rig.assert_loads(&parts("out/p*.csv"), &["ann"]).await;

    rig.assert_fails(&parts("out/*.tsv"), "SourceNotFound", "no part").await;
    rig.assert_fails(&parts("out/part-2*"), "SourceInvalid", "empty").await;
    put(&rig, "part-3.csv", "id,n\ncat\n", 9);
    rig.assert_fails(&parts("out"), "SourceInvalid", "part \"part-3.csv\", line 2").await;
    put(&rig, "day=1/part-0.csv", "id\ndan", 9);
    rig.assert_fails(&parts("out"), "SourceInvalid", "day=1").await;
}

#[tokio::test]
async fn export_that_is_being_written_again_is_not_published_however_long_that_takes() {
    let (rig, source) = (Rig::start().await, parts("out"));
    put(&rig, "part-0", "id\nann", 90);
    put(&rig, "part-1", "id\nbob", 90);
    put(&rig, "_SUCCESS", "", 80);
    rig.assert_loads(&source, &["ann", "bob"]).await;

    fs::remove_file(rig.path("out/part-1")).unwrap();
    rig.assert_fails(&source, "SourceUnfinished", "_SUCCESS has not").await;
    put(&rig, "part-0", "id\namy", 70);
    rig.assert_fails(&source, "SourceUnfinished", "newer than _SUCCESS").await;
    fs::remove_file(rig.path("out/_SUCCESS")).unwrap();
    rig.assert_fails(&source, "SourceUnfinished", "which the last version had").await;
    // A repair must not forget that.
    rig.redis.query::<()>(&["SADD", "a:cohort:vip", "stray"]).await;
    rig.assert_fails(&source, "SourceUnfinished", "which the last version had").await;
    put(&rig, "part-1", "id\nben", 60);
    put(&rig, "_temporary/0/part-2", "id\ncat", 60);
    put(&rig, "_SUCCESS", "", 50);
    rig.assert_fails(&source, "SourceUnfinished", "_temporary").await;

    fs::remove_dir_all(rig.path("out/_temporary")).unwrap();
    rig.assert_loads(&source, &["amy", "ben"]).await;
}

#[tokio::test]
async fn fresh_parts_with_no_marker_must_stand_still() {
    let (rig, mut source) = (Rig::start().await, parts("out/*"));
    source["file"]["settleTime"] = "4s".into();
    put(&rig, "0", "id\nann", 0);
    let mut weir = rig.weir(&["run", "--once"], &[cohort("vip", &source)]).spawn();
    weir.wait_for_output("to settle").await;
    put(&rig, "1", "id\nbob", 0);

    assert!(weir.wait().await.failure().contains("SourceUnfinished"));
    assert!(!rig.redis.query::<bool>(&["EXISTS", "a:cohort:vip"]).await);
    rig.assert_loads(&source, &["ann", "bob"]).await;
}

#[tokio::test]
async fn part_that_appears_during_the_read_fails_it() {
    let rig = Rig::start().await;
    put(&rig, "part-1", "id\n".to_owned() + &lines(&members([0])).repeat(2_000_000), 9);
    put(&rig, "_SUCCESS", "", 8);
    let mut weir = rig.weir(&["run", "--once"], &[cohort("vip", &parts("out"))]).spawn();
    let is_reading = || {
        let mut open = fs::read_dir(format!("/proc/{}/fd", weir.pid())).unwrap().flatten();
        open.any(|file| fs::read_link(file.path()).is_ok_and(|path| path.ends_with("part-1")))
    };
    crate::support::eventually("the part to be open", async || {
        crate::support::ensure(is_reading(), "it is not")
    })
    .await;
    put(&rig, "part-0", "id\nann", 9);

    assert!(weir.wait().await.failure().contains("have just changed"));
    assert!(!rig.redis.query::<bool>(&["EXISTS", "a:cohort:vip"]).await);
}

#[tokio::test]
async fn parts_in_s3_are_found_by_a_star_or_a_folder() {
    let (mut rig, s3) = tokio::join!(Rig::start(), S3::start());
    rig.secret(
        "keys",
        json!({"AWS_ACCESS_KEY_ID": S3::ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": S3::SECRET_KEY}),
    );
    let source = |key: &str| {
        json!({"objectStore": {
            "url": format!("s3://exports/{key}"), "endpoint": s3.endpoint, "format": "Lines",
            "credentialsSecretRef": {"name": "keys"}, "settleTime": "1s",
        }})
    };
    for (key, body) in [
        ("d=1/a 0", "ann"),
        ("d=1/a 1", "bob"),
        ("d=1/b", "cat"),
        ("d=1/_SUCCESS", ""),
        ("d=10/a", "eve"),
        ("top-0", "tom"),
    ] {
        s3.put(key, body.into()).await;
    }
    rig.assert_loads(&source("top-*"), &["tom"]).await;
    rig.assert_loads(&source("d=1/a*"), &["ann", "bob"]).await;
    rig.assert_loads(&source("d=1/"), &["ann", "bob", "cat"]).await;
    rig.assert_fails(&source("d=2"), "SourceNotFound", "end url with /").await;

    s3.put("d=1/b", "cy".into()).await;
    rig.assert_fails(&source("d=1/"), "SourceUnfinished", "_SUCCESS").await;
    s3.put("d=1/_SUCCESS", "again".into()).await;
    rig.weir(&["run", "--once"], &[cohort("vip", &source("d=1/"))]).run().await.success();
    Indexes::new(&rig.redis, "a", "vip").assert_equal(&["ann", "bob", "cy"]).await;
}

#[tokio::test]
async fn export_that_was_held_is_not_published_once_it_is_half_deleted() {
    let (rig, mut source) = (Rig::start().await, parts("out"));
    source["growthLimit"] = json!({"percent": 20});
    let part =
        |number: usize| "id\n".to_owned() + &lines(&members(number * 200..number * 200 + 200));
    (0..3).for_each(|number| put(&rig, &number.to_string(), part(number), 90));
    put(&rig, "_SUCCESS", "", 80);
    rig.assert_loads(&source, &members(0..600)).await;
    put(&rig, "3", part(3), 70);
    put(&rig, "_SUCCESS", "", 60);
    rig.assert_fails(&source, "GrowthHeld", "800").await;

    fs::remove_file(rig.path("out/0")).unwrap();
    rig.assert_fails(&source, "SourceUnfinished", "_SUCCESS has not").await;

    fs::remove_file(rig.path("out/_SUCCESS")).unwrap();
    source["file"]["settleTime"] = "1s".into();
    rig.assert_loads(&source, &members(200..800)).await;
}
