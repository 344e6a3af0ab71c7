"""The IP filters and rate limits of a host or a route."""

from collections.abc import Iterator

from ferrule.causes import Cause
from ferrule.incremental import World
from ferrule.model import guards
from ferrule.model.hops import Refused
from ferrule.ref import Ref
from ferrule.resources.contour.guards import (
    DescriptorEntry,
    Filtered,
    GlobalRateLimit,
    IpFilter,
    LocalRateLimit,
)
from ferrule.translate.contour.conditions import header_test
from ferrule.translate.contour.edits import header_values
from ferrule.translate.contour.faults import Blame, closing_for
from ferrule.translate.policies import materials
from ferrule.translate.policies.limits import limiter_of


def _networks(stated: tuple[IpFilter, ...], field: str) -> Iterator[guards.Network]:
    for number, each in enumerate(stated):
        try:
            yield from materials.networks([each.cidr], of_peer=each.source == "Peer")
        except materials.GuardError as error:
            blame = Blame("IPFilterError", "InvalidCIDR", f"{field}[{number}]")
            raise blame(error.message) from None


@closing_for(Cause.AUTH)
def addresses_of(scope: Filtered, field: str) -> guards.Addresses | None:
    allow = tuple(_networks(scope.ip_allow_policy, f"{field}.ipAllowPolicy"))
    deny = tuple(_networks(scope.ip_deny_policy, f"{field}.ipDenyPolicy"))
    Blame("IPFilterError", "IncompatibleIPAddressFilters", f"{field}.ipDenyPolicy").unless(
        not (allow and deny), "Set either `ipAllowPolicy` or `ipDenyPolicy`."
    )
    return guards.Addresses(allow, deny) if allow or deny else None


def local_limit(stated: LocalRateLimit, bucket: str, blame: Blame) -> guards.LocalRateLimit:
    blame.unless(stated.requests + stated.burst < 2**32, "`burst` is too large.")
    headers = header_values(stated.response_headers_to_add, {}, blame)
    plain = tuple((name, value) for name, value in headers if isinstance(value, str))
    blame.unless(plain == headers, "Ferrule refuses variables in `responseHeadersToAdd`.")
    rate = guards.Rate(stated.requests, guards.Unit[stated.unit.upper()])
    limit = guards.LocalLimit(rate, burst=stated.burst)
    return guards.LocalRateLimit(bucket, (limit,), stated.response_status_code, plain)


def _entry(stated: DescriptorEntry, blame: Blame) -> guards.Entry:
    def text(value: str) -> str:
        return blame.matching("[ -~]+", value, "printable ASCII")

    found: list[guards.Entry] = []
    if constant := stated.generic_key:
        found.append(guards.Constant(text(constant.key or "generic_key"), text(constant.value)))
    if header := stated.request_header:
        name = blame.matching(":?[-a-z0-9.]+", header.header_name.lower(), "a usable header name")
        found.append(guards.PerHeader(text(header.descriptor_key), name, shared_when_absent=False))
    if match := stated.request_header_value_match:
        blame.unless(match.headers, "`requestHeaderValueMatch` needs `headers`.")
        tests = tuple(header_test(each, blame) for each in match.headers)
        found.append(guards.WhenHeaders(text(match.value), tests, match.expect_match))
    if stated.remote_address:
        found.append(guards.PerClientAddress())
    blame.unless(len(found) == 1, "An entry of a descriptor needs exactly one field.")
    return found[0]


def global_limit(
    world: World, gateway: Ref, stated: GlobalRateLimit, blame: Blame
) -> guards.GlobalRateLimit | None:
    if stated.disabled:
        return None
    descriptors = tuple(
        guards.Descriptor(tuple(_entry(entry, blame) for entry in each.entries))
        for each in stated.descriptors
    )
    limiter = limiter_of(world, gateway)
    if isinstance(limiter, Refused):
        raise blame(limiter.message)
    return guards.GlobalRateLimit(limiter, descriptors)
