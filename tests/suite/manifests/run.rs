//! `weir run` and `weir check --connect` as hosts: Secrets, local files, exit codes and signals.

use std::fs;

use tempfile::TempDir;

use crate::support::{Export, Exports, Indexes, Redis, Signal, Weir, ensure, eventually};

/// A folder with a manifest, its Secret, and the file `members.txt`.
fn project(redis: &Redis, secret: &str, source: &str) -> TempDir {
    let manifest = format!(
        "apiVersion: weir.dev/v1alpha1
kind: CohortSync
metadata: {{name: audiences}}
spec:
  redis: {{url: '{}', passwordSecretRef: {{name: redis, key: password}}}}
  cohorts: [{{id: vip, {source}}}]
---
apiVersion: v1
kind: Secret
metadata: {{name: redis}}
{secret}
",
        redis.url()
    );
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("weir.yaml"), manifest).unwrap();
    fs::write(folder.path().join("members.txt"), "ann\nbob\n").unwrap();
    folder
}

const FILE: &str = "file: {path: members.txt, format: Lines}";
const PASSWORD: &str = "data: {password: c2VzYW1l}";

fn weir(args: &[&str], project: &TempDir) -> Weir {
    Weir::new(args).arg("-f").arg(project.path())
}

#[tokio::test]
async fn run_once_reads_a_file_beside_the_manifest_and_leaves_no_temporary_files() {
    let redis = Redis::options().password("sesame").start().await;
    let (project, temporary) = (project(&redis, PASSWORD, FILE), TempDir::new().unwrap());

    let run = weir(&["run", "--once"], &project).env("TMPDIR", temporary.path()).run().await;

    assert!(run.success().starts_with("CohortSync default/audiences: "));
    Indexes::new(&redis, "audiences", "vip").assert_equal(&["ann", "bob"]).await;
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn one_off_commands_print_the_reason_and_exit_1() {
    let redis = Redis::options().password("sesame").start().await;
    let project = project(&redis, "stringData: {password: hunter2}", FILE);

    for command in [["run", "--once"], ["check", "--connect"]] {
        let outcome = weir(&command, &project).run().await;
        assert_eq!(outcome.status.code(), Some(1));
        assert!(outcome.stderr.contains("RedisAuthFailed: CohortSync default/audiences: "));
        assert!(!outcome.output().contains("hunter2"));
    }
}

#[tokio::test]
async fn interrupted_run_once_exits_1() {
    let (redis, exports) =
        (Redis::options().password("sesame").start().await, Exports::start().await);
    exports.serve("/vip", Export::hang());
    let source = format!("http: {{url: '{}', format: Lines}}", exports.url("/vip"));
    let project = project(&redis, PASSWORD, &source);
    let mut run = weir(&["run", "--once"], &project).spawn();
    eventually("a request", async || ensure(!exports.requests("/vip").is_empty(), "none")).await;

    run.signal(Signal::INT);

    let outcome = run.wait().await;
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.stderr.contains("error: interrupted"), "{}", outcome.stderr);
}

#[tokio::test]
async fn two_runs_never_share_a_state_folder_and_both_stop_on_sigterm() {
    let redis = Redis::options().password("sesame").start().await;
    let (project, state) = (project(&redis, PASSWORD, FILE), TempDir::new().unwrap());
    let start = || weir(&["run"], &project).arg("--state-dir").arg(state.path()).spawn();

    let mut first = start();
    first.wait_for_output("reason=Working").await;
    let mut second = start();
    second.wait_for_output("using a temporary folder").await;

    second.terminate().await.success();
    first.terminate().await.success();
}
