from tests.traffic.conftest import ca, ferrule, launch, other_ca, shared_ferrule  # noqa: F401
