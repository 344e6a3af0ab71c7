"""Who holds each host, and its TLS. The oldest claim keeps serving."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from ferrule.incremental import Entry, Index, World, derived, for_each
from ferrule.ref import Ref
from ferrule.resources.contour import HTTPProxy
from ferrule.resources.ingress import Ingress
from ferrule.translate.contour.claims import proxy_claims
from ferrule.translate.hosting.claims import HostClaim
from ferrule.translate.ingress.claims import ingress_claims
from ferrule.translate.inputs import table

hosts_exist: Index[None, bool] = Index()
# By hostname.
_claims: Index[str, HostClaim] = Index()
tls_claims: Index[str, HostClaim] = Index()


@for_each(table(Ingress))
def _claim_for_ingress(world: World, ref: Ref) -> Iterator[Entry]:
    return _entries(ingress_claims(world, ref))


@for_each(table(HTTPProxy))
def _claim_for_proxy(world: World, ref: Ref) -> Iterator[Entry]:
    return _entries(proxy_claims(world, ref))


def _entries(claims: Iterable[HostClaim] | None) -> Iterator[Entry]:
    """`None` stands for an object that is not ours."""
    if claims is None:
        return
    yield hosts_exist.entry(None, True)
    for claim in claims:
        yield _claims.entry(claim.hostname, claim._replace(tls=None))
        if claim.tls:
            yield tls_claims.entry(claim.hostname, claim)


@derived
def sole_holder(world: World, hostname: str) -> Ref | None:
    """The oldest claimant, if it wants the host to itself."""
    oldest = min(_claims.get(world, hostname), key=attrgetter("rank"), default=None)
    return oldest.owner if oldest and oldest.exclusive else None


def is_admitted(world: World, claim: HostClaim) -> bool:
    return sole_holder(world, claim.hostname) == (claim.owner if claim.exclusive else None)


@derived
def tls_holder(world: World, hostname: str) -> HostClaim | None:
    admitted = (each for each in tls_claims.get(world, hostname) if is_admitted(world, each))
    return min(admitted, key=attrgetter("rank"), default=None)
