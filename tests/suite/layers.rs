//! The direction of imports, which `docs/architecture.md` describes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::support::repository;

/// Each folder of `src/`, and the others that it may use.
const LAYERS: [(&str, &[&str]); 8] = [
    ("api", &[]),
    ("store", &["api"]),
    ("engine", &["api", "store"]),
    ("kinds", &["api", "store", "engine"]),
    ("manifest", &["api", "store", "engine"]),
    ("host", &["api", "store", "engine", "manifest"]),
    ("operator", &["api", "store", "engine", "host"]),
    ("cli", &["api", "engine", "kinds", "manifest", "host", "operator"]),
];

/// Each Rust file under `folder`, without its comments and its tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code: Vec<_> = lines.filter(|line| !line.trim().starts_with("//")).collect();
            found.push((path, code.join("\n")));
        }
    }
    found
}

/// Asserts that no file in `folder`, but those under `except`, matches `pattern`.
fn assert_absent(folder: &str, except: &[&str], pattern: &str) {
    let (pattern, files) = (Regex::new(pattern).unwrap(), sources(&repository(folder)));
    assert!(!files.is_empty(), "{folder} has no source");
    for (path, code) in files {
        let is_excepted = except.iter().any(|it| path.starts_with(repository(folder).join(it)));
        let found = pattern.find(&code).filter(|_| !is_excepted).map(|it| it.as_str());
        assert_eq!(found, None, "in {}", path.display());
    }
}

#[test]
fn each_layer_uses_only_those_below_it() {
    for (layer, allowed) in LAYERS {
        let others = LAYERS.iter().map(|(name, _)| *name);
        let above: Vec<_> = others.filter(|it| *it != layer && !allowed.contains(it)).collect();
        let above = above.join("|");
        // A path, or the start of an entry in `use crate::{..}`.
        let pattern = format!(r"crate::({above})\b|use crate::\{{([^;]*(, |\n    ))?({above})::");
        assert_absent(&format!("src/{layer}"), &[], &pattern);
    }
}

#[test]
fn no_kind_uses_another_and_shared_code_names_none() {
    let kinds = ["cohort", "flush", "budget", "handoff"];
    for kind in kinds {
        let others = kinds.iter().filter(|it| **it != kind).copied().collect::<Vec<_>>().join("|");
        assert_absent(&format!("src/kinds/{kind}"), &[], &format!(r"\b({others})::"));
    }
    let names = "(?i)cohort|buffer_?flush|sink_?budget|handoff|flag_?rollout";
    for folder in ["store", "engine", "manifest", "host", "operator"] {
        // The commands of all kinds are one type, since they travel in one annotation.
        assert_absent(&format!("src/{folder}"), &["rollout", "command.rs"], names);
    }
    assert_absent("src/operator", &["mod.rs", "rollout"], r"rollout::");
    assert_absent("src/operator", &["mod.rs", "workers"], r"workers::");
}
