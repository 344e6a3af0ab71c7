"""Policies that put guards on routes, whichever API the routes came from."""

from ferrule.translate.policies.guarding import Guarded, guard_routes, stream_refusal
from ferrule.translate.policies.identities import beliefs
from ferrule.translate.policies.siblings import among_siblings

__all__ = ["Guarded", "among_siblings", "beliefs", "guard_routes", "stream_refusal"]
