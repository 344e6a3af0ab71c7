"""Joins the model to Envoy's resources, with each piece remembered at the grain it changes."""

from ferrule.compiler import guards, hops, hosts, ports
from ferrule.compiler.blame import blame
from ferrule.compiler.output import resources

__all__ = ["blame", "guards", "hops", "hosts", "ports", "resources"]
