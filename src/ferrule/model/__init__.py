"""What a proxy should do, in terms of neither Kubernetes nor Envoy.

A proxy has ports. A port has listeners, each owning the hosts under its hostname. A host has
routes in order of precedence. A route has guards and an action, and both may leave by hops.
"""
