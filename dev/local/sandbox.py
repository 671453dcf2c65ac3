"""A scratch folder, ports and processes that all end together."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from local import SetupError

Command = Sequence[str | Path]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Below the range from which the kernel picks ports for outgoing connections.
PORTS = range(20000, 32000)


class Interrupted(BaseException):
    """The user asked to stop."""


@dataclass(frozen=True)
class Daemon:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def failure(self, what: str) -> SetupError:
        tail = self.log.read_text(errors="replace").splitlines()[-20:]
        return SetupError("\n".join([f"{what}. The log of {self.name} ends:", *tail]))


class Sandbox:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        self._cleanup = cleanup
        self._daemons: list[Daemon] = []

    def subfolder(self, name: str) -> Path:
        """Makes a folder that only its owner can read."""
        path = self.folder / name
        path.mkdir(mode=0o700)
        return path

    def port(self) -> int:
        """Reserves a loopback TCP port by holding its UDP twin, as the Rust tests do."""
        while True:
            address = ("127.0.0.1", random.choice(PORTS))
            claim = self._cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            with socket.socket() as probe:
                try:
                    claim.bind(address)
                    probe.bind(address)
                except OSError:
                    continue
            return address[1]

    def start(
        self,
        name: str,
        command: Command,
        *,
        stop: signal.Signals = signal.SIGKILL,
        setpriv: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> Daemon:
        """Starts a process that gets `stop` when the sandbox ends, or when we are killed."""
        log = self.folder / f"{name}.log"
        with open(log, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            process = subprocess.Popen(
                ["setpriv", *setpriv, "--pdeathsig", stop.name.removeprefix("SIG"), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env=env,
                # Ctrl-C must reach us alone, so that things stop in order.
                start_new_session=True,
            )
        self._cleanup.callback(_stop, process, stop)
        self._daemons.append(Daemon(name, process, log))
        return self._daemons[-1]

    def check(self) -> None:
        """Fails if any process has exited."""
        for daemon in self._daemons:
            if (status := daemon.process.poll()) is not None:
                raise daemon.failure(f"{daemon.name} exited with status {status}")

    def wait(self, what: str, ready: Callable[[], bool], seconds: int = 120) -> None:
        """Waits until `ready`. A failure shows the log of the newest process."""
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._daemons[-1].failure(f"waited {seconds} seconds for {what}")
            time.sleep(0.1)


@contextmanager
def sandbox(name: str) -> Iterator[Sandbox]:
    """A sandbox that is cleared on any exit. Inside it, a stop signal raises `Interrupted`."""
    for each in STOP_SIGNALS:
        signal.signal(each, _interrupt)
    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix=f"weir-{name}-"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            yield Sandbox(folder, cleanup)
        finally:
            _ignore_stop_signals()


def run(command: Command, stdin: str = "", cwd: Path | None = None) -> str:
    """Runs a command to its end, and returns what it printed."""
    done = subprocess.run(
        command, input=stdin, cwd=cwd, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SetupError(f"{Path(command[0]).name} failed:\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout


def succeeds(command: Command) -> bool:
    return subprocess.run(command, input=b"", capture_output=True, check=False).returncode == 0


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _interrupt(*_: object) -> None:
    _ignore_stop_signals()
    raise Interrupted


def _ignore_stop_signals() -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)


def _stop(process: subprocess.Popen[bytes], stop: signal.Signals) -> None:
    process.send_signal(stop)
    try:
        process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
