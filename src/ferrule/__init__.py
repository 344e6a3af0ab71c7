"""Ferrule: a Kubernetes gateway control plane for Envoy."""

__version__ = "0.1.0"
