//! Manifests as `weir check` and `weir run` read them, and the definitions that judge them.

mod crds;
mod files;
mod generated;
mod run;
mod verdicts;

use std::fs;

use tempfile::TempDir;

use crate::support::{Finished, Weir};

const VALID: &str = "\
apiVersion: weir.dev/v1alpha1
kind: CohortSync
metadata:
  name: audiences
spec:
  redis: {url: 'redis://127.0.0.1:1'}
  cohorts:
    - id: vip
      http: {url: 'http://127.0.0.1:1/vip', format: Lines}
";

/// Runs `weir check` on one file, `manifest.yaml`.
async fn check(content: impl AsRef<[u8]>) -> Finished {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("manifest.yaml"), content).unwrap();
    Weir::new(["check", "-f", "manifest.yaml"]).current_dir(folder.path()).run().await
}
