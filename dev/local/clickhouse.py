"""A throwaway ClickHouse on loopback: its real engine, behind `clickhouse_http.py`."""

import secrets
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from local import tools
from local.sandbox import Sandbox, listening

# The engine serves no native port. It only takes a shard that names its own for a local one.
CONFIG = """<clickhouse><tcp_port>{port}</tcp_port><remote_servers><default><shard>
<replica><host>127.0.0.1</host><port>{port}</port></replica>
</shard></default></remote_servers></clickhouse>"""


@dataclass(frozen=True)
class ClickHouse:
    url: str
    password: str

    def execute(self, sql: str) -> str:
        request = Request(self.url, sql.encode(), {"X-ClickHouse-Key": self.password})
        with build_opener(ProxyHandler({})).open(request) as response:
            return str(response.read().decode())


def start(box: Sandbox) -> ClickHouse:
    port, password, home = box.port(), secrets.token_hex(12), box.subfolder("clickhouse")
    (home / "config.xml").write_text(CONFIG.format(port=box.port()))
    engine = f"{home / 'data'}?config-file={home / 'config.xml'}"
    front = Path(__file__).with_name("clickhouse_http.py")
    command: list[str | Path] = [tools.python("clickhouse"), "-I", front, engine, str(port)]
    box.start("clickhouse", command, env={"PASSWORD": password})
    box.wait("ClickHouse", partial(listening, port))
    return ClickHouse(f"http://127.0.0.1:{port}", password)
