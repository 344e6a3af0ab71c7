"""One cache in each proxy for each remote key set, however many guards use it.

Envoy's JWT filter fetches keys for itself, so a thousand policies would ask their issuer a thousand
times. Here the filters ask an internal listener, which keeps the last good answer in Envoy's HTTP
cache. That cache is shared by all workers, and outlives the listeners of edited policies.
"""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from ferrule.envoy import retries
from ferrule.envoy.clusters import cluster_name
from ferrule.envoy.filters.internal_authz import connection_manager, internal_cluster, listener_for
from ferrule.envoy.filters.newer_api import new_message
from ferrule.envoy.filters.parts import lua_filter
from ferrule.envoy.resource import INTERNAL_AUTHZ_PREFIX, XdsResource, digest
from ferrule.model.guards import RemoteKeys
from ferrule.model.pools import DEFAULT_POOL, CircuitBreakers, Pool, merge_pools

# Fractions of `cache_duration`. A filter's keys are at most _SERVED_FOR + _KEPT_BY_A_FILTER old.
_REFRESHED_AFTER = 0.5
_SERVED_FOR = 0.8
_KEPT_BY_A_FILTER = 0.1

_MARGIN = 1000  # in ms. A caller waits this much longer than the fetch that it has caused
# Each worker's requests queue behind its first, so that a burst causes one fetch.
_ONE_AT_A_TIME = merge_pools(Pool(limits=CircuitBreakers(connections=1)), DEFAULT_POOL)
_STORE = "envoy.extensions.http.cache.simple_http_cache.v3.SimpleHttpCacheConfig"
_CACHE = new_message(
    "envoy.extensions.filters.http.cache.v3.CacheConfig",
    typed_config={"@type": f"type.googleapis.com/{_STORE}"},
)


def _cache_key(keys: RemoteKeys) -> str:
    """The key includes the hop, so keys fetched under one policy's CA never reach another."""
    settings = (keys.url, cluster_name(keys.hop), keys.timeout, keys.cache_duration)
    return digest(repr(settings).encode())


def _listener_name(keys: RemoteKeys) -> str:
    return f"{INTERNAL_AUTHZ_PREFIX}jwks/{_cache_key(keys)}"


def remote_jwks(keys: RemoteKeys) -> dict[str, Any]:
    """The `remote_jwks` of a JWT provider, which reads from the cache."""
    source = {
        "uri": "http://jwks/",
        "cluster": f"{_listener_name(keys)}/queue",
        "timeout": f"{(keys.timeout + 2 * _MARGIN) / 1000:.3f}s",
    }
    kept = max(keys.cache_duration * _KEPT_BY_A_FILTER, 1)
    return {"http_uri": source, "cache_duration": f"{kept / 1000:.3f}s"}


@lru_cache(maxsize=64)
def resources(keys: RemoteKeys) -> tuple[XdsResource, ...]:
    name, url = _listener_name(keys), urlsplit(keys.url)
    path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
    request = {":method": "GET", ":authority": url.netloc, ":path": path, "user-agent": "ferrule"}
    script = lua_filter(
        "jwks",
        key=_cache_key(keys),
        own_cluster=name,
        issuer_cluster=cluster_name(keys.hop),
        issuer_request=request | retries.SCRIPT_HEADERS,
        timeout=keys.timeout,
        margin=_MARGIN,
        refreshed_after=keys.cache_duration * _REFRESHED_AFTER / 1000,
        served_for=keys.cache_duration * _SERVED_FOR / 1000,
    )
    to_itself = {"route": {"cluster": name, "timeout": {}}}
    return (
        listener_for(name, connection_manager("jwks", [script, _CACHE], to_itself)),
        internal_cluster(name, name),
        internal_cluster(f"{name}/queue", name, _ONE_AT_A_TIME),
    )
