"""TLS from an Istio gateway to the auth and rate-limit servers that Kuadrant gives it."""
