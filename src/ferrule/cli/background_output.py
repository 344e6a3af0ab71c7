"""Standard output that can neither block nor fail, so that its reader cannot stop `run`."""

import contextlib
import io
import os
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any

_MAX_WAITING_WRITES = 100_000  # writes beyond this are dropped, if the reader has stopped
_EXIT_SECONDS = 1


class _QueuedFile(io.RawIOBase):
    """A file that a thread writes from a queue. Writes that fail are dropped."""

    name = "<stdout>"

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_waiting, daemon=True)
        self._writer.start()

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        if self._waiting.qsize() < _MAX_WAITING_WRITES:
            self._waiting.put(bytes(data))
        return len(data)

    def close(self) -> None:
        self._waiting.put(None)
        self._writer.join(_EXIT_SECONDS)
        super().close()

    def _write_waiting(self) -> None:
        for data in iter(self._waiting.get, None):
            with contextlib.suppress(OSError):
                while data:
                    data = data[os.write(self._descriptor, data) :]


@contextlib.contextmanager
def background_stdout() -> Iterator[None]:
    if sys.stdout is None:  # started with `>&-`, where the next open file would become Envoy's log
        os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    encoding = sys.stdout.encoding if sys.stdout else None
    with (
        io.TextIOWrapper(_QueuedFile(1), encoding, errors="backslashreplace") as text,
        contextlib.redirect_stdout(text),
    ):
        yield
