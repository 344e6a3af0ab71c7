"""Resources in; the model and status out. Importing this package defines all its rules."""

from ferrule.translate import proxies
from ferrule.translate.gateway_api import gateway_status
from ferrule.translate.tls import status as tls_status

__all__ = ["gateway_status", "proxies", "tls_status"]
