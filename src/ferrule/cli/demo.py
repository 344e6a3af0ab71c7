from pathlib import Path

from ferrule.cli.usage import Switch


def demo(directory: Path | None = None, /, *, once: Switch = False) -> int:
    """Write a working example, run it, and show requests allowed, denied and refused."""
    raise NotImplementedError
