//! From paths to JSON values: folders, encodings, YAML streams and Lists.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

use super::Fault;
use crate::engine::ResourceId;

/// The most YAML documents in one file.
const DOCUMENT_LIMIT: usize = 20_000;
/// The most keys and values in one file. It leaves room for that many full-size manifests.
const NODE_LIMIT: usize = 5_000_000;

/// One object, as it was written.
pub(super) struct Document {
    pub file: String,
    pub folder: PathBuf,
    /// Its place among the file's objects, from 1.
    pub number: usize,
    pub value: Value,
}

impl Document {
    pub(super) fn id(&self) -> ResourceId {
        let text = |field| self.value["metadata"][field].as_str().filter(|text| !text.is_empty());
        ResourceId {
            namespace: text("namespace").unwrap_or("default").into(),
            name: text("name").unwrap_or_default().into(),
        }
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.value["kind"].as_str(), self.id()) {
            (Some(kind), id) if !id.name.is_empty() => write!(f, "{}: {kind} {id}", self.file),
            _ => write!(f, "{}: document {}", self.file, self.number),
        }
    }
}

/// Every object under `paths`, and a fault for each file that cannot be read.
pub(super) fn read(paths: &[PathBuf]) -> (Vec<Document>, Vec<Fault>) {
    let (mut documents, mut faults) = (Vec::new(), Vec::new());
    for path in paths {
        let files = files_under(path).unwrap_or_else(|error| {
            faults.push(Fault { place: label(path), message: error.to_string() });
            Vec::new()
        });
        for file in files {
            match read_file(&file) {
                Ok(found) => documents.extend(found),
                Err(message) => faults.push(Fault { place: label(&file), message }),
            }
        }
    }
    (documents, faults)
}

pub(super) fn label(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Like kubectl, this takes a folder's manifests by their extension and does not descend.
fn files_under(path: &Path) -> io::Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let extension = file.extension().and_then(|extension| extension.to_str());
        matches!(extension, Some("yaml" | "yml" | "json")) && !file.is_dir()
    });
    files.sort();
    Ok(files)
}

fn read_file(path: &Path) -> Result<Vec<Document>, String> {
    let text = read_text(path).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => "this is not UTF-8 text: save it as UTF-8".into(),
        _ => error.to_string(),
    })?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let document = |(value, number)| Document {
        file: label(path),
        folder: folder.unwrap_or(Path::new(".")).into(),
        number,
        value,
    };
    Ok(parse(&text)?.into_iter().flat_map(items).zip(1..).map(document).collect())
}

fn read_text(path: &Path) -> io::Result<String> {
    let bytes: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    io::read_to_string(DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes))
}

fn parse(text: &str) -> Result<Vec<Value>, String> {
    // JSON objects one after another, as jq prints them, are not YAML.
    if let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(values);
    }
    // As kubectl reads it: `no` is false, 010 is 8, and a repeated key replaces the earlier one.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        // A snippet could show a Secret.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: DOCUMENT_LIMIT,
            max_nodes: NODE_LIMIT,
            max_events: 3 * NODE_LIMIT,
            // One anchor may serve every cohort of a resource. The limit on nodes bounds what it grows to.
            enforce_alias_anchor_ratio: false,
            max_merge_keys: NODE_LIMIT,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| describe(&error))
}

/// Most of the parser's errors quote the text at fault, so only those that cannot are passed on.
fn describe(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::{Error, budget::BudgetBreach};
    let cause = match error {
        Error::Budget { breach: BudgetBreach::Documents { .. }, .. } => {
            return format!("it has more than {DOCUMENT_LIMIT} documents: split it");
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            return format!("it has more than {NODE_LIMIT} keys and values: split it");
        }
        // A character that it did not expect follows in backticks.
        Error::ExternalMessage { msg, .. } => msg.split('`').next().unwrap_or_default(),
        Error::NonFiniteFloat { .. } => "this reads as a number out of range: put it in quotes",
        Error::UnknownAnchor { .. } => "no such anchor: put a value that starts with * in quotes",
        Error::Budget { .. } => "it is too large or too deeply nested",
        _ => "check the indentation, and put the value in quotes",
    };
    let place =
        error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
    format!("invalid YAML{}: {}", place.unwrap_or_default(), cause.trim_end_matches([' ', ':']))
}

/// The objects in a document: none in an empty one, and several in a List.
fn items(mut value: Value) -> Vec<Value> {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    if let Some(Value::Array(list)) = value.get_mut("items").filter(|_| is_list) {
        return list.drain(..).flat_map(items).collect();
    }
    if value.is_null() { Vec::new() } else { vec![value] }
}
