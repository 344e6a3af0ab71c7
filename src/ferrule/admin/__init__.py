"""The admin address: health, readiness, metrics and the page."""

from ferrule.admin.live import Live
from ferrule.admin.metrics import Metrics
from ferrule.admin.server import AdminAddressError, admin_server

__all__ = ["AdminAddressError", "Live", "Metrics", "admin_server"]
