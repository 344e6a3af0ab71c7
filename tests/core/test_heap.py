import subprocess
import sys

# In a process of its own, since the collector's state is the whole interpreter's.
PROGRAM = """
import gc, weakref
from ferrule.heap import Heap

class Cycle:
    def __init__(self):
        self.me = self

heap, cycle = Heap(), Cycle()
seen = weakref.ref(cycle)
configuration = [[number] for number in range(2_000_000)]
gc.collect()
assert len(gc.get_objects()) < len(configuration) / 4, "the next collection would walk it all"
del cycle
heap.sweep()
assert seen() is None, "a frozen cycle was never freed"
"""


def test_a_grown_heap_is_spared_by_collections_and_still_swept():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
