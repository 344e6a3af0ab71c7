"""Which filter chain a connection gets, by its source address and SNI. No match closes it."""

from collections.abc import Collection, Sequence
from typing import Any

from envoy.extensions.matching.common_inputs.network.v3 import network_inputs_pb2
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip
from google.protobuf.wrappers_pb2 import StringValue
from xds.type.matcher.v3.matcher_pb2 import Matcher

from ferrule.envoy.client_address import ranges
from ferrule.envoy.resource import CHAIN_PREFIX, extension, merged, serialise
from ferrule.model.guards import Network
from ferrule.model.hostnames import ANY_HOST
from ferrule.model.ports import FALLBACK

# The only chain that is inside a listener, not sent by FCDS. On a TLS port it closes connections.
OWN_CHAIN = "own"

_SNI = extension("sni", network_inputs_pb2.ServerNameInput())
_PEER = extension("peer", network_inputs_pb2.DirectSourceIPInput())
_ANY_NAME = {"safe_regex": {"google_re2": {}, "regex": "(?s).+"}}


def chain_name(port: int, hostname: str) -> str:
    return f"{CHAIN_PREFIX}{port}/{hostname}"


def _chain(name: str) -> Matcher.OnMatch:
    return Matcher.OnMatch(action=extension("chain", StringValue(value=name)))


def _when(predicate: dict[str, Any], outcome: Matcher.OnMatch) -> dict[str, Any]:
    return {"predicate": {"single_predicate": predicate}, "on_match": outcome}


def exact_match(port: int, hostname: str) -> bytes:
    """A serialised match map with one entry, for `by_sni` to merge with the others."""
    outcome = _chain(chain_name(port, hostname))
    return serialise(Matcher.MatcherTree.MatchMap(map={hostname: outcome}))


def by_sni(
    port: int,
    exact_matches: Collection[bytes],
    wildcards: Collection[str],
    has_fallback: bool,
    fallback_for_unknown_names: bool,
) -> dict[str, Any]:
    """A matcher that chooses a filter chain by SNI. The most specific hostname wins."""
    any_name = _chain(chain_name(port, ANY_HOST) if ANY_HOST in wildcards else OWN_CHAIN)
    if has_fallback and fallback_for_unknown_names and ANY_HOST not in wildcards:
        any_name = _chain(chain_name(port, FALLBACK))
    tests = [
        _when({"input": _SNI, "value_match": {"suffix": host[1:]}}, _chain(chain_name(port, host)))
        for host in sorted(wildcards, key=lambda host: (-len(host), host))
        if host != ANY_HOST
    ]
    # Without this test, a name that nobody serves would get the fallback certificate.
    tests.append(_when({"input": _SNI, "value_match": _ANY_NAME}, any_name))
    no_name = _chain(chain_name(port, FALLBACK)) if has_fallback else any_name
    matcher = {"matcher_list": {"matchers": tests}, "on_no_match": no_name}
    if not exact_matches:
        return matcher
    exact = Matcher.MatcherTree.MatchMap.FromString(merged(*exact_matches))
    tree = {"input": _SNI, "exact_match_map": exact}
    return {"matcher_tree": tree, "on_no_match": {"matcher": matcher}}


def referring_to(chain_names: Sequence[str]) -> dict[str, Any]:
    """Makes a listener subscribe to these chains. It never matches, since SNI is not inspected."""
    exact = {"map": {name: _chain(name) for name in chain_names}}
    return {"matcher_tree": {"input": _SNI, "exact_match_map": exact}}


def only_from(peers: Sequence[Network], matcher: dict[str, Any] | None) -> dict[str, Any]:
    """Matches only these source addresses. With no `matcher`, they get `OWN_CHAIN`."""
    is_peer = extension("peers", Ip(cidr_ranges=ranges(peers), stat_prefix="peers"))
    outcome = Matcher.OnMatch(matcher=matcher) if matcher else _chain(OWN_CHAIN)
    rule = _when({"input": _PEER, "custom_match": is_peer}, outcome)
    return {"matcher_list": {"matchers": [rule]}}
