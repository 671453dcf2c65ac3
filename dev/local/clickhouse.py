"""Throwaway ClickHouse servers on loopback, with no replication and no asynchronous inserts."""

import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from local import tools
from local.sandbox import Sandbox, listening

CONFIG = """<clickhouse>
<listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<users_config>{users}</users_config><timezone>UTC</timezone>
<access_control_improvements>
  <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
</access_control_improvements>
<remote_servers><default>{shards}</default></remote_servers>
</clickhouse>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{tcp}</port></replica></shard>"
# The engine logs in as `default` itself, so that user can have no password.
USERS = """<clickhouse><profiles>{profiles}</profiles><users>
<default><password/><profile>default</profile></default>
<admin><password>{password}</password><profile>default</profile></admin>
{users}</users></clickhouse>"""


@dataclass(frozen=True)
class ClickHouse:
    url: str
    # Of the user `admin`.
    password: str

    def execute(self, sql: str) -> str:
        login = {"X-ClickHouse-User": "admin", "X-ClickHouse-Key": self.password}
        request = Request(f"{self.url}/?default_format=TabSeparated", sql.encode(), login)
        with build_opener(ProxyHandler({})).open(request) as response:
            return str(response.read().decode())


@dataclass(frozen=True)
class Cluster:
    """The cluster `default`, with one server for each shard."""

    shards: list[ClickHouse]


def start(box: Sandbox, shards: int = 1, users: str = "", profiles: str = "<default/>") -> Cluster:
    """`users` and `profiles` are XML, since this engine has no CREATE USER."""
    ports = [(box.port(), box.port()) for _ in range(shards)]
    members = "".join(SHARD.format(tcp=tcp) for _, tcp in ports)
    password, engine = secrets.token_hex(12), Path(__file__).with_name("clickhouse_engine.py")
    servers = []
    for http, tcp in ports:
        home = box.subfolder(f"clickhouse-{http}")
        access = USERS.format(password=password, users=users, profiles=profiles)
        (home / "users.xml").write_text(access)
        config = CONFIG.format(http=http, tcp=tcp, users=home / "users.xml", shards=members)
        (home / "config.xml").write_text(config)
        box.start(home.name, [tools.python("clickhouse"), "-I", engine, home])
        servers.append(ClickHouse(f"http://127.0.0.1:{http}", password))
    for _, tcp in ports:
        box.wait("ClickHouse", partial(listening, tcp))
    return Cluster(servers)
