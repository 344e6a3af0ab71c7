from pathlib import Path

import yaml

_FOLDER = Path(__file__).parents[2] / "examples"


def example(name):
    return list(yaml.safe_load_all((_FOLDER / name / "manifests.yaml").read_text()))
