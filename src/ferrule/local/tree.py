"""Which files under the user's paths are manifests, and which of them an event may concern."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_SUFFIXES = (".yaml", ".yml", ".json")

Inode = tuple[int, int]
Signature = tuple[int, int, int, int]


def signature(path: Path) -> Signature | None:
    """Changes whenever the content may have."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _is_hidden(name: str) -> bool:
    """Editors' locks, .git, and the insides of a mounted ConfigMap."""
    return name.startswith(".")


def _inode(path: Path) -> Inode | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, this survives a loop of links


class Watches(NamedTuple):
    trees: frozenset[tuple[Path, Inode | None]]  # to watch with all that is under them
    folders: frozenset[Path]  # that hold a manifest, but are not in the tree


class Tree:
    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._files: set[Path] = set()
        self._folders: dict[Path, Path] = {}  # from a real path to the user's name for it
        # Roots and links can come to lead elsewhere with no event under their own name.
        self._loose_files: set[Path] = set()
        self._loose_folders: dict[Path, Inode | None] = {}

    def watches(self) -> Watches:
        trees = {(_real(path), seen) for path, seen in self._loose_folders.items()}
        homes = {_real(path).parent for path in self._loose_files} - self._folders.keys()
        return Watches(frozenset(trees), frozenset(home for home in homes if home.is_dir()))

    def scan(self) -> set[Path]:
        """Every manifest, and every one that has gone since the last scan.

        A root or a folder that cannot be listed is among them, for its reader to fail on.
        """
        before = self._files
        self._folders, self._loose_files, self._loose_folders = {}, set(), {}
        self._files = {path for root in self._roots for path in self._walk(root, loose=True)}
        return before | self._files

    def _walk(self, path: Path, loose: bool) -> Iterator[Path]:
        real = _real(path)
        if real in self._folders:  # a link back into the tree
            return
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError:
            self._loose_files.add(path)
            yield path
            return
        self._folders[real] = path
        if loose:
            self._loose_folders[path] = _inode(path)
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            if (path / entry.name).is_dir() if entry.is_symlink() else entry.is_dir():
                yield from self._walk(path / entry.name, entry.is_symlink())
            elif _is_manifest(entry.name):
                if entry.is_symlink():
                    self._loose_files.add(path / entry.name)
                yield path / entry.name

    def suspects(self, events: Iterable[Path]) -> set[Path]:
        """The manifests that may have changed. Only a change of shape costs a whole scan."""
        if any(_inode(path) != seen for path, seen in self._loose_folders.items()) or any(
            path.is_dir() for path in self._loose_files
        ):
            return self.scan()
        found = set(self._loose_files)
        for event in events:
            folder = self._folders.get(event.parent)
            if folder is None or _is_hidden(event.name):
                continue
            if event in self._folders or event.is_dir() or event.is_symlink():
                return self.scan()
            if _is_manifest(event.name):
                path = folder / event.name
                found.add(path)
                (self._files.add if event.exists() else self._files.discard)(path)
        return found

    def should_exist(self, path: Path) -> bool:
        return path in self._files
