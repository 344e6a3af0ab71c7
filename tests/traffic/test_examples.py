"""The route that the tutorial starts from."""

from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_first_route(ferrule, launch):
    text = (ROOT / "examples/first-route/manifests.yaml").read_text()
    ferrule.save(text=text.replace("port: 3000", f"port: {launch('site').port}"))
    assert ferrule.start().outcome("127.0.0.1:8080/") == "site"
