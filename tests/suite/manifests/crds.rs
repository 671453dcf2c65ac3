//! The files in `crds/` are what the types generate.

use std::{collections::BTreeMap, ffi::OsString, fs, path::Path};

use tempfile::TempDir;

use crate::support::{Weir, repository};

fn files(folder: &Path) -> BTreeMap<OsString, String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read_to_string(entry.path()).unwrap())).collect()
}

#[tokio::test]
async fn crd_files_have_not_drifted_from_the_types() {
    let generated = TempDir::new().unwrap();
    Weir::new(["crds", "--output-dir"]).arg(generated.path()).run().await.success();

    assert!(
        files(generated.path()) == files(&repository("crds")),
        "crds/ is out of date: run `cargo run -- crds --output-dir crds`"
    );
}
