//! The API server's record of write requests.

use std::{fs, path::PathBuf};

use serde_json::Value;

/// One request to create, update, patch or delete, whether or not it changed anything.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiWrite {
    pub verb: String,
    pub uri: String,
    pub user: String,
    pub user_agent: String,
    pub code: u64,
}

pub struct AuditLog(pub(super) PathBuf);

impl AuditLog {
    /// Every write so far, oldest first, except the API server's own.
    pub fn writes(&self) -> Vec<ApiWrite> {
        let log = fs::read_to_string(&self.0).expect("the audit log");
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(parse).collect()
    }
}

fn parse(line: &str) -> ApiWrite {
    let event: Value = serde_json::from_str(line).unwrap();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    ApiWrite {
        verb: text(&event["verb"]),
        uri: text(&event["requestURI"]),
        user: text(&event["user"]["username"]),
        user_agent: text(&event["userAgent"]),
        code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
