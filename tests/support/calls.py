"""Counts calls without patching, so that a test need not know which module makes them."""

import contextlib
import inspect
import sys

from ferrule.runtime import worker


@contextlib.contextmanager
def calls_of(function):
    """Yields a list that gains the arguments of each call of `function`, here or in the worker."""
    calls, code = [], inspect.unwrap(function).__code__

    def record(frame, event, _):
        if event == "call" and frame.f_code is code:
            calls.append(dict(frame.f_locals))

    previous = sys.getprofile()
    sys.setprofile(record)
    worker.THREAD.submit(sys.setprofile, record).result()
    try:
        yield calls
    finally:
        sys.setprofile(previous)
        worker.THREAD.submit(sys.setprofile, None).result()
