import pytest

from tests.ingress.builders import PORTS, Visitor
from tests.kube.conftest import bare_site
from tests.support.builders import service

__all__ = ["bare_site"]


@pytest.fixture(scope="module")
def serve(shared_ferrule, launch, ca):
    """Starts the module's Ferrule, with a Service and a backend for each name in `apps`."""

    def start(*objects, apps=("app",)):
        services = [service(name, launch(name.rpartition("/")[2]).port) for name in apps]
        return Visitor(shared_ferrule.start(*objects, services, flags=PORTS), ca)

    return start
