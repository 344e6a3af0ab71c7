"""Applies an AuthPolicy's rules to one request, from a client whose identity is taken as given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, assert_never

from ferrule.inspect.matching import is_exempt
from ferrule.inspect.requests import Request, RequestError
from ferrule.inspect.rules import rule_words
from ferrule.inspect.views import View
from ferrule.model import guards
from ferrule.model.certificates import AltName
from ferrule.model.guards import AccessRule, Network, Requirement, Rules
from ferrule.model.hostnames import covers
from ferrule.model.proxy_options import networks, networks_outside
from ferrule.model.routes import Route
from ferrule.urls.matching import passes
from ferrule.urls.rule_paths import in_any_reading


class Client(NamedTuple):
    """What the methods would verify. What is left empty is unknown, and decides nothing."""

    claims: Mapping[str, set[str]] = {}
    user: str | None = None
    api_client: str | None = None
    certificate_names: tuple[str, ...] = ()
    address: tuple[Network, ...] = ()


class Verdict(View):
    """The result of one rule that matches the request."""

    policy: str
    rule: int  # its index in `rules`
    asks: str
    holds: bool | None  # `None` if that depends on something unknown about the client


def parse_client(
    claims: Iterable[str] = (),
    user: str | None = None,
    api_client: str | None = None,
    certificate_names: Iterable[str] = (),
    address: str | None = None,
) -> Client:
    """The client that the flags describe. A claim is NAME=VALUE, and is repeated to make a list."""
    values: dict[str, set[str]] = defaultdict(set)
    for claim in claims:
        name, equals, value = claim.partition("=")
        if not (name and equals):
            raise RequestError(f"{claim!r} is not a claim. Write it as NAME=VALUE.")
        values[name].update(value.split() if name in ("scope", "scp") else [value])
    try:
        network = networks([address] if address else [])
    except ValueError:
        raise RequestError(f"{address!r} is not an IP address.") from None
    return Client(dict(values), user, api_client, tuple(certificate_names), network)


def verdicts(route: Route, request: Request, client: Client) -> Iterator[Verdict]:
    for guard in route.guards:
        if isinstance(guard, Rules) and not is_exempt(guard, request.path):
            for index, rule in enumerate(guard.access_rules):
                if _matches(rule, request):
                    holds = _holds(rule, client)
                    yield Verdict(str(guard.decided_by), index, rule_words(rule), holds)


def _matches(rule: AccessRule, request: Request) -> bool:
    has_path = any(passes(in_any_reading(path), request.path) for path in rule.paths)
    has_method = not rule.methods or request.method.upper() in rule.methods
    return has_method and (has_path or not rule.paths)


def _holds(rule: AccessRule, client: Client) -> bool | None:
    results = {_is_met(requirement, client) for requirement in rule.requirements}
    deciding = not rule.needs_all  # one failure decides All, and one success decides Any
    if deciding in results:
        return deciding
    return None if None in results else not deciding


def _is_met(requirement: Requirement, client: Client) -> bool | None:
    match requirement:
        case guards.HasClaim(name=name, values=values):
            return bool(client.claims.get(name, set()) & {*values}) if client.claims else None
        case guards.IsUser(values=names):
            return client.user in names if client.user else None
        case guards.IsApiClient(values=names):
            return client.api_client in names if client.api_client else None
        case guards.HasAltName(values=wanted):
            given = client.certificate_names
            return any(_is_named(one, name) for one in wanted for name in given) if given else None
        case guards.IpFilter(allow=allow, deny=deny):
            is_allowed = not (allow and networks_outside(client.address, allow))
            is_denied = not networks_outside(client.address, deny)
            return is_allowed and not is_denied if client.address else None
        case _:
            assert_never(requirement)


def _is_named(wanted: AltName, name: str) -> bool:
    return covers(wanted.value, name.lower()) if wanted.type == "DNS" else wanted.value == name
