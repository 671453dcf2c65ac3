//! PgBouncer in transaction mode, in front of a [`Postgres`].

use std::{fs, os::unix::fs::PermissionsExt};

use tempfile::TempDir;

use super::{Port, Postgres, Process, tethered};

pub struct PgBouncer {
    /// With the password.
    pub url: String,
    _held: (Process, Port, TempDir),
}

impl PgBouncer {
    pub async fn start(postgres: &Postgres) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        // Under root it runs as nobody.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let [users, config] = ["users", "config"].map(|name| folder.path().join(name));
        fs::write(&users, format!(r#""postgres" "{}""#, postgres.password())).unwrap();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\npool_mode = transaction\n\
             default_pool_size = 3\nserver_round_robin = 1\n",
            postgres.port(),
            port.number(),
            users.display(),
        );
        fs::write(&config, settings).unwrap();
        let mut command = tethered("/usr/sbin/pgbouncer");
        if rustix::process::geteuid().is_root() {
            command.arg("--user=nobody");
        }
        let mut process = Process::spawn("pgbouncer", command.arg(config));
        process.wait_for_output("process up").await;
        let url = postgres
            .url()
            .replace(&format!(":{}/", postgres.port()), &format!(":{}/", port.number()));
        Self { url, _held: (process, port, folder) }
    }
}
