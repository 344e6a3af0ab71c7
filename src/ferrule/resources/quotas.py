"""The `quotas` of a GatewayConfig."""

from typing import Annotated

from msgspec import Meta

from ferrule.resources.base import Spec
from ferrule.resources.strings import ByteSize

_Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]


class QuotaSettings(Spec, frozen=True):
    """What tenants' objects may cost. In a cluster, a Gateway can only lower its class's quotas."""

    object_size: ByteSize | None = None
    """The estimated memory of one routing object, with its policies, on all its hostnames and
    listeners. By default, 64Mi."""
    namespace_size: ByteSize | None = None
    """The same for all routing objects of a namespace. The oldest are kept. By default, 4Gi."""
    object_matches: _Count | None = None
    """The matches of one route, paths of one Ingress, or routes of one HTTPProxy, where includes,
    services, conditions and header edits count as parts of a route. By default, 1,024."""
    object_hosts: _Count | None = None
    """The hosts of one Ingress, with its aliases and those under `tls`. By default, 512."""
    regex_work: _Count | None = None
    """The steps that it takes to prepare one object's regular expressions. One like
    `/api/v[0-9]+/(.*)` takes about 700. By default, 400,000."""
    rate_limit_keys: _Count | None = None
    """The clients that one local rate limit policy remembers in each proxy, divided among its
    limits. The least recently seen are forgotten. By default, 100,000."""
