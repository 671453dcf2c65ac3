"""The demo. A kind joins it with a manifest in `examples/` and a module listed in `KINDS`."""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from local import ROOT, SetupError, control_plane, postgres, redis, tools
from local.sandbox import Daemon, Sandbox, sandbox, succeeds
from local.sandbox import run as run_command
from local.showcase import buffer_flush, cohort_sync, flag_rollout, queue_handoff, sink_budget
from local.showcase.stage import Stage, heading, say

KINDS = [cohort_sync, buffer_flush, sink_budget, queue_handoff, flag_rollout]


def run(binary: Path | None) -> None:
    tools.install(["control-plane", "helm", "postgres", "redis"])
    weir = binary.resolve() if binary else _build()
    with sandbox("demo") as box:
        heading("Starting etcd, kube-apiserver, Redis and Postgres on loopback")
        stage = Stage(box, control_plane.start(box), redis.start(box), postgres.start(box))
        heading("Starting the operator")
        operator = _start_operator(stage, weir)
        heading("Applying examples/")
        for kind in KINDS:
            kind.prepare(stage)
        _apply_examples(stage)
        heading("Reading the results back")
        for kind in KINDS:
            kind.show(stage)
        _invite(stage, weir, operator)
        _stay_up(box)


def _build() -> Path:
    if not shutil.which("cargo"):
        raise SetupError("cargo is not on PATH: install Rust, or pass --binary")
    heading("Building weir")
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    build = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if build.returncode != 0:
        raise SetupError("the build failed")
    artifacts = [json.loads(line) for line in build.stdout.splitlines()]
    return next(Path(each["executable"]) for each in artifacts if each.get("executable"))


def _start_operator(stage: Stage, weir: Path) -> Daemon:
    plane = stage.plane
    say(plane.kubectl("apply", "-f", "-", stdin=run_command([weir, "crds"])))
    established = plane.command("wait", "crds", "--all", "--for=condition=Established")
    stage.box.wait("the CRDs to be served", lambda: succeeds(established))
    # Everything is on loopback, where a proxy could not follow.
    env = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    env |= {"KUBECONFIG": str(plane.kubeconfig), "TMPDIR": str(stage.box.subfolder("scratch"))}
    address = f"127.0.0.1:{stage.box.port()}"
    say(f"Metrics are at http://{address}/metrics")
    options = ["--workers", "in-process", "--listen", address]
    return stage.box.start("weir", [weir, "operator", *options], env=env)


def _apply_examples(stage: Stage) -> None:
    examples = (f"--filename={ROOT / 'examples'}", "--recursive=false")
    text = "---\n".join(path.read_text() for path in sorted(ROOT.glob("examples/*.yaml")))
    for old, new in stage.replacements.items():
        text = text.replace(old, new)
    say(stage.plane.kubectl("apply", "-f", "-", stdin=text))
    ready = stage.plane.command("wait", *examples, "--for=condition=Ready", "--timeout=1s")
    stage.box.wait("the examples to be Ready", lambda: succeeds(ready))
    say("\n$ kubectl get weir\n" + stage.plane.kubectl("get", "weir"))


def _invite(stage: Stage, weir: Path, operator: Daemon) -> None:
    (stage.box.subfolder("bin") / "weir").symlink_to(weir)
    variables = {
        "KUBECONFIG": stage.plane.kubeconfig,
        "KUBECACHEDIR": stage.plane.kubeconfig.with_name("cache"),
        "REDIS_URL": stage.redis.url,
        "DATABASE_URL": stage.postgres.url,
    }
    lines = [f"export {name}={shlex.quote(str(value))}" for name, value in variables.items()]
    programs = shlex.quote(f"{stage.box.folder / 'bin'}:{tools.BIN}")
    script = stage.box.subfolder("shell") / "env"
    script.write_text("\n".join([*lines, f'export PATH={programs}:"$PATH"', ""]))

    heading("Try it from another terminal")
    say(f"  source {script}    # sets PATH, {', '.join(variables)}")
    say(f"  kubectl get weir --watch\n  tail -f {operator.log}")
    for kind in KINDS:
        say("\n".join(f"  {line}" for line in kind.suggestions(stage)))
    say("\nPress Ctrl-C to stop everything and delete its data.")


def _stay_up(box: Sandbox) -> None:
    while True:
        box.check()
        time.sleep(0.5)
