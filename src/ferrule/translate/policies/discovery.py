"""Asks for the discovery document of each OpenID provider that a policy names."""

from collections.abc import Iterator

from ferrule.incremental import Entry, World, for_each
from ferrule.model.hops import Hop
from ferrule.ref import Ref
from ferrule.resources import auth_methods
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.translate.ancestors import gateways_reached
from ferrule.translate.configs import limits_of
from ferrule.translate.endpoints import addresses_of
from ferrule.translate.hops import resolve_url
from ferrule.translate.inputs import table
from ferrule.translate.policies.providers import Inquiry, Way, inquiries
from ferrule.translate.policies.rulings import consumer_of
from ferrule.translate.policies.targets import aims_of
from ferrule.translate.tls.resolver import Consumer


def _way_to(world: World, consumer: Consumer, stated: auth_methods.Oidc) -> Way | None:
    hop = resolve_url(world, consumer, stated.issuer, stated.tls)
    if not isinstance(hop, Hop):
        return None
    addresses = hop.server.dns_names or tuple(addresses_of(world, hop.server))
    return Way(hop, addresses, limits_of(world, consumer.gateway).in_cluster)


@for_each(table(AuthPolicy))
def _ask_provider(world: World, ref: Ref) -> Iterator[Entry]:
    policy = table(AuthPolicy).require(world, ref)
    if oidc := policy.spec.oidc:
        for aim in aims_of(policy):
            for gateway in gateways_reached(world, aim.target):
                consumer = consumer_of(aim, gateway)
                if way := _way_to(world, consumer, oidc):
                    yield inquiries.entry(Inquiry(consumer, oidc.issuer), way)
