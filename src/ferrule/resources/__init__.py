"""Frozen types of the Kubernetes objects, with the API server's defaults and validation."""
