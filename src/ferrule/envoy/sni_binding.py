"""Serves a host only on the TLS connections that were made for it.

Each filter chain writes its identity (its hostname and its client certificate check) in a header,
and a host answers 421 to any other. Routes change before listeners do, so this also stops an
older connection from bypassing a check that was just added.
"""

import re
from functools import partial
from typing import Any

from ferrule.envoy import revocation
from ferrule.envoy.headers import LISTENER_HEADER, overwrite
from ferrule.envoy.matchers import header_matchers
from ferrule.envoy.resource import ON
from ferrule.model.hops import Refused
from ferrule.model.hostnames import is_wildcard
from ferrule.model.patterns import Compare, Pattern
from ferrule.model.ports import FALLBACK, ClientValidation, HeaderDetail, Host, Listener

_DETAILS: dict[HeaderDetail, str] = {
    "certificate": "%DOWNSTREAM_PEER_CERT%",
    "subject": "%DOWNSTREAM_PEER_SUBJECT%",
    "issuer": "%DOWNSTREAM_PEER_ISSUER%",
    "verdict": "%CEL(connection.mtls?'SUCCESS':'NONE')%",
}


def _chain_id(hostname: str, check: ClientValidation | Refused | None) -> str:
    if isinstance(check, ClientValidation) and check.per_host:
        if not check.enforced:
            return f"{hostname}/unverified/{'required' if check.needs_any else 'optional'}"
        return f"{hostname}/{'required' if check.required else 'optional'}"
    return hostname


def check_of(listener: Listener) -> ClientValidation | None:
    check = listener.downstream_tls and listener.downstream_tls.client_validation
    return check if isinstance(check, ClientValidation) else None


def mutations(listener: Listener) -> list[dict[str, Any]]:
    check = check_of(listener)
    chain_id = _chain_id(listener.hostname, check)
    if listener.hostname == FALLBACK:
        chain_id += "/%DOWNSTREAM_TLS_VERSION%"
    edits: list[dict[str, Any]] = [{"append": overwrite(LISTENER_HEADER, chain_id)}]
    if check:
        edits.append(revocation.mutation(check))
    for name, detail in check.headers if check else ():
        # Remove the client's header first, since Envoy does not overwrite with an empty value.
        edits += [{"remove": name}, {"append": overwrite(name, _DETAILS[detail])}]
    return edits


def forwarded_details(listener: Listener) -> dict[str, Any]:
    """The connection manager's fields for X-Forwarded-Client-Cert."""
    check = check_of(listener)
    if not (check and check.forwarded):
        return {}
    details = {name: ON if name == "subject" else True for name in check.forwarded}
    return {
        "forward_client_cert_details": "SANITIZE_SET",
        "set_current_client_cert_details": details,
    }


def unknown_host_mappers(listener: Listener) -> list[dict[str, Any]]:
    """Local reply mappers that turn the 404 for a Host with no virtual host into 421."""
    if not (listener.downstream_tls and listener.downstream_tls.refuses_unknown_hosts):
        return []
    hostname = listener.hostname
    name = f".+{re.escape(hostname[1:])}" if is_wildcard(hostname) else re.escape(hostname)
    is_another = Pattern(Compare.REGEX, f"(?i){name}(?::[0-9]*)?", negated=True)
    (header,) = header_matchers([(":authority", is_another)])
    tests = [{"response_flag_filter": {"flags": ["NR"]}}, {"header_filter": {"header": header}}]
    return [{"filter": {"and_filter": {"filters": tests}}, "status_code": {"value": 421}}]


def refusals(host: Host) -> list[dict[str, Any]]:
    """The first routes of a host on a TLS port."""
    check = host.sni_binding.enforced_validation
    return [_unless_own_chain(host), *(revocation.refusals(check) if check else ())]


def _unless_own_chain(host: Host) -> dict[str, Any]:
    allowed = [
        _chain_id(host.listener, host.sni_binding.client_validation),
        *(f"{FALLBACK}/TLSv{version}" for version in host.sni_binding.fallback_versions),
    ]
    differs = partial(Pattern, Compare.EXACT, negated=True, missing_is_empty=True)
    return misdirected(*((LISTENER_HEADER, differs(chain_id)) for chain_id in allowed))


def misdirected(*headers: tuple[str, Pattern]) -> dict[str, Any]:
    match = {"prefix": "", "headers": header_matchers(headers)}
    return {"name": "misdirected", "match": match, "direct_response": {"status": 421}}
