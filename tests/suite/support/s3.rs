//! A real S3 server on loopback: SeaweedFS, with one user and the bucket `exports`.

use std::fs;

use object_store::{
    ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
};
use serde_json::json;
use tempfile::TempDir;

use super::{Port, Process, eventually, tethered, tool};

/// Each has an HTTP port and a gRPC port.
const PARTS: [&str; 4] = ["s3", "master", "volume", "filer"];

pub struct S3 {
    pub endpoint: String,
    client: AmazonS3,
    _process: Process,
    ports: [Port; 8],
    _folder: TempDir,
}

impl S3 {
    pub const ACCESS_KEY: &str = "weir";
    pub const SECRET_KEY: &str = "planted-s3cr3t";

    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let credentials = json!([{"accessKey": Self::ACCESS_KEY, "secretKey": Self::SECRET_KEY}]);
        let user = json!({"name": "weir", "credentials": credentials, "actions": ["Admin"]});
        fs::write(folder.path().join("s3.json"), json!({"identities": [user]}).to_string())
            .unwrap();

        let mut command = tethered(tool("weed"));
        command.current_dir(&folder).args(["server", "-s3", "-dir=.", "-s3.config=s3.json"]);
        command.args(["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args([
            "-s3.port.iceberg=0",
            "-s3.localSocket=s3.sock",
            "-filer.localSocket=f.sock",
        ]);
        command.args(["-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"]);
        let ports = [(); 8].map(|()| Port::reserve());
        for (part, pair) in PARTS.iter().zip(ports.chunks(2)) {
            command.arg(format!("-{part}.port={}", pair[0].number()));
            command.arg(format!("-{part}.port.grpc={}", pair[1].number()));
        }
        let _process = Process::spawn("weed", &mut command);

        let endpoint = format!("http://127.0.0.1:{}", ports[0].number());
        let client = AmazonS3Builder::new()
            .with_endpoint(&endpoint)
            .with_allow_http(true)
            .with_bucket_name("exports")
            .with_access_key_id(Self::ACCESS_KEY)
            .with_secret_access_key(Self::SECRET_KEY)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
            .build()
            .unwrap();
        Self { endpoint, client, _process, ports, _folder: folder }
    }

    /// Stores an object, as soon as the server is up. The first one creates the bucket.
    pub async fn put(&self, key: &str, body: Vec<u8>) {
        eventually("S3 to take an object", async || {
            let stored = self.client.put(&key.into(), body.clone().into()).await;
            stored.map_err(|error| error.to_string())
        })
        .await;
    }
}

impl Drop for S3 {
    /// SeaweedFS leaves a socket in `/tmp` for each gRPC port, and has no option to move them.
    fn drop(&mut self) {
        for (part, pair) in PARTS.iter().zip(self.ports.chunks(2)) {
            let _ =
                fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", pair[1].number()));
        }
    }
}
