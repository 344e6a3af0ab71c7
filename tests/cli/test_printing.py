"""`run` prints from the event loop and from the worker thread."""

import io
import sys
import threading
from collections import Counter

from ferrule.cli.printing import Terminal

LONG = "problem " * 400


class Recording(io.RawIOBase):
    """Written in Python, as `run`'s output is, so that threads may switch within a write."""

    def __init__(self):
        self.chunks = []

    def writable(self):
        return True

    def write(self, data):
        self.chunks.append(bytes(data))
        return len(data)


def test_two_threads_lose_and_garble_no_line():
    file = Recording()
    terminal = Terminal(io.TextIOWrapper(file))
    reporting = threading.Thread(target=lambda: [terminal.line(LONG) for _ in range(20_000)])
    interval, notices = sys.getswitchinterval(), 0
    sys.setswitchinterval(1e-6)
    try:
        reporting.start()
        while reporting.is_alive():
            terminal.line("notice")
            terminal.flush()
            notices += 1
    finally:
        sys.setswitchinterval(interval)
    terminal.flush()
    lines = Counter(line for chunk in file.chunks for line in chunk.decode().splitlines())
    assert lines == Counter({LONG: 20_000, "notice": notices})
