"""The admission policies, and a refusal. The demo has no node, so no pod ever runs."""

import subprocess

from local import ROOT, tools
from local.sandbox import run
from local.showcase.stage import Stage, say

CHANGE = ["set", "env", "deployment/store", "CLEAN_UP=true"]


def prepare(stage: Stage) -> None:
    chart = [str(ROOT / "charts/weir"), "--set=image.repository=weir"]
    policies = [f"--show-only=templates/admission-{name}.yaml" for name in ("order", "author")]
    rendered = run([tools.program("helm"), "template", "weir", *chart, *policies])
    stage.plane.kubectl("apply", "-f", "-", stdin=rendered)


def show(stage: Stage) -> None:
    stage.plane.kubectl("apply", "-f", ROOT / "examples/flag-rollout/two-flags.yaml")

    def refusal() -> str:
        command = stage.plane.command(*CHANGE, "--dry-run=server")
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    stage.box.wait("the admission policy", lambda: "has no pods" in refusal())
    say(f"$ kubectl {' '.join(CHANGE)}\n{refusal()}")


def suggestions(stage: Stage) -> list[str]:
    return [
        "weir status flagrollout/cleanup-order    # it waits for pods, and there is no node here"
    ]
