//! A private CA, with a certificate for a server on loopback and one for a client.

use std::{fs, path::PathBuf};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use tempfile::TempDir;

/// The PEM files `ca.crt`, `server.crt`, `server.key`, `client.crt` and `client.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn generate() -> Self {
        Self::for_hosts(&["localhost", "127.0.0.1"])
    }

    /// The server's certificate has `hosts` in subjectAltName, and `localhost` in CN.
    pub fn for_hosts(hosts: &[&str]) -> Self {
        let files = Self(TempDir::new().unwrap());
        let write = |name: &str, pem: String| fs::write(files.path(name), pem).unwrap();
        let (mut ca, ca_key) = (named("test CA", &[]), KeyPair::generate().unwrap());
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        write("ca.crt", ca.self_signed(&ca_key).unwrap().pem());
        let issuer = Issuer::new(ca, ca_key);
        for (name, hosts) in [("server", hosts), ("client", &[])] {
            let key = KeyPair::generate().unwrap();
            let certificate = named(if name == "server" { "localhost" } else { name }, hosts)
                .signed_by(&key, &issuer)
                .unwrap();
            write(&format!("{name}.crt"), certificate.pem());
            write(&format!("{name}.key"), key.serialize_pem());
        }
        files
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn pem(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

fn named(name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}
