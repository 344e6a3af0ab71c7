"""No damage to a valid configuration causes a crash, or a problem without a file and line."""

import json
import random
from pathlib import Path

import pytest

from ferrule import xds_cache
from ferrule.envoy.render import Renderer, as_data
from ferrule.local.folder import Folder
from ferrule.local.manifest import BadFileError
from ferrule.local.workspace import Workspace
from ferrule.runtime.store import ObjectStore
from ferrule.translate.base.inputs import Settings
from tests.support.effort import scaled
from tests.support.folder.disk import read, save, write
from tests.support.folder.samples import as_yaml, guarded_route, shop, tls_policy
from tests.support.mutations import WRONG_VALUES, positions, replaced

pytestmark = pytest.mark.usefixtures("in_empty_folder")

VALUES_PER_POSITION = min(scaled(4), len(WRONG_VALUES))


@pytest.mark.parametrize("index", range(len(shop())), ids=[each["kind"] for each in shop()])
def test_a_wrong_value_anywhere_is_served_or_reported(index):
    others = shop()
    original = others.pop(index)
    save("others.yaml", *others)
    chance, rendered = random.Random(index), {None}
    parsed = Folder([Path()])
    for position in positions(original):
        for value in chance.sample(WRONG_VALUES, VALUES_PER_POSITION):
            text = json.dumps(replaced(original, position, value), indent=1)
            write("mutant.json", text)
            workspace = Workspace([Path()], ObjectStore(Settings(), xds_cache.PIPELINE), parsed)
            for resource in {*workspace.build()[xds_cache.resources].values()} - rendered:
                rendered.add(resource)
                assert Renderer().sections([as_data(resource)])
            for finding in workspace.findings():
                lines = Path(finding.file).read_text().count("\n") + 1
                assert 1 <= finding.line <= lines, (position, value)
                assert finding.problem.message.endswith("."), (position, value)


def is_read_or_placed(data, name):
    try:
        read(data, name)
    except BadFileError as error:
        return 1 <= error.finding.line <= len(data.splitlines()) + 1
    return True


TEXTS = {
    "all.yaml": as_yaml(guarded_route(), tls_policy()).encode(),
    "utf-16.yaml": as_yaml(tls_policy()).encode("utf-16"),
    "all.json": json.dumps([guarded_route(), tls_policy()], indent=1).encode(),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_cut_at_any_byte_is_read_or_reported(name):
    data = TEXTS[name]
    assert [size for size in range(len(data)) if not is_read_or_placed(data[:size], name)] == []


@pytest.mark.parametrize("name", TEXTS)
def test_a_garbled_file_is_read_or_reported(name):
    noise = [
        b"",
        b"\n",
        b"\t",
        b"\0",
        b"\xff",
        b"\n---\n",
        b"\n...\n",
        b"\n%YAML 1.1\n",
        b"\\ud800",
    ]
    noise += [b"&a ", b"*a ", b"<<: ", b"? ", b"- ", b"!!x ", b": ", b"[", b"}", b'"', b"|", b"#"]
    chance = random.Random(name)
    for _ in range(scaled(1000)):
        data = bytearray(TEXTS[name])
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(data))
            data[start : start + chance.randrange(4)] = chance.choice(noise)
        assert is_read_or_placed(bytes(data), name), data
