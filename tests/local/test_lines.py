"""A field's line is right wherever it lies in a large document."""

import json

import pytest
import yaml

from ferrule.local.lines import line_of

LARGE = {"spec": {"rules": [{"host": f"é-{number}.test"} for number in range(2000)]}}
TEXTS = {
    "yaml": yaml.dump(LARGE, Dumper=yaml.CSafeDumper, allow_unicode=True),
    "json": json.dumps(LARGE, indent=1, ensure_ascii=False),
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_fields_near_and_far_from_the_start(text):
    data, lines = text.encode(), text.splitlines()
    assert "spec" in lines[line_of(data, 0, "spec")]
    assert "rules" in lines[line_of(data, 0, "spec.rules[2000].host")]
    for number in range(2000):
        assert f"é-{number}.test" in lines[line_of(data, 0, f"spec.rules[{number}].host")]
