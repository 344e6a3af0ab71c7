"""Past a stated limit the refusal is quick and clear, also where memory is capped."""

import json
import os
import resource
import subprocess
import sys

import pytest

from ferrule.local.manifest import MAX_FILE_BYTES
from ferrule.resources import documents
from tests.support.folder.disk import read, write
from tests.support.folder.samples import as_yaml, config_map, route, service
from tests.support.httpproxy import builders as contour

pytestmark = pytest.mark.usefixtures("in_empty_folder")

MOST_BYTES, MOST_SECONDS = 512 << 20, 20


def laughs(levels):
    doubled = (f"- &n{level + 1} [*n{level}, *n{level}]\n" for level in range(levels))
    return "kind: A\napiVersion: a/v1\nspec:\n- &n0 ha\n" + "".join(doubled)


def nested_by_aliases(times):
    wrapped = (f"- &n{level + 1} {'[' * 90}*n{level}{']' * 90}\n" for level in range(times))
    named = f"metadata: {{name: a, annotations: {{a: *n{times}}}}}\n"
    return f"status:\n- &n0 a\n{''.join(wrapped)}{named}kind: Ingress\nspec: {{a: b}}\n" + (
        "apiVersion: networking.k8s.io/v1\n"
    )


def fan_out(name, leaf, width=20, depth=9):
    def includes(level):
        return [contour.include(f"{name}{level + 1}", f"/{each}") for each in range(width)]

    between = (
        contour.proxy(f"{name}{level}", includes=includes(level)) for level in range(1, depth)
    )
    top = contour.root(name, includes=includes(0))
    return as_yaml(top, *between, contour.proxy(f"{name}{depth}", leaf))


MANY_SERVICES = [contour.to("orders", weight=number) for number in range(2000)]
MANY_CONDITIONS = [contour.header(f"h{number}", present=True) for number in range(2000)]
PAST_A_LIMIT = {
    "aliases.yaml": (laughs(60), "Aliases"),
    "aliases-in-many-documents.yaml": ("---\n".join([laughs(17)] * 1000), "Aliases"),
    "aliases-of-text.yaml": (f"- &a {'a' * 100_000}\n" + "- *a\n" * 100_000, "Aliases"),
    "merges.yaml": (
        f"- &a {json.dumps(dict.fromkeys(range(5000), 1))}\n" + "- {<<: *a}\n" * 100_000,
        "Aliases",
    ),
    "nesting.yaml": ("[" * 1_000_000, "nesting"),
    "nesting.json": ("[" * 1_000_000, "Invalid JSON: its nesting"),
    "key-after-a-tab.json": ('\t{"a": 1, "a": 2}', "Invalid JSON: a key appears twice"),
    "nesting-in-blocks.yaml": ("- " * 101, "Nesting"),
    "nesting-by-aliases.yaml": (nested_by_aliases(50), "Nesting"),
    "matches.yaml": (as_yaml(route(matches=[{} for _ in range(600)])), "128 matches"),
    "includes.yaml": (fan_out("wide", contour.route("orders")), "more than 5000"),
    "includes-of-a-large-route.yaml": (
        fan_out("heavy", contour.route(MANY_SERVICES), width=44, depth=2),
        "more than 5000",
    ),
    "conditions.yaml": (
        as_yaml(contour.root("picky", contour.route("orders", *MANY_CONDITIONS))),
        "64 conditions",
    ),
    "documents.yaml": ("---\n" * (4 << 20) + "[" * 500, "more than 500,000 documents"),
    "values.json": (f"[{'[],' * (4 << 20)}0]", "more than 3,000,000 values"),
    "large.yaml": ("", "larger than 256 MiB"),
}


def _cap():
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


def capped_check(path, stdin=None):
    command = [sys.executable, "-m", "ferrule", "check", path, "-o", "json"]
    done = subprocess.run(command, stdin=stdin, capture_output=True, preexec_fn=_cap)
    assert (done.returncode, done.stderr.decode()) == (1, "")
    return json.loads(done.stdout)["problems"]


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """One command meets them all, so the caps hold for their sum."""
    folder = tmp_path_factory.mktemp("limits")
    for name, (text, _) in PAST_A_LIMIT.items():
        write(folder / name, text)
    os.truncate(folder / "large.yaml", 16 * MAX_FILE_BYTES)
    return capped_check(folder)


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_by_name(name, refusals):
    messages = [each["message"] for each in refusals if each["file"].endswith(f"/{name}")]
    assert any(PAST_A_LIMIT[name][1] in each for each in messages), messages


def test_a_pipe_that_never_ends_is_refused():
    with open("/dev/zero", "rb") as endless:  # noqa: PTH123
        [problem] = capped_check("-", endless)
    assert problem["message"] == "The file is larger than 256 MiB."


def test_what_users_bring_is_within_the_limits():
    """The largest object that etcd holds, and nesting as deep as Helm's and CRDs' schemas go."""
    schema = {"type": "string"}
    for _ in range(40):
        schema = {"properties": {"a": schema}}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    assert len(read(as_yaml(crd | schema, config_map(a="a" * (3 << 19)), service()))) == 2


def test_only_values_count_as_values(monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 20)
    commas = {"csv": '\\",[{' * 100}
    assert [*documents.parse_json(json.dumps(commas).encode())] == [commas]
    for parse in (documents.parse_json, documents.parse_yaml):
        with pytest.raises(documents.ParseError, match="more than"):
            [*parse(json.dumps([0] * 21).encode())]
