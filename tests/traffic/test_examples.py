"""The manifests that the docs show."""

import re
from pathlib import Path

import pytest
import yaml

from ferrule.resources.base import Resource
from ferrule.resources.decode import decode

ROOT = Path(__file__).parents[2]
BLOCKS = {
    f"{page.stem}-{number}": block
    for page in sorted(ROOT.glob("docs/*.md"))
    for number, block in enumerate(
        re.findall(r"```yaml\n(apiVersion: .*?)```", page.read_text(), re.DOTALL)
    )
}


def test_the_first_route(ferrule, launch):
    text = (ROOT / "examples/first-route/manifests.yaml").read_text()
    ferrule.save(text=text.replace("port: 3000", f"port: {launch('site').port}"))
    assert ferrule.start().outcome("127.0.0.1:8080/") == "site"


@pytest.mark.parametrize("name", BLOCKS)
def test_a_manifest_in_the_docs_is_valid(name):
    for document in yaml.safe_load_all(BLOCKS[name]):
        is_foreign = document["apiVersion"].startswith("cert-manager.io/")
        assert is_foreign or isinstance(decode(document), Resource)
