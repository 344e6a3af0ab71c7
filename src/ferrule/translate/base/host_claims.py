"""An Ingress's or HTTPProxy's claim to a hostname and its TLS, before conflicts are resolved."""

from typing import Literal, NamedTuple

from ferrule.core.ref import Ref
from ferrule.model.hops import Refused
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import ClientValidation, DownstreamTls, StreamRoute
from ferrule.model.routes import Route
from ferrule.resources.base import Age

DEFAULT_RULE = "default"  # the rule name of a `defaultBackend`; other rule names start with /
_CHALLENGES = "/.well-known/acme-challenge/"


class HostTls(NamedTuple):
    serves: Literal["http", "stream"] | None  # `None` closes the host's connections
    downstream_tls: DownstreamTls | None = None  # `None` passes the client's TLS through

    @property
    def lacks_only_certificate(self) -> bool:
        return self.downstream_tls is not None and not self.downstream_tls.certificates

    @property
    def client_validation(self) -> ClientValidation | Refused | None:
        return self.downstream_tls.client_validation if self.downstream_tls else None


# A host with broken TLS stays claimed, so that no newer claim or wildcard listener takes it.
BROKEN_TLS = HostTls(None)


class HostClaim(NamedTuple):
    hostname: str
    owner: Ref
    age: Age
    exclusive: bool = False  # shares the host with no other Ingress or HTTPProxy
    tls: HostTls | None = None
    can_own: bool = True  # if False, the claim cannot make its namespace the host's owner

    @property
    def rank(self) -> tuple[Age, Ref]:
        return self.age, self.owner

    @property
    def is_default(self) -> bool:
        """Whether this is the Gateway's own claim, for its default certificate."""
        return self.owner.kind == "Gateway"

    def binds(self, hostname: str, namespace: str) -> bool:
        """Whether the claim's client validation applies to this hostname and namespace.

        A wildcard's does not apply to other namespaces' hosts under it.
        """
        return hostname == self.hostname or namespace == self.owner.namespace


def one_label(hostname: str) -> tuple[tuple[str, Pattern], ...]:
    """A Host match that limits `*.` to one label, as Ingress and HTTPProxy do."""
    if not hostname.startswith("*."):
        return ()
    return (("host", Pattern(Compare.REGEX, rf"[^.]+(?:\.[^.]+){{{hostname.count('.')}}}")),)


def claims_its_host(route: Route | StreamRoute) -> bool:
    """Whether the route gets its host by a host claim, and not by attaching to a listener."""
    return route.origin.kind in ("Ingress", "HTTPProxy")


def claimant_of(route: Route) -> Ref:
    """The object that claims the route's host: for an included HTTPProxy, its root."""
    return (route.origin, *route.within)[-1]


def is_among_challenges(path: Pattern) -> bool:
    start = f"{path.value}/" if path.compare is Compare.PREFIX else path.value
    return path.compare is not Compare.REGEX and start.startswith(_CHALLENGES)
