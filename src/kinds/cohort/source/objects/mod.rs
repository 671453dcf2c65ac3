//! The `objectStore` source: an export in S3, Google Cloud Storage or Azure Blob Storage.

mod credentials;
mod read;
mod transport;

use std::{fmt, sync::Arc, time::Duration};

use object_store::{
    ObjectStore, RetryConfig, StaticCredentialProvider,
    aws::{AmazonS3Builder, AwsCredential},
    azure::{AzureCredential, MicrosoftAzureBuilder},
    gcp::{GcpCredential, GoogleCloudStorageBuilder},
    path::Path,
};
use url::Url;

use self::{credentials::Provider, transport::Transport};
use super::{error::SourceError, validator::Identity};
use crate::{
    api::{Problem, Reason, cohort_sync::ObjectStoreSource},
    store::{Endpoint, Secret, Secrets, TlsFiles, http},
};

/// An export in a bucket.
#[derive(Clone)]
pub struct Object {
    settings: Arc<Settings>,
    /// Kept between refreshes, because it holds the access token that a key was traded for.
    store: Arc<dyn ObjectStore>,
}

#[derive(Clone, PartialEq)]
struct Settings {
    spec: ObjectStoreSource,
    provider: Provider,
    bucket: String,
    /// The object, or the folder of an export in parts.
    key: Path,
    /// What the names of the parts fit.
    pattern: Option<String>,
    credentials: Vec<(&'static str, Secret)>,
    tls: TlsFiles,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

impl Object {
    /// Fills in the Secrets of `spec`.
    pub fn resolve(spec: &ObjectStoreSource, secrets: &Secrets) -> Result<Self, Problem> {
        let invalid = |message| Problem::new(Reason::InvalidSpec, message);
        let (provider, bucket, key, pattern) = split(&spec.url).ok_or_else(|| {
            invalid("objectStore.url names no object. Write s3://BUCKET/KEY, with no empty part.")
        })?;
        let credentials = provider.credentials(spec.credentials_secret_ref.as_ref(), secrets)?;
        let tls = TlsFiles::resolve(spec.tls.as_ref(), secrets)?;
        if let Some(endpoint) = &spec.endpoint {
            let url = Url::parse(endpoint).map_err(|_| {
                invalid("objectStore.endpoint is not a usable address. Write https://HOST.")
            })?;
            Endpoint { url, username: None, password: None, tls: tls.clone() }
                .require_scheme_for_tls("https")?;
        } else if provider == Provider::Azure && credentials.is_empty() {
            return Err(invalid(
                "az:// names no account. Set credentialsSecretRef, or for a public container \
                 set endpoint to https://ACCOUNT.blob.core.windows.net.",
            ));
        }

        let settings =
            Settings { spec: spec.clone(), provider, bucket, key, pattern, credentials, tls };
        let client = http::client(&settings.tls)
            .map_err(|error| SourceError::from(error).into_problem(&settings.name()))?;
        // The library's words are left out, because they may quote a key.
        let store =
            settings.build(Transport(client)).map_err(|_| match &spec.credentials_secret_ref {
                Some(secret) => Problem::new(
                    Reason::SecretInvalid,
                    format!(
                        "Secret {:?} holds a malformed key. Store it as it was issued.",
                        secret.name
                    ),
                ),
                None => invalid("objectStore cannot be used. Check its url, endpoint and region."),
            })?;
        Ok(Self { settings: settings.into(), store })
    }

    /// What messages call this source.
    pub fn name(&self) -> String {
        self.settings.name()
    }

    /// The field `settleTime`.
    pub fn settle_time(&self) -> Option<Duration> {
        self.settings.spec.settle_time.map(|it| it.0)
    }

    /// Whether it is an export in parts.
    pub fn is_in_parts(&self) -> bool {
        self.settings.pattern.is_some()
    }
}

/// The key is taken as written, as the providers' own tools take it: `%`, `?` and `#` are text.
fn split(url: &str) -> Option<(Provider, String, Path, Option<String>)> {
    let (provider, rest) = match url.split_once("://")? {
        ("s3", rest) => (Provider::S3, rest),
        ("gs", rest) => (Provider::Google, rest),
        ("az", rest) => (Provider::Azure, rest),
        _ => return None,
    };
    let (bucket, key) = rest.split_once('/')?;
    let (key, pattern) = match key.rsplit_once('/').unwrap_or(("", key)) {
        (folder, "") => (folder, Some("*")),
        (folder, name) if name.contains('*') => (folder, Some(name)),
        _ => (key, None),
    };
    let path = Path::parse(key).ok().filter(|path| path.as_ref() == key)?;
    Some((provider, bucket.to_owned(), path, pattern.map(str::to_owned)))
}

impl Settings {
    fn name(&self) -> String {
        format!("Bucket {:?}", self.bucket)
    }

    fn identity(&self) -> Identity {
        let endpoint = self.spec.endpoint.as_deref().unwrap_or("");
        // The first key of every set says whose they are.
        let user = self.credentials.first().map_or("", |(_, value)| value.expose());
        Identity::of(&[&self.spec.url, endpoint, user]).read_as(&self.spec.layout)
    }

    fn build(&self, transport: Transport) -> object_store::Result<Arc<dyn ObjectStore>> {
        // The three builders have the same methods, and no trait in common.
        macro_rules! configured {
            ($builder:expr, $blank:expr) => {{
                // The engine retries, with a status that says so.
                let mut builder = $builder
                    .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
                    .with_http_connector(transport)
                    .with_skip_signature(self.credentials.is_empty());
                if self.credentials.is_empty() {
                    // Never sent. Without it, a builder looks for the machine's own credentials.
                    builder =
                        builder.with_credentials(Arc::new(StaticCredentialProvider::new($blank)));
                }
                for (key, value) in &self.credentials {
                    builder = builder.with_config(key.to_lowercase().parse()?, value.expose());
                }
                builder
            }};
        }
        let endpoint = self.spec.endpoint.as_deref().map(|url| url.trim_end_matches('/'));
        Ok(match self.provider {
            Provider::S3 => {
                let blank = AwsCredential { key_id: "".into(), secret_key: "".into(), token: None };
                let mut builder = configured!(AmazonS3Builder::new(), blank)
                    .with_bucket_name(&self.bucket)
                    .with_region(self.spec.region.as_deref().unwrap_or("us-east-1"));
                if let Some(endpoint) = endpoint {
                    builder = builder.with_endpoint(endpoint).with_allow_http(true);
                }
                Arc::new(builder.build()?)
            }
            Provider::Google => {
                let blank = GcpCredential { bearer: "".into() };
                let mut builder = configured!(GoogleCloudStorageBuilder::new(), blank)
                    .with_bucket_name(&self.bucket);
                if let Some(endpoint) = endpoint {
                    builder = builder.with_base_url(endpoint);
                }
                Arc::new(builder.build()?)
            }
            Provider::Azure => {
                let blank = AzureCredential::SASToken(Vec::new());
                // The builder insists on an account, though only signatures use it beside an endpoint.
                let mut builder =
                    configured!(MicrosoftAzureBuilder::new().with_account("public"), blank)
                        .with_container_name(&self.bucket);
                if let Some(endpoint) = endpoint {
                    builder = builder.with_endpoint(endpoint.to_owned()).with_allow_http(true);
                }
                Arc::new(builder.build()?)
            }
        })
    }
}
