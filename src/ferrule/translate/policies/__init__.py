"""Policies that put guards on routes, whichever API the routes came from."""

from ferrule.translate.policies.guarding import Guarded, guard_routes, stream_refusal

__all__ = ["Guarded", "guard_routes", "stream_refusal"]
