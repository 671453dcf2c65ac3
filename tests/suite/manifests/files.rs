//! Files as people save them, and faults that say where they are and show no secret.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{VALID, check};
use crate::support::{Weir, repository};

const OK: &str = "CohortSync default/audiences: ok\n";

#[tokio::test]
async fn encodings_and_containers_make_no_difference() {
    let object: Value = serde_saphyr::from_str(VALID).unwrap();
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    let marked = format!("\u{feff}{VALID}");
    let files: [Vec<u8>; 7] = [
        VALID.replace('\n', "\r\n").into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("{other}\n---\n{VALID}").into(),
        format!("{other}\n{object:#}").into(),
        json!({"apiVersion": "v1", "kind": "List", "items": [other, object]}).to_string().into(),
    ];
    for file in files {
        assert_eq!(check(file).await.success(), OK);
    }
}

#[tokio::test]
async fn examples_pass() {
    let check =
        Weir::new(["check", "-f", "examples", "examples/local"]).current_dir(&repository(""));
    assert!(check.run().await.success().contains(OK));
}

#[tokio::test]
async fn every_fault_in_a_folder_is_printed_with_its_file_resource_and_field() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("a.yaml", VALID);
    write("b.yml", VALID);
    write("c.yaml", &(VALID.replace("audiences", "c") + "  interval: 1ms\n  prun: true\n"));
    write("d.yaml", "a: [");
    write("notes.txt", "not: [a manifest");

    let output = Weir::new(["check", "-f", "."]).current_dir(folder.path()).run().await.failure();

    for fault in [
        "./b.yml: CohortSync default/audiences: metadata.name: it is in ./a.yaml already",
        "./c.yaml: CohortSync default/c: spec.interval: write 1s or more",
        "./c.yaml: CohortSync default/c: spec.prun: unknown field",
        "./d.yaml: invalid YAML at line 1",
        "found 4 faults",
    ] {
        assert!(output.contains(fault), "no {fault:?} in {output}");
    }
}

#[tokio::test]
async fn files_with_no_weir_resource_are_an_error() {
    for file in ["", "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n"] {
        assert!(check(file).await.failure().contains("found no Weir resource"));
    }
}

#[tokio::test]
async fn names_that_would_leave_the_state_folder_are_refused() {
    for (name, field) in [("../up", "metadata.name"), ("a\n  namespace: ..", "metadata.namespace")]
    {
        assert!(check(VALID.replace("audiences", name)).await.failure().contains(field));
    }
}

#[tokio::test]
async fn faults_never_show_a_secret() {
    for fields in [
        "stringData: {password: 'hunter2}",
        "stringData:\n  password: hunter2: x",
        "stringData:\n  password: *hunter2",
        "stringData:\n  password: !!int hunter2",
        "stringData:\n  password: \"\\hunter2\"",
        "stringData:\n  password: {hunter2}",
        "stringData: {password:hunter2 : x}",
        "stringData: hunter2",
        "data: {password: hunter2!}",
    ] {
        let secret = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\n{fields}\n");
        let output = check(format!("{VALID}---\n{secret}")).await.failure();
        assert!(!output.contains("unter2"), "{output}");
    }
    let output = check(VALID.replace("redis://", "redis://me:hunter2@")).await.failure();
    assert!(!output.contains("hunter2"), "{output}");
}

#[tokio::test]
async fn file_may_have_20_000_documents_and_past_that_the_limit_is_named() {
    let other = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {a: b, c: d}}\ndata: {a: b, c: d}\n";
    check(VALID.to_owned() + &other.repeat(19_999)).await.success();
    let said = check(VALID.to_owned() + &other.repeat(20_000)).await.failure();
    assert!(said.contains("more than 20000 documents") && !said.contains("invalid"), "{said}");
}
