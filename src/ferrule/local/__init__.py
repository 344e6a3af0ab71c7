"""Ferrule without a cluster: manifests from files, and Envoys as child processes."""
