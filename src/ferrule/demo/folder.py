"""Puts the example in a folder without destroying anything that a user wrote."""

import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path

# Marks a folder as a demo's, and holds the digests by which a later demo notices edits.
_RECEIPT = ".ferrule-demo"


class FolderError(Exception):
    pass


def write_example(folder: Path, contents: Mapping[str, str]) -> list[Path]:
    """Returns the new names of the edited files that were in the way."""
    try:
        untouched = _earlier_digests(folder)
        edited = [
            path
            for name in contents
            if (path := folder / name).exists() and _digest(path.read_bytes()) not in untouched
        ]
        kept = [path.rename(_spare_name(path)) for path in edited]
        _write(folder / _RECEIPT, "".join(f"{_digest(t.encode())}\n" for t in contents.values()))
        for name, text in contents.items():
            _write(folder / name, text)
    except OSError as error:
        raise FolderError(f"Cannot write to {folder}: {error.strerror}.") from None
    return kept


def _earlier_digests(folder: Path) -> list[str]:
    if (folder / _RECEIPT).is_file():
        return (folder / _RECEIPT).read_text("ascii", errors="replace").split()
    if folder.exists() and any(folder.iterdir()):
        raise FolderError(f"{folder} has files that no demo wrote. Name a new or empty folder.")
    return []


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _spare_name(path: Path) -> Path:
    """Its extension is not a manifest's, so it is not served."""
    names = (path.with_name(f"{path.name}.edited-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # a mode applies only to a new file
    path.touch(mode=0o600 if "PRIVATE KEY" in text else 0o666, exist_ok=False)
    path.write_text(text, "utf-8")
