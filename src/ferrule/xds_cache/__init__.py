"""Builds xDS resources from the model, and caches them by route, host and shard."""

from ferrule.incremental import Pipeline
from ferrule.translate.pipeline import TRANSLATION
from ferrule.xds_cache import hops, host_routes, hosts, ports, stubs, virtual_hosts
from ferrule.xds_cache.hops import blame, served_guards
from ferrule.xds_cache.output import resources
from ferrule.xds_cache.patches import patches_in

PIPELINE = Pipeline(TRANSLATION, hops, stubs, host_routes, virtual_hosts, hosts, ports)

__all__ = ["PIPELINE", "blame", "patches_in", "resources", "served_guards"]
