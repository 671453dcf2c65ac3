//! How a spec names a server: its address, credentials and TLS material.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{Rule, rule};

const SECRET_NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// A Secret in the resource's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(SECRET_NAME))]
    pub name: String,
}

/// One key of a Secret in the resource's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(SECRET_NAME))]
    pub name: String,
    /// The key within the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

/// A private CA or a client certificate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// A Secret with `ca.crt`, or `tls.crt` and `tls.key`, or all three.
    #[schemars(length(max = 253), pattern(SECRET_NAME))]
    pub secret_name: String,
}

/// A server and the credentials for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule("has(self.url) != has(self.urlSecretRef)", "set one of url and urlSecretRef"))]
pub struct Endpoint {
    /// The address. It must not hold a password.
    #[schemars(length(max = 2048), transform = no_password())]
    pub url: Option<String>,
    /// The address, from a Secret. It may hold a password.
    pub url_secret_ref: Option<SecretKeyRef>,
    /// The user to log in as. It wins over one in the address.
    #[schemars(length(min = 1, max = 256))]
    pub username: Option<String>,
    /// The password. It wins over one in the address.
    pub password_secret_ref: Option<SecretKeyRef>,
    /// A private CA or a client certificate.
    pub tls: Option<Tls>,
}

fn no_password() -> Rule {
    rule(
        "!self.matches('//[^/]*:[^/]*@|[?&]password=')",
        "keep the password out of url: use passwordSecretRef or urlSecretRef",
    )
}

impl Endpoint {
    /// The Secrets that this endpoint refers to.
    pub fn secret_names(&self) -> impl Iterator<Item = &String> {
        let keys = self.url_secret_ref.iter().chain(&self.password_secret_ref);
        keys.map(|key| &key.name).chain(self.tls.iter().map(|tls| &tls.secret_name))
    }

    /// A rule for an endpoint that has `bearerTokenSecretRef` beside it.
    pub(super) fn token_or_password() -> Rule {
        let is_one = "!has(self.bearerTokenSecretRef) || !(has(self.username) || has(self.passwordSecretRef))";
        rule(is_one, "use a bearer token or a username and password, not both")
            .at("bearerTokenSecretRef")
    }

    /// A rule that `url` has one of the given schemes.
    pub(super) fn schemes(schemes: [&str; 2]) -> Rule {
        let [first, second] = schemes;
        let starts =
            format!("self.url.startsWith('{first}://') || self.url.startsWith('{second}://')");
        let message = format!("start url with {first}:// or {second}://");
        rule(&format!("!has(self.url) || {starts}"), &message).at("url")
    }
}

/// A Redis deployment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = Endpoint::schemes(["redis", "rediss"]),
    transform = rule("!has(self.sentinel) || self.mode == 'Sentinel'", "set mode: Sentinel, or remove sentinel").at("sentinel"),
    transform = rule("!has(self.seeds) || self.mode != 'Standalone'", "set mode to Cluster or Sentinel, or remove seeds").at("seeds"),
)]
pub struct RedisEndpoint {
    /// The server: for Cluster any node, and for Sentinel a Sentinel.
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// Whether `url` names a lone server, a Cluster node or a Sentinel.
    #[serde(default)]
    pub mode: RedisMode,
    /// More Cluster nodes or Sentinels to ask when `url` is down, each as `HOST:PORT`.
    #[schemars(length(max = 16), inner(length(max = 260), pattern(r"^[^/@ ]+:[0-9]{1,5}$")))]
    pub seeds: Option<Vec<String>>,
    /// Settings for `mode: Sentinel`.
    pub sentinel: Option<SentinelOptions>,
}

impl RedisEndpoint {
    /// The Secrets that this endpoint refers to.
    pub fn secret_names(&self) -> impl Iterator<Item = &String> {
        let sentinel = self.sentinel.iter().flat_map(|options| &options.password_secret_ref);
        self.endpoint.secret_names().chain(sentinel.map(|key| &key.name))
    }
}

/// How a Redis deployment is laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "docs on variants would turn the schema's enum into a oneOf")]
pub enum RedisMode {
    #[default]
    Standalone,
    Cluster,
    Sentinel,
}

/// How to ask Sentinel for the master.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SentinelOptions {
    /// The master's name. Needed only if Sentinel watches several.
    #[schemars(length(min = 1, max = 256))]
    pub master_name: Option<String>,
    /// The user for Sentinel itself, if it is not the one for Redis.
    #[schemars(length(min = 1, max = 256))]
    pub username: Option<String>,
    /// The password for Sentinel itself, if it is not the one for Redis.
    pub password_secret_ref: Option<SecretKeyRef>,
}
