"""How one installation is set up."""

from datetime import timedelta
from typing import NamedTuple

from ferrule.translate.base.inputs import Settings

Address = tuple[str, int]


class Options(NamedTuple):
    settings: Settings
    name: str
    namespace: str
    watched_namespaces: tuple[str, ...]  # empty means all
    admin_address: Address
    xds_address: Address
    xds_service: Address  # as the proxies reach it
    pod_ip: str
    proxy_image: str
    proxy_replicas: int  # the number that a new Gateway starts with
    certificate_lifetime: timedelta

    @property
    def has_ipv6(self) -> bool:
        return self.settings.dual_stack or self.settings.bind == "::"
