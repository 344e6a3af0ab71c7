"""Which filter chain a connection gets, by its peer and its SNI. With none, it is closed."""

from collections.abc import Sequence
from typing import Any

from envoy.extensions.matching.common_inputs.network.v3 import network_inputs_pb2
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip
from google.protobuf.wrappers_pb2 import StringValue

from ferrule.envoy.client_address import ranges
from ferrule.envoy.resource import extension
from ferrule.model.guards import Network
from ferrule.model.hostnames import ANY_HOST, is_wildcard
from ferrule.model.ports import FALLBACK

_SNI = extension("sni", network_inputs_pb2.ServerNameInput())
_PEER = extension("peer", network_inputs_pb2.DirectSourceIPInput())
_ANY_NAME = {"safe_regex": {"google_re2": {}, "regex": "(?s).+"}}


def _chain(name: str) -> dict[str, Any]:
    return {"action": extension(name, StringValue(value=name))}


def _when(predicate: dict[str, Any], outcome: dict[str, Any]) -> dict[str, Any]:
    return {"predicate": {"single_predicate": predicate}, "on_match": outcome}


def _by_sni(hostnames: Sequence[str]) -> dict[str, Any]:
    """The most specific hostname wins."""
    unnamed = next((each for each in (FALLBACK, ANY_HOST) if each in hostnames), None)
    outcome = _chain(unnamed) if unnamed else None
    wildcards = sorted(filter(is_wildcard, hostnames), key=len, reverse=True)
    # Without the last test, a name that nobody serves would get the fallback certificate.
    tests = [
        _when(
            {"input": _SNI, "value_match": {"suffix": each[1:]} if each[1:] else _ANY_NAME},
            _chain(each),
        )
        for each in dict.fromkeys([*wildcards, ANY_HOST])
    ]
    matcher = {"matcher_list": {"matchers": tests}, "on_no_match": outcome}
    exact = {each: _chain(each) for each in hostnames if not is_wildcard(each) and each != FALLBACK}
    if not exact:
        return matcher
    tree = {"input": _SNI, "exact_match_map": {"map": exact}}
    return {"matcher_tree": tree, "on_no_match": {"matcher": matcher}}


def chain_matcher(
    hostnames: Sequence[str], reads_sni: bool, peers: Sequence[Network]
) -> dict[str, Any] | None:
    """Each chain is named by its hostname. Where there are `peers`, nobody else is let in."""
    by_sni = _by_sni(hostnames) if reads_sni else None
    if not peers:
        return by_sni
    is_peer = extension("peers", Ip(cidr_ranges=ranges(peers), stat_prefix="peers"))
    outcome = {"matcher": by_sni} if by_sni else _chain(hostnames[0])
    return {
        "matcher_list": {"matchers": [_when({"input": _PEER, "custom_match": is_peer}, outcome)]}
    }
