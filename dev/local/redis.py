"""A throwaway Redis on loopback."""

from dataclasses import dataclass

from local import tools
from local.sandbox import Sandbox, run, succeeds


@dataclass(frozen=True)
class Redis:
    port: int

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def query(self, *command: str) -> list[str]:
        return run([tools.program("redis-cli"), "-u", self.url, *command]).splitlines()


def start(box: Sandbox) -> Redis:
    server = Redis(box.port())
    options = ["--bind", "127.0.0.1", "--port", str(server.port), "--save", ""]
    box.start("redis", [tools.program("redis-server"), *options])
    box.wait("Redis", lambda: succeeds([tools.program("redis-cli"), "-u", server.url, "PING"]))
    return server
