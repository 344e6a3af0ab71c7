import pytest


@pytest.fixture(scope="module")
def app(launch):
    return launch("app")
