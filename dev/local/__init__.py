"""Real servers on this machine, for the demo and the tests."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = (ROOT / ".tools").resolve()


class SetupError(Exception):
    """A failure whose message is all that the user needs to see."""
