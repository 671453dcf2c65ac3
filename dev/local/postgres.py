"""A throwaway Postgres on loopback."""

import os
import pwd
import secrets
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from local import tools
from local.sandbox import Sandbox, run, succeeds


@dataclass(frozen=True)
class Postgres:
    port: int
    password: str

    @property
    def url(self) -> str:
        return f"postgres://postgres:{self.password}@127.0.0.1:{self.port}/postgres"

    def execute(self, sql: str) -> str:
        return run([tools.program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", self.url], sql)


def start(
    box: Sandbox,
    durable: bool = False,
    primary: dict[str, Any] | None = None,
    tls: dict[str, str] | None = None,
) -> Postgres:
    """With `durable` it syncs each commit, and has the memory of a small production server.

    With the `port` and `password` of a `primary` it is that server's standby. `tls` has the PEM
    of a `cert` and its `key`.
    """
    server = Postgres(box.port(), primary["password"] if primary else secrets.token_hex(12))
    home = box.subfolder("postgres")
    (home / "password").write_text(server.password)
    programs = tools.program("postgres").resolve().parent
    for part, pem in (tls or {}).items():
        (home / part).write_text(pem)
        (home / part).chmod(0o600)
    user = _leave_root(box, home)
    if not succeeds(["setpriv", *user, "test", "-x", programs / "postgres"]):
        # The checkout is private to root.
        programs = tools.clone("postgres", box.folder / "postgres-programs") / "bin"
        run(["chmod", "-R", "a+rX", programs.parent])

    data = home / "data"
    if primary:
        program = "pg_basebackup"
        options = [f"--dbname={Postgres(**primary).url}", "--write-recovery-conf", "-cfast"]
    else:
        program = "initdb"
        options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        options += [f"--pwfile={home / 'password'}"]
    run(["setpriv", *user, programs / program, *options, "--no-sync", "-D", data], cwd=home)
    settings = [f"--port={server.port}", "--listen_addresses=127.0.0.1"]
    settings += ["--unix_socket_directories="]
    settings += ["--shared_buffers=1GB", "--max_wal_size=8GB"] if durable else ["--fsync=off"]
    if tls:
        settings += ["--ssl=on", *(f"--ssl_{part}_file={home / part}" for part in tls)]
    box.start(
        "postgres",
        [programs / "postgres", "-D", data, *settings],
        stop=signal.SIGQUIT,
        setpriv=user,
    )
    box.wait("Postgres", lambda: succeeds([tools.program("pg_isready"), "--dbname", server.url]))
    return server


def _leave_root(box: Sandbox, home: Path) -> list[str]:
    """Postgres refuses to run as root: hands `home` to nobody, and returns setpriv's options."""
    if os.geteuid() != 0:
        return []
    nobody = pwd.getpwnam("nobody")
    box.folder.chmod(0o711)
    for path in (home, *home.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
