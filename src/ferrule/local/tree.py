"""Which files under the user's paths are manifests, and which of them an event may concern."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ferrule.local.writers import Writers

_SUFFIXES = (".yaml", ".yml", ".json")

Inode = tuple[int, int]


def _is_manifest(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _is_hidden(name: str) -> bool:
    """Editors' lock files, .git, and the ..data folders of a mounted ConfigMap."""
    return name.startswith(".")


def _inode(path: Path) -> Inode | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


# Unlike pathlib's, these do not raise on a loop of links or a forbidden folder.
_is_folder, _is_link, _exists = os.path.isdir, os.path.islink, os.path.lexists


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


class _Target(NamedTuple):
    real: Path
    inode: Inode | None


class Tree:
    def __init__(self, roots: Sequence[Path]) -> None:
        self.watched: frozenset[Path] = frozenset()  # real folders, each without its subfolders
        self.shape = 0  # incremented whenever the watches must be set up anew
        self.writers = Writers(roots)
        self._roots = roots
        self._saw_bulk_change = False
        self._files: set[Path] = set()
        self._folders: dict[Path, Path] = {}  # from a real path to the user's name for it
        # Roots and symlinks are polled: their targets can change with no event under their name.
        self._polled: dict[Path, _Target] = {}
        self._names: dict[Path, list[Path]] = {}  # by real path: the roots and symlinks to it

    def should_exist(self, path: Path) -> bool:
        return path in self._files

    def take_bulk_change(self) -> bool:
        """Whether folders or links have changed, or rsync has written, since the last call."""
        seen, self._saw_bulk_change = self._saw_bulk_change, False
        return seen

    def has_been_swapped(self, path: Path) -> bool:
        """Whether a root or a link on the way to this file leads elsewhere than at the last scan.

        The file was then read from the new place, and its neighbours must be too.
        """
        return any(
            _real(step) != target.real or (step != path and _inode(step) != target.inode)
            for step in (path, *path.parents)
            if (target := self._polled.get(step))
        )

    def scan(self) -> set[Path]:
        """Every manifest, and every one that has gone since the last scan.

        A root or folder that cannot be listed is included, so that reading it reports the error.
        """
        before, polled_before = self._files, self._polled
        self._files, self._folders, self._polled, self._names = set(), {}, {}, {}
        pending = [self._note_polled(root) for root in reversed(self._roots)]
        while pending:
            path = pending.pop()
            try:
                pending += reversed(self._list(path))
            except OSError as error:
                self._files.add(self._note_polled(path))
                is_gone = isinstance(error, FileNotFoundError | NotADirectoryError)
                if not is_gone or path in self._roots:
                    # The files of an unlistable folder or a missing root do not count as deleted.
                    self._files.update(file for file in before if file.is_relative_to(path))
        for path in self._files & self._polled.keys():
            self._names.setdefault(self._polled[path].real, []).append(path)
        parents = filter(_is_folder, {real.parent for real in self._names})
        if (watched := frozenset({*self._folders, *parents})) != self.watched:
            self.watched = watched
            self.shape += 1
            self._saw_bulk_change = True
        self._saw_bulk_change |= self._polled != polled_before
        return before | self._files

    def _note_polled(self, path: Path) -> Path:
        self._polled[path] = _Target(_real(path), _inode(path))
        return path

    def _list(self, folder: Path) -> list[Path]:
        """Records a folder's manifests, and returns its subfolders."""
        real = _real(folder)
        if real in self._folders:  # a link back into the tree
            return []
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        self._folders[real] = folder
        subfolders = []
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            path = folder / entry.name
            if entry.is_symlink():
                self._note_polled(path)
            if _is_folder(path) if entry.is_symlink() else entry.is_dir():
                subfolders.append(path)
            elif _is_manifest(entry.name):
                self._files.add(path)
        return subfolders

    def suspects(self, events: Iterable[Path]) -> set[Path]:
        """The manifests that events at these real paths may concern. Few need a full scan."""
        found: set[Path] = set()
        reshaped = False
        for event in events:
            found.update(self._names.get(event, ()))
            folder = self._folders.get(event.parent)
            if event in self.watched:  # a watch ends with its folder, even if a new one is made
                self.shape += 1
                reshaped = True
            elif folder is None:
                continue
            elif _is_hidden(event.name):
                self._saw_bulk_change |= self.writers.note(event)
                reshaped |= _is_link(event) and _is_folder(event)  # a ConfigMap's ..data
            elif _is_folder(event) or _is_link(event) or self._has_moved(folder / event.name):
                reshaped = True
            elif _is_manifest(event.name):
                path = folder / event.name
                found.add(path)
                (self._files.add if _exists(event) else self._files.discard)(path)
        return found | self.scan() if reshaped else found

    def _has_moved(self, path: Path) -> bool:
        target = self._polled.get(path)
        return target is not None and (not _exists(path) or _real(path) != target.real)

    def poll(self) -> set[Path]:
        """The manifests that may have changed with no event to say so."""
        for path, target in self._polled.items():
            if _inode(path) == target.inode:
                continue
            if path not in self._files or _is_folder(path) or _real(path) != target.real:
                self.shape += 1
                return self.scan()
            self._note_polled(path)  # a file that was saved by renaming
        return self._files & self._polled.keys()
