//! The manual keeps up with the product.

use std::fs;

use regex::Regex;
use serde_json::Value;
use weir::api::Reason;

use crate::support::{Weir, repository};

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// Each page's path and text.
fn pages() -> Vec<(String, String)> {
    let names = fs::read_dir(repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let paths = names
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"))
        .chain(["README.md".into()]);
    paths.map(|path| (path.clone(), read(&path))).collect()
}

fn all<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found.get(1).unwrap().as_str())
        .collect()
}

#[test]
fn every_reason_and_every_alert_has_its_row() {
    let (page, mut reasons) =
        (read("docs/reasons.md"), Vec::from_iter(Reason::ALL.iter().map(Reason::to_string)));
    let mut listed = all(r"(?m)^\| `(\w+)` \|", &page);
    listed.sort();
    reasons.sort();
    assert_eq!(listed, reasons);
    let (alerts, runbook) = (read("charts/weir/files/alerts.yaml"), read("docs/operations.md"));
    assert_eq!(all(r"alert: (\w+)", &alerts), all(r"(?m)^\| `(Weir\w+)` \|", &runbook));
}

#[test]
fn every_link_leads_somewhere() {
    for (path, text) in pages() {
        for link in all(r"\]\(([^)#:]+)[)#]", &text) {
            assert!(repository(&path).with_file_name(link).exists(), "{path} links to {link}");
        }
    }
}

#[tokio::test]
async fn every_whole_manifest_is_valid() {
    let (folder, mut count) = (tempfile::TempDir::new().unwrap(), 0);
    for (path, text) in pages() {
        for manifest in all(r"(?s)```yaml\n(apiVersion: weir.dev.*?)```", &text) {
            fs::write(folder.path().join("m.yaml"), manifest).unwrap();
            let checked = Weir::new(["check", "-f"]).arg(folder.path()).run().await;
            assert!(checked.status.success(), "{path}: {}", checked.stderr);
            count += 1;
        }
    }
    assert!(count >= 6);
}

#[tokio::test]
async fn every_weir_command_and_its_options_exist() {
    for (path, text) in pages() {
        for line in all(r"(?m)(?:^|`|\()weir ([a-z][^`#)\n]*)", &text) {
            let words: Vec<_> = line.split(' ').collect();
            let depth = if words[0] == "dead-letters"
                && words.get(1).is_some_and(|it| it.starts_with(char::is_lowercase))
            {
                2
            } else {
                1
            };
            let help = Weir::new(&words[..depth]).arg("--help").run().await;
            assert!(help.status.success(), "{path}: weir {line}");
            for option in words.iter().filter(|word| word.starts_with('-')) {
                assert!(help.stdout.contains(option), "{path}: weir {line}");
            }
        }
    }
}

#[tokio::test]
async fn field_reference_is_what_the_schemas_generate() {
    fn rows(schema: &Value, path: &str, page: &mut String) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}{name}{}", if field["type"] == "array" { "[]" } else { "" });
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&name.as_str().into()));
            let default = match &field["default"] {
                Value::Null | Value::Object(_) => {
                    if is_required {
                        "required".into()
                    } else {
                        String::new()
                    }
                }
                value => format!("`{}`", value.as_str().map_or(value.to_string(), str::to_owned)),
            };
            let choices = field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let choices: String = choices.map(|choice| format!(" `{choice}`")).collect();
            let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ");
            let is_shared = ["redis", "workers", "urlSecretRef", "passwordSecretRef", "tls"]
                .contains(&name.as_str());
            *page += &format!("| `{path}` | {default} | {meaning}{choices} |\n");
            if !is_shared {
                rows(field.get("items").unwrap_or(field), &format!("{path}."), page);
            }
        }
    }
    let folder = tempfile::TempDir::new().unwrap();
    Weir::new(["crds", "--json-schemas", "--output-dir"]).arg(folder.path()).run().await.success();
    let mut page = String::from(
        "# Fields\n\nEvery field of each spec, generated from the schemas. [Resources](resources.md) has the parts of `redis`,\n`workers` and an address.\n",
    );
    for kind in weir::all_kinds().iter().map(|kind| kind.api_resource().kind) {
        let schema =
            fs::read(folder.path().join(format!("{}_v1alpha1.json", kind.to_lowercase()))).unwrap();
        let spec = serde_json::from_slice::<Value>(&schema).unwrap()["properties"]["spec"].take();
        assert_eq!(spec["additionalProperties"], false);
        page += &format!("\n## {kind}\n\n| Field | Default | Meaning |\n|---|---|---|\n");
        rows(&spec, "", &mut page);
    }
    if std::env::var_os("WEIR_WRITE_DOCS").is_some() {
        fs::write(repository("docs/fields.md"), &page).unwrap();
    }
    assert!(
        read("docs/fields.md") == page,
        "docs/fields.md is out of date: run this test with WEIR_WRITE_DOCS=1"
    );
}
