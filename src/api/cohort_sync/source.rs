//! Where a cohort's members come from.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, transform::Transform};
use serde::{Deserialize, Serialize};

use crate::api::{Duration, Endpoint, SecretKeyRef, SecretRef, Tls, rules::rule};

/// How an export is laid out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    /// Lines, CSV, JSONLines or Parquet. The first three may be compressed with gzip or zstd.
    pub format: Format,
    /// The column or the JSON field that holds the members.
    #[schemars(length(min = 1, max = 256))]
    pub column: Option<String>,
    /// Backslash, for a CSV that escapes as Spark, Redshift and MySQL do.
    pub escape: Option<Escape>,
    /// Ids that look like a tool's markers, such as NULL or Total, and are members all the same.
    #[schemars(length(max = 32), inner(length(min = 1, max = 256)))]
    pub real_ids: Option<Vec<String>>,
}

/// How a CSV writes a quote inside a cell, if not by doubling it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Escape {
    Backslash,
}

impl Layout {
    /// Each source applies these itself: of several flattened types, only the first keeps its rules.
    fn rules(schema: &mut Schema) {
        let needed = "name the column that holds the members";
        let unwanted = "Lines has no columns: set format to CSV or JSONLines, or remove column";
        rule("!(self.format in ['CSV', 'Parquet']) || has(self.column)", needed)
            .at("column")
            .transform(schema);
        rule("self.format == 'CSV' || !has(self.escape)", "only CSV has escapes: remove escape")
            .at("escape")
            .transform(schema);
        rule("self.format != 'Lines' || !has(self.column)", unwanted)
            .at("column")
            .transform(schema);
    }
}

/// The syntax of an export.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    Lines,
    #[serde(rename = "CSV")]
    Csv,
    #[serde(rename = "JSONLines")]
    JsonLines,
    Parquet,
}

/// An export served over HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = Endpoint::schemes(["http", "https"]),
    transform = Layout::rules,
    transform = Endpoint::token_or_password(),
)]
pub struct HttpSource {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// A token to send as `Authorization: Bearer`.
    pub bearer_token_secret_ref: Option<SecretKeyRef>,
    #[serde(flatten)]
    pub layout: Layout,
}

impl HttpSource {
    pub(super) fn secret_names(&self) -> impl Iterator<Item = &String> {
        let token = self.bearer_token_secret_ref.iter().map(|key| &key.name);
        self.endpoint.secret_names().chain(token)
    }
}

/// A query that returns one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = Endpoint::schemes(["postgres", "postgresql"]))]
pub struct PostgresSource {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// One statement that returns one column. It runs in a read-only transaction.
    #[schemars(length(min = 1, max = 65536))]
    pub query: String,
}

/// A query of ClickHouse, over HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = Endpoint::schemes(["http", "https"]))]
pub struct ClickHouseSource {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// One SELECT that returns one column, with no FORMAT.
    #[schemars(length(min = 1, max = 65536))]
    pub query: String,
}

/// An export in S3, Google Cloud Storage or Azure Blob Storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Layout::rules)]
pub struct ObjectStoreSource {
    /// `s3://BUCKET/KEY`, `gs://BUCKET/KEY` or `az://CONTAINER/KEY`. For an export in parts, end it
    /// with `/`, or put a `*` in its last part.
    #[schemars(length(max = 1200), transform = rule(
        "self.matches('^(s3|gs|az)://[^/@:]+/.')",
        "write s3://BUCKET/KEY, gs://BUCKET/KEY or az://CONTAINER/KEY",
    ))]
    pub url: String,
    /// A Secret whose keys are named like the provider's environment variables, such as
    /// `AWS_ACCESS_KEY_ID`. Without it, requests are anonymous.
    pub credentials_secret_ref: Option<SecretRef>,
    /// The address of a compatible server, such as MinIO.
    #[schemars(length(max = 512), pattern(r"^https?://[^@]+$"))]
    pub endpoint: Option<String>,
    /// The bucket's region, for S3.
    #[schemars(length(max = 64))]
    pub region: Option<String>,
    /// A private CA for `endpoint`.
    pub tls: Option<Tls>,
    /// How long the parts of an export with no `_SUCCESS` must have stood still. The default is 1m.
    pub settle_time: Option<Duration>,
    #[serde(flatten)]
    pub layout: Layout,
}

impl ObjectStoreSource {
    pub(super) fn secret_names(&self) -> impl Iterator<Item = &String> {
        let credentials = self.credentials_secret_ref.iter().map(|secret| &secret.name);
        credentials.chain(self.tls.iter().map(|tls| &tls.secret_name))
    }
}

/// A cohort from Amplitude's download API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AmplitudeSource {
    /// The cohort's id in Amplitude.
    #[schemars(length(min = 1, max = 200))]
    pub cohort_id: String,
    /// Amplitude's data centre.
    #[serde(default)]
    pub region: AmplitudeRegion,
    /// A Secret with the keys `apiKey` and `secretKey`.
    pub credentials_secret_ref: SecretRef,
    /// The address of a proxy, in place of the region's own.
    #[schemars(length(max = 512), pattern(r"^https?://[^@]+$"))]
    pub url: Option<String>,
}

/// Amplitude's data centres.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum AmplitudeRegion {
    #[default]
    Us,
    Eu,
}

/// A local file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Layout::rules)]
pub struct FileSource {
    /// The file, a folder of parts, or a path with a `*` in its last part. A relative path starts at
    /// the manifest's folder.
    #[schemars(length(min = 1, max = 4096))]
    pub path: PathBuf,
    /// How long the parts of an export with no `_SUCCESS` must have stood still. The default is 1m.
    pub settle_time: Option<Duration>,
    #[serde(flatten)]
    pub layout: Layout,
}
