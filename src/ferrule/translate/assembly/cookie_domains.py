"""Finds the hosts to which browsers send the cookies of a login that has a `cookieDomain`.

Such hosts may be other tenants', so each of their routes must keep those cookies from its backends.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import Entry, Index, World, for_each
from ferrule.model.guards import Guard, Oidc
from ferrule.model.hostnames import covering
from ferrule.model.ports import Host
from ferrule.resources.auth_policy import AuthPolicy
from ferrule.translate.base.inputs import table
from ferrule.translate.base.policy_targets import attachments_of
from ferrule.translate.routes.usage import gateways_reached

# Cookie domains, by Gateway and hostname. The first index holds each under `*.domain`, for the
# hosts inside it. The second holds it under its own name, and under each wildcard that would serve
# that name.
_over: Index[tuple[Ref, str], str] = Index("cookie_domains_over", sparse_by=lambda key: key[0])
_at: Index[tuple[Ref, str], str] = Index("cookie_domains_at", sparse_by=lambda key: key[0])


@for_each(table(AuthPolicy), writes=[_over, _at])
def _index_cookie_domain(world: World, ref: Ref) -> Iterator[Entry]:
    policy = table(AuthPolicy).require(world, ref)
    if not (domain := policy.spec.oidc and policy.spec.oidc.cookie_domain):
        return
    targets = {attachment.target for attachment in attachments_of(policy)}
    for gateway in {gateway for target in targets for gateway in gateways_reached(world, target)}:
        yield _over.entry((gateway, f"*.{domain}"), domain)
        yield from (_at.entry((gateway, name), domain) for name in covering(domain))


def with_cookie_domains(world: World, gateway: Ref, host: Host) -> Host:
    if not _over.has_group(world, gateway):
        return host
    found = {domain for name in covering(host.name) for domain in _over.get(world, (gateway, name))}
    domains = tuple(sorted(found.union(_at.get(world, (gateway, host.name)))))

    def on_this_host(guard: Guard) -> Guard:
        # A browser refuses a cookie for a domain that the host is not in.
        is_outside = isinstance(guard, Oidc) and guard.cookie_domain not in (None, *domains)
        return replace(guard, cookie_domain=None) if is_outside else guard

    routes = (
        replace(route, guards=tuple(map(on_this_host, route.guards)), cookie_domains=domains)
        for route in host.routes
    )
    return replace(host, routes=tuple(routes))
