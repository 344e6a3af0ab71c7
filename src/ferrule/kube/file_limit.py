"""Fits the watches of many namespaces into a low limit on open files. Each holds a connection."""

import resource
from collections.abc import Iterable, Sequence

from ferrule.kube.logs import log
from ferrule.kube.watch import Watch

WATCHES_PER_NAMESPACE = 41
_OTHER_FILES = 256
# Kinds that keep a connection of their own. A guard must not arrive later than the route that it
# covers, and the other kinds here change most often.
_NEVER_LATE = (
    *("AuthPolicy", "RateLimitPolicy", "TrafficPolicy", "EnvoyPatch"),
    *("BackendTLSPolicy", "BackendTLSOverride"),
    *("HTTPRoute", "Ingress", "Service", "EndpointSlice"),
)


def are_files_short(namespaces: Sequence[str]) -> bool:
    return bool(namespaces) and len(namespaces) * WATCHES_PER_NAMESPACE + _OTHER_FILES > _limit()


def _limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def fit_file_limit(watches: Iterable[Watch], namespaces: Sequence[str]) -> None:
    """If file descriptors are short, makes the less urgent watches share connections in turn."""
    if not are_files_short(namespaces):
        return
    late = [watch for watch in watches if watch.namespace and not _is_urgent(watch)]
    for watch in late:
        watch.takes_turns = True
    if late:
        kinds = ", ".join(sorted({watch.kind for watch in late}))
        limit = _limit()
        log.warning(f"The limit of {limit} open files is low, so changes are seen late: {kinds}.")


def _is_urgent(watch: Watch) -> bool:
    """Whether changes must be seen at once. A watch with a selector follows Ferrule's objects."""
    return watch.kind in _NEVER_LATE and not watch.selectors
