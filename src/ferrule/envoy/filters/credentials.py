"""The guards that check a fixed list: addresses, passwords and API keys."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from envoy.config.rbac.v3.rbac_pb2 import Action
from envoy.extensions.filters.http.api_key_auth.v3.api_key_auth_pb2 import ApiKeyAuth
from envoy.extensions.filters.http.basic_auth.v3.basic_auth_pb2 import BasicAuth as BasicAuthFilter
from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC
from envoy.extensions.matching.common_inputs.network.v3 import network_inputs_pb2
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip

from ferrule.envoy.client_address import ranges
from ferrule.envoy.filters import passwords
from ferrule.envoy.filters.internal_authz import MAX_BYTES_ON_A_ROUTE, also_sending, verifier
from ferrule.envoy.filters.newer_api import with_new_fields
from ferrule.envoy.filters.parts import Parts, allow_only, request_header
from ferrule.envoy.headers import overwrite
from ferrule.envoy.resource import extension
from ferrule.model.guards import ApiKey, BasicAuth, Credential, IpFilter, Network
from ferrule.model.headers import PRIVATE_PREFIX
from ferrule.model.passwords import file_to_verify

_SHORT_LIST = 16  # so few addresses are quicker to try in turn than to look up in a trie
_CHALLENGE = f"{PRIVATE_PREFIX}challenge"
_CHALLENGE_FROM_THE_ROUTE = {
    "filter": {
        "status_code_filter": {"comparison": {"value": {"default_value": 401, "runtime_key": "-"}}}
    },
    "headers_to_add": [overwrite("www-authenticate", request_header(_CHALLENGE))],
}


def _within(networks: Sequence[Network]) -> dict[str, Any]:
    ids = [
        {"direct_remote_ip" if network.of_peer else "remote_ip": cidr}
        for network, cidr in zip(networks, ranges(networks), strict=True)
    ]
    return {"or_ids": {"ids": ids}}


def address_principal(guard: IpFilter) -> dict[str, Any]:
    tests = [_within(guard.allow) if guard.allow else {"any": True}]
    tests += [{"not_id": _within(guard.deny)}] if guard.deny else []
    return {"and_ids": {"ids": tests}}


def addresses(guard: IpFilter) -> Parts:
    if len(guard.allow) + len(guard.deny) <= _SHORT_LIST:
        return Parts([allow_only(address_principal(guard))])
    return Parts([_long_lists(guard.allow, guard.deny)])


@lru_cache(maxsize=64)
def _long_lists(allow: tuple[Network, ...], deny: tuple[Network, ...]) -> RBAC:
    """An RBAC filter that looks addresses up in a trie.

    A trie takes a fraction of the memory of a principal for each address, and less time.
    """
    denied, allowed = (
        {"action": extension("action", Action(name=name, action=verdict))}
        for name, verdict in (("denied", "DENY"), ("admitted", "ALLOW"))
    )
    matchers = [
        {"predicate": {"single_predicate": _in_trie(listed)}, "on_match": action}
        for networks, action in ((deny, denied), (allow, allowed))
        for of_peer in (False, True)
        if (listed := [network for network in networks if network.of_peer is of_peer])
    ]
    unlisted = denied if allow else allowed
    return RBAC(matcher={"matcher_list": {"matchers": matchers}, "on_no_match": unlisted})


def _in_trie(networks: Sequence[Network]) -> dict[str, Any]:
    peer, client = network_inputs_pb2.DirectSourceIPInput(), network_inputs_pb2.SourceIPInput()
    return {
        "input": extension("address", peer if networks[0].of_peer else client),
        "custom_match": extension("trie", Ip(cidr_ranges=ranges(networks), stat_prefix="ip")),
    }


def basic(guard: BasicAuth) -> Parts:
    if file := file_to_verify(guard):
        return passwords.parts(guard, file)
    if len(guard.users.text) > MAX_BYTES_ON_A_ROUTE and guard.realm:
        shared = _password_listener(guard.users, guard.user_header)
        return also_sending(shared, _CHALLENGE, passwords.challenge(guard.realm))
    config = with_new_fields(_basic_filter(guard), realm=guard.realm)
    return verifier(guard, "authorization", [config])


def _basic_filter(guard: BasicAuth) -> BasicAuthFilter:
    users = {"inline_string": guard.users.text}
    return BasicAuthFilter(users=users, forward_username_header=guard.user_header)


@lru_cache(maxsize=128)
def _password_listener(users: Credential, user_header: str | None) -> Parts:
    """One listener for all the policies that name a large file, whatever their realms."""
    guard = BasicAuth(users, user_header=user_header)
    replies = {"mappers": [_CHALLENGE_FROM_THE_ROUTE]}
    return verifier(guard, "authorization", [_basic_filter(guard)], local_replies=replies)


def api_key(guard: ApiKey) -> Parts:
    return _key_verifier(ApiKey(guard.keys, guard.header, guard.client_header))


@lru_cache(maxsize=128)  # many policies may name one large Secret
def _key_verifier(guard: ApiKey) -> Parts:
    config = ApiKeyAuth(
        credentials=[{"client": client, "key": key.text} for client, key in guard.keys],
        key_sources=[{"header": guard.header}],
        forwarding={"header": guard.client_header},
    )
    return verifier(guard, guard.header, [config])
