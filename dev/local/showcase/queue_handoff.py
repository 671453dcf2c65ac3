"""The Secret that `examples/queue-handoff.yaml` names, and a consumer that dies."""

import secrets

from local import tools
from local.sandbox import run
from local.showcase.stage import Stage, say

PASSWORD = secrets.token_hex(12)
POP = "BLPOP jobs:high jobs:low 0"


def prepare(stage: Stage) -> None:
    stage.secret("jobs-gateway", password=PASSWORD)
    # The example's port may be taken on this machine.
    stage.replacements["port: 6380"] = f"port: {stage.box.port()}"


def _client(stage: Stage) -> list[str]:
    port = stage.replacements["port: 6380"].split()[-1]
    return ["-p", port, "--no-auth-warning", "-a", PASSWORD]


def show(stage: Stage) -> None:
    stage.redis.query("RPUSH", "jobs:low", "resize-42")
    taken = run([tools.program("redis-cli"), *_client(stage), *POP.split()])
    say(f"$ redis-cli {POP}    # at the gateway, and exits with no ACK\n{taken}")
    stage.box.wait("the element", lambda: stage.redis.query("LLEN", "jobs:low") == ["1"])
    stage.show_redis("LRANGE", "jobs:low", "0", "-1")


def suggestions(stage: Stage) -> list[str]:
    return [f"redis-cli {' '.join(_client(stage))}    # {POP}, then ACK"]
