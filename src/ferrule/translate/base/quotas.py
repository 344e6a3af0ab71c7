"""A Gateway's quotas, and the problem of an object that is past one."""

from typing import NamedTuple

from msgspec.structs import asdict

from ferrule.core.ref import Ref
from ferrule.resources.gateway_config import GatewayConfig
from ferrule.resources.quotas import QuotaSettings
from ferrule.resources.status import Problem
from ferrule.resources.strings import byte_count

QUOTA_EXCEEDED = "QuotaExceeded"


class Quotas(NamedTuple):
    object_size: int = 64 << 20
    namespace_size: int = 4 << 30
    object_matches: int = 1024
    object_hosts: int = 512
    regex_work: int = 400_000
    rate_limit_keys: int = 100_000


def _stated(config: GatewayConfig | None) -> dict[str, int]:
    fields = asdict(config.spec.quotas) if config else {}
    return {name: byte_count(value) for name, value in fields.items() if value is not None}


def combined(
    of_class: GatewayConfig | None, own: GatewayConfig | None, may_raise: bool
) -> tuple[Quotas, tuple[Problem, ...]]:
    """The quotas in force, and a problem for each of the Gateway's that does not apply."""
    limits, asked, problems = Quotas(**_stated(of_class)), _stated(own), []
    for name, field in zip(Quotas._fields, QuotaSettings.__struct_encode_fields__, strict=True):
        if not may_raise and asked.get(name, 0) > getattr(limits, name):
            del asked[name]
            message = f"`quotas.{field}` does not apply, because only the class can raise a quota."
            problems.append(Problem("Accepted", "Conflicted", message, f"spec.quotas.{field}"))
    return limits._replace(**asked), tuple(problems)


def _exceeded(figure: str, quota: str, limit: str, advice: str) -> Problem:
    message = (
        f"{figure}, and `quotas.{quota}` is {limit}. {advice}, or have the quota raised in the "
        "class's GatewayConfig."
    )
    return Problem("Accepted", QUOTA_EXCEEDED, message, "spec")


def _as_quantity(size: int) -> str:
    return f"{size / (1 << 20):,.1f}Mi" if size >= 1 << 20 else f"{size / 1024:.1f}Ki"


def past_object_size(size: int, quotas: Quotas, is_whole: bool = True) -> Problem | None:
    if size <= quotas.object_size:
        return None
    figure = (
        f"On all its hostnames and listeners, this object and its policies expand to "
        f"{'about' if is_whole else 'at least'} {_as_quantity(size)}"
    )
    advice = "Give it fewer hostnames, matches or settings"
    return _exceeded(figure, "objectSize", _as_quantity(quotas.object_size), advice)


def past_namespace_size(namespace: str, size: int, quotas: Quotas) -> Problem:
    figure = (
        f"This object expands to about {_as_quantity(size)}. The older objects of {namespace} "
        "leave no room for it"
    )
    return _exceeded(figure, "namespaceSize", _as_quantity(quotas.namespace_size), "Remove some")


def past_matches(count: int, quotas: Quotas) -> Problem | None:
    if count <= quotas.object_matches:
        return None
    limit = f"{quotas.object_matches:,}"
    return _exceeded(f"This object has {count:,} matches", "objectMatches", limit, "Split it")


def past_hosts(count: int, quotas: Quotas) -> Problem | None:
    if count <= quotas.object_hosts:
        return None
    figure = f"This Ingress has {count:,} hosts or `tls` entries"
    return _exceeded(figure, "objectHosts", f"{quotas.object_hosts:,}", "Split it")


def beside_refused(ingress: Ref) -> Problem:
    """The problem of an object that could serve a host which a quota took from this Ingress."""
    message = (
        f"{ingress} is past a quota, and this object could take its requests without its guards. "
        "Split that Ingress, or have the quota raised in the class's GatewayConfig."
    )
    return Problem("Accepted", QUOTA_EXCEEDED, message, "spec")


def past_regex_work(work: int, quotas: Quotas) -> Problem | None:
    if work <= quotas.regex_work:
        return None
    figure = f"This object's regular expressions take at least {work:,} steps to prepare"
    return _exceeded(figure, "regexWork", f"{quotas.regex_work:,}", "Use fewer or simpler ones")
