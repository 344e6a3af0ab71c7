"""The admin address: health, readiness and metrics."""

from ferrule.admin.metrics import Metrics
from ferrule.admin.server import AdminAddressError, admin_server

__all__ = ["AdminAddressError", "Metrics", "admin_server"]
