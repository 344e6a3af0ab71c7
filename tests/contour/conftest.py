from tests.traffic.conftest import ca, ferrule, launch, other_ca, shared_ferrule

__all__ = ["ca", "ferrule", "launch", "other_ca", "shared_ferrule"]
