"""etcd and kube-apiserver on loopback: schemas, CEL, RBAC and status, but no pods."""

import json
import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from local import ROOT, tools
from local.sandbox import Sandbox, run, succeeds


@dataclass(frozen=True)
class ControlPlane:
    kubeconfig: Path
    audit_log: Path

    def command(self, *arguments: str | Path) -> list[str | Path]:
        """A kubectl command line that leaves `~/.kube` alone."""
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.kubeconfig.parent}/cache"]
        return [tools.program("kubectl"), *own, *arguments]

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> str:
        return run(self.command(*arguments), stdin)


def start(box: Sandbox) -> ControlPlane:
    home = box.subfolder("kubernetes")
    plane = ControlPlane(home / "kubeconfig", home / "audit.log")
    port, token = box.port(), secrets.token_hex(16)
    (home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    plane.kubeconfig.write_text(_kubeconfig(port, home / "apiserver.crt", token))
    plane.kubeconfig.chmod(0o600)
    apiserver = tools.program("kube-apiserver")
    key = home / "service-accounts.key"
    run([tools.prefix("control-plane") / "bin/openssl", "genrsa", "-out", key, "2048"])

    flags = [
        f"--etcd-servers={_start_etcd(box, home)}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={home}",
        # Nothing dials the `kubernetes` Service, and Endpoints may not hold a loopback address.
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=198.18.0.0/24",
        "--authorization-mode=RBAC",
        f"--token-auth-file={home / 'tokens.csv'}",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--audit-policy-file={ROOT / 'dev/audit-policy.yaml'}",
        f"--audit-log-path={plane.audit_log}",
    ]
    box.start("kube-apiserver", [apiserver, *flags])
    for path in ("/readyz", "/api/v1/namespaces/default"):
        box.wait("the API server", partial(succeeds, plane.command("get", "--raw", path)))
    return plane


def _start_etcd(box: Sandbox, home: Path) -> str:
    clients, peers = (f"http://127.0.0.1:{box.port()}" for _ in range(2))
    flags = [
        f"--data-dir={home / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        "--unsafe-no-fsync",
    ]
    box.start("etcd", [tools.program("etcd"), *flags])
    return clients


def _kubeconfig(port: int, authority: Path, token: str) -> str:
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(authority)}
    context = {"cluster": "weir", "user": "admin", "namespace": "default"}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "weir", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "weir", "context": context}],
            "current-context": "weir",
        }
    )
