"""The HTTP filters that enforce a route's guards."""

from collections.abc import Sequence
from typing import Any

from ferrule.envoy.guards import external_auth, filter_chain
from ferrule.model.guards import Guard

# In every listener, whatever its routes: adding one later would drain it.
LISTENER_FILTERS: list[dict[str, Any]] = [filter_chain.HTTP_FILTER]


def per_route(guards: Sequence[Guard]) -> dict[str, Any]:
    """Entries of a route's `typed_per_filter_config`."""
    filters = [each for guard in guards for each in external_auth.filters_of(guard)]
    return filter_chain.per_route(filters)
