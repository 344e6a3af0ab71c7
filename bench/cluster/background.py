"""Work in a process of its own, where it cannot hold up the thread that keeps the time."""

import contextlib
import multiprocessing

from bench.sampling import PATIENCE

_FORK = multiprocessing.get_context("fork")


@contextlib.contextmanager
def in_background(work):
    """Runs `work(stop)`, and yields a function that sets `stop` and returns the work's result."""
    stop = _FORK.Event()
    receiver, sender = _FORK.Pipe(duplex=False)
    process = _FORK.Process(target=lambda: sender.send(work(stop)), daemon=True)
    process.start()
    sender.close()

    def finish():
        stop.set()
        assert receiver.poll(PATIENCE), "the work did not stop"
        return receiver.recv()

    try:
        yield finish
    finally:
        process.kill()
        process.join()
        receiver.close()
