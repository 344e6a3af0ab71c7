from tests.traffic.conftest import ca, launch, other_ca, shared_ferrule  # noqa: F401
