"""`python -m ferrule.crds FOLDER` replaces the definitions in a folder."""

import sys
from pathlib import Path

from ferrule.crds.definitions import manifests

folder = Path(sys.argv[1])
for stale in folder.glob("*.yaml"):
    stale.unlink()
for name, text in manifests().items():
    (folder / name).write_text(text, encoding="utf-8")
