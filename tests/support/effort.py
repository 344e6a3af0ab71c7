"""How long the seeded tests search. `FUZZ_EFFORT=20` goes twenty times as far as CI does."""

import os

EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
