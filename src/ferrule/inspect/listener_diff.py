"""Describes changes to a listener's TLS, and to the load balancers that a gateway trusts."""

from collections.abc import Iterator

from ferrule.inspect import words
from ferrule.inspect.effects import Effect, Kind, other_settings, tls_parameter_effects, trusts_more
from ferrule.inspect.fields import changed_fields
from ferrule.model.hops import Refused
from ferrule.model.ports import ClientValidation, DownstreamTls
from ferrule.model.proxy_options import ProxyOptions, networks_outside


def checks_clients(downstream_tls: DownstreamTls | None) -> bool:
    check = downstream_tls.client_validation if downstream_tls else None
    return isinstance(check, Refused) or bool(check and check.required)


def downstream_tls_effects(
    old: DownstreamTls | None, new: DownstreamTls | None
) -> Iterator[Effect]:
    before, now = (tls.client_validation if tls else None for tls in (old, new))
    if checks_clients(old) and not checks_clients(new):
        yield Effect("weaker", "no longer requires a client certificate")
    elif isinstance(now, Refused) and not isinstance(before, Refused):
        yield Effect("broken", f"is closed: {now.message}")
    elif (
        isinstance(before, ClientValidation) and isinstance(now, ClientValidation) and before != now
    ):
        if before.enforced and not now.enforced:
            yield Effect("weaker", "takes client certificates that do not verify")
        elif before.names and not (now.names and {*now.names} <= {*before.names}):
            yield Effect("weaker", "takes client certificates with more names")
        elif before.revocations and not now.revocations:
            yield Effect("weaker", "no longer checks whether client certificates are revoked")
        elif before.needs_any and not (now.needs_any or now.required):
            yield Effect("weaker", "no longer requires a client certificate")
        elif before.roots and now.roots and trusts_more(before.roots, now.roots):
            yield Effect("weaker", "takes client certificates from more CAs")
        else:
            yield Effect("changed", "checks client certificates in another way")
    elif before != now:
        yield Effect("changed", f"client certificate: {words.client_check_words(now) or 'none'}")
    if old and new:
        if old.certificates != new.certificates:
            yield Effect("changed", "presents another certificate")
        yield from tls_parameter_effects("speaks", old.parameters, new.parameters)
        yield from other_settings(changed_fields(old, new))


def address_effects(old: ProxyOptions, new: ProxyOptions, has_ip_filters: bool) -> Iterator[Effect]:
    """Describes a change of the trusted proxies.

    A trusted proxy can claim any client address, and so can pass any IP filter.
    """
    for source, before, now in (
        ("X-Forwarded-For", old.trusted_proxies, new.trusted_proxies),
        ("the PROXY protocol", old.proxy_protocol_senders, new.proxy_protocol_senders),
    ):
        if wider := networks_outside(now, before):
            kind: Kind = "weaker" if has_ip_filters else "changed"
            yield Effect(kind, f"now believes {source} from {words.listed(wider)}")
        if narrower := networks_outside(before, now):
            yield Effect("changed", f"no longer believes {source} from {words.listed(narrower)}")
