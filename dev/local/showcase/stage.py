"""What the kinds in the demo share."""

import json
from dataclasses import dataclass, field

from local.control_plane import ControlPlane
from local.postgres import Postgres
from local.redis import Redis
from local.sandbox import Sandbox


@dataclass(frozen=True)
class Stage:
    box: Sandbox
    plane: ControlPlane
    redis: Redis
    postgres: Postgres
    # Text of the examples, and what the demo applies in its place.
    replacements: dict[str, str] = field(default_factory=dict)

    def secret(self, name: str, **entries: str) -> None:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        self.plane.kubectl("apply", "-f", "-", stdin=json.dumps({**secret, "stringData": entries}))

    def show_redis(self, *command: str) -> None:
        say(f"$ redis-cli {' '.join(command)}")
        say("\n".join(sorted(self.redis.query(*command))))


def say(text: str) -> None:
    print(text.rstrip(), flush=True)


def heading(text: str) -> None:
    say(f"\n==> {text}")
