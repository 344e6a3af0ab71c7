"""Garbage collection and the release of memory, each tested in a process of its own."""

import subprocess
import sys

# In processes of their own, since the collector's state is the whole interpreter's.
COLLECTING = """
import gc, weakref
from ferrule.runtime.process import Heap

class Cycle:
    def __init__(self):
        self.me = self

heap, cycle = Heap(), Cycle()
heap.install()
seen = weakref.ref(cycle)
configuration = [[number] for number in range(2_000_000)]
gc.collect()
assert len(gc.get_objects()) < len(configuration) / 4, "the next collection would walk it all"
del cycle
heap.sweep()
assert seen() is None, "a frozen cycle was never freed"
few = [[number] for number in range(400_000)]
gc.collect()
passes = gc.get_stats()[2]["collections"]
heap.sweep()
assert gc.get_stats()[2]["collections"] == passes, "a little growth caused a long pause"
"""
RELEASING = """
import psutil
from ferrule.runtime.process import Heap

heap, process, MIB = Heap(), psutil.Process(), 2**20
heap.install()
bytearray(MIB * 8)
before = process.memory_info().rss
large, small = zip(*[(b"l" * MIB + b".", bytearray(50_000)) for _ in range(50)])
del large
assert process.memory_info().rss - before < 10 * MIB
"""
TRIMMING = """
import psutil
from ferrule.runtime.process import Heap

heap, process, MIB = Heap(), psutil.Process(), 2**20
heap.install()
heap.trim()
before = process.memory_info().rss
gone, staying = zip(*[(b"g" * 100_000 + b".", bytearray(20_000)) for _ in range(500)])
del gone
assert process.memory_info().rss - before > 40 * MIB
heap.trim()
assert process.memory_info().rss - before < 20 * MIB
"""
WITHOUT_MALLOPT = """
import ctypes
from ferrule.runtime.process import Heap

ctypes.CDLL = lambda name: object()
Heap().install()
Heap().trim()
"""
PAUSED_TWICE = """
import gc
from ferrule.runtime.process import long_lived

with long_lived():
    with long_lived():
        pass
    assert not gc.isenabled()
assert gc.isenabled()
"""


def test_a_c_library_without_mallopt_will_do():
    subprocess.run([sys.executable, "-c", WITHOUT_MALLOPT], check=True)


def test_a_grown_heap_is_spared_by_collections_and_still_swept():
    subprocess.run([sys.executable, "-c", COLLECTING], check=True)


def test_the_collector_stays_paused_until_the_outer_pause_ends():
    subprocess.run([sys.executable, "-c", PAUSED_TWICE], check=True)


def test_gaps_between_buffers_that_stay_are_given_back():
    subprocess.run([sys.executable, "-c", TRIMMING], check=True)


def test_large_buffers_are_given_back_from_among_small_ones_that_stay():
    subprocess.run([sys.executable, "-c", RELEASING], check=True)
