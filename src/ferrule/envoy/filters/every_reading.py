"""Asks an auth server about each reading of a path that has //, %2F or %5C.

A reading is one way to interpret the path: as sent, with slashes merged, with escaped slashes
decoded, or both. The auth server may pick a different one from the backend, and a rule that denies
/admin must deny //admin too. Such paths have an Envoy route of their own, so that no other request
pays for these filters.
"""

from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz
from google.protobuf.message import Message

from ferrule.envoy.filters.filter_chain import Filter
from ferrule.envoy.filters.parts import Parts, lua_filter
from ferrule.model.guards import ExternalAuth, GrpcAuth, HttpAuth

_NAMESPACE = "ferrule.readings"
_STEPS = (1, 2, 3)  # merge slashes, decode them, and do both
_RESTORE = 4


def _script(step: int) -> Message:
    return lua_filter("readings", step=step, namespace=_NAMESPACE)


def _call(ext_authz: Message, step: int) -> ExtAuthz:
    """A copy of the filter that runs only if this step gave a new path, and edits nothing."""
    is_new = {"filter": _NAMESPACE, "path": [{"key": str(step)}], "value": {"bool_match": True}}
    call = ExtAuthz(filter_enabled_metadata=is_new)
    call.MergeFromString(ext_authz.SerializeToString())
    call.decoder_header_mutation_rules.Clear()
    call.decoder_header_mutation_rules.disallow_all.value = True
    return call


def _is_extra(each: Filter) -> bool:
    """Whether the filter is one that `with_every_reading` added."""
    return _NAMESPACE.encode() in dict(each.config).get("value", b"")


def set_apart(filters: list[Filter]) -> list[Filter]:
    """Marks the filters from the first extra one on, which then share a slot of their own.

    That slot runs last, so a route could not inherit the later filters from any other.
    """
    start = next((at for at, each in enumerate(filters) if _is_extra(each)), len(filters))
    return filters[:start] + [each._replace(is_for_readings=True) for each in filters[start:]]


def _may_replace_credentials(auth: ExternalAuth) -> bool:
    if isinstance(auth, GrpcAuth):
        return auth.copies_all or bool(auth.headers.replaces)
    return isinstance(auth, HttpAuth) and (auth.copies_all or bool(auth.more_to_backend))


def with_every_reading(auth: ExternalAuth, parts: Parts) -> Parts:
    """Adds the extra calls to a guard's filters, of which the first is its ext_authz."""
    extra = [each for step in _STEPS for each in (_script(step), _call(parts.filters[0], step))]
    extra.append(_script(_RESTORE))
    # The usual call goes first where it can, so that a login returns to the URL that was sent.
    is_last = _may_replace_credentials(auth)
    return parts._replace(filters=[*extra, *parts.filters] if is_last else [*parts.filters, *extra])
