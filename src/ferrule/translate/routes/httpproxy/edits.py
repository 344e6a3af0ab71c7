"""Header and cookie policies. Only the variables that Contour documents are expanded."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from ferrule.model.edits import (
    NO_EDITS,
    UNEDITED,
    CookieEdit,
    Edits,
    HeaderEdits,
    RequestHeader,
    Template,
    Text,
    Variable,
)
from ferrule.resources.contour.common import HeaderValue
from ferrule.resources.contour.routes import (
    CookieRewritePolicy,
    HeadersPolicy,
    ProxyRoute,
    ProxyService,
)
from ferrule.resources.contour.settings import ContourSettings
from ferrule.resources.strings import HEADER_NAME
from ferrule.translate.base.diagnostics import FieldCheck, ProblemError
from ferrule.translate.base.headers import editable, header_names

PRINTABLE = r"[^\x00-\x08\x0a-\x1f\x7f]{1,4096}"
HOST = r"[-A-Za-z0-9._]{1,253}(:[0-9]{1,5})?"

_VARIABLES = {
    "DOWNSTREAM_REMOTE_ADDRESS": Variable.CLIENT_ADDRESS,
    "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT": Variable.CLIENT_IP,
    "DOWNSTREAM_LOCAL_ADDRESS": Variable.LOCAL_ADDRESS,
    "DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT": Variable.LOCAL_IP,
    "DOWNSTREAM_LOCAL_PORT": Variable.LOCAL_PORT,
    "DOWNSTREAM_LOCAL_URI_SAN": Variable.LOCAL_URIS,
    "DOWNSTREAM_LOCAL_SUBJECT": Variable.LOCAL_SUBJECT,
    "DOWNSTREAM_PEER_URI_SAN": Variable.CLIENT_URIS,
    "DOWNSTREAM_PEER_SUBJECT": Variable.CLIENT_SUBJECT,
    "DOWNSTREAM_PEER_ISSUER": Variable.CLIENT_ISSUER,
    "DOWNSTREAM_PEER_FINGERPRINT_256": Variable.CLIENT_SHA256,
    "DOWNSTREAM_PEER_FINGERPRINT_1": Variable.CLIENT_SHA1,
    "DOWNSTREAM_PEER_SERIAL": Variable.CLIENT_SERIAL,
    "DOWNSTREAM_PEER_CERT": Variable.CLIENT_CERTIFICATE,
    "DOWNSTREAM_PEER_CERT_V_START": Variable.CLIENT_VALID_FROM,
    "DOWNSTREAM_PEER_CERT_V_END": Variable.CLIENT_VALID_UNTIL,
    "DOWNSTREAM_TLS_SESSION_ID": Variable.TLS_SESSION,
    "DOWNSTREAM_TLS_CIPHER": Variable.TLS_CIPHER,
    "DOWNSTREAM_TLS_VERSION": Variable.TLS_VERSION,
    "HOSTNAME": Variable.PROXY_HOSTNAME,
    "PROTOCOL": Variable.PROTOCOL,
    "UPSTREAM_REMOTE_ADDRESS": Variable.SERVER_ADDRESS,
    "RESPONSE_FLAGS": Variable.RESPONSE_FLAGS,
    "RESPONSE_CODE_DETAILS": Variable.RESPONSE_DETAILS,
}
_FINGERPRINT = re.compile("%TLS_JA[34]_FINGERPRINT%")
_NAME = ":?[-A-Za-z0-9_]+"
_REFERENCE = re.compile(
    rf"%(?:(?P<variable>{'|'.join(_VARIABLES)})"
    rf"|REQ\((?P<name>{_NAME})(?:\?(?P<otherwise>{_NAME}))?\)(?::(?P<length>[0-9]{{1,5}}))?)%"
)

Constants = Mapping[str, str]


def _parts(text: str) -> Iterator[str | Variable | RequestHeader]:
    end = 0
    for found in _REFERENCE.finditer(text):
        yield text[end : found.start()]
        if found["variable"]:
            yield _VARIABLES[found["variable"]]
        else:
            names = (found["name"].lower(), (found["otherwise"] or "").lower())
            yield RequestHeader(*names, int(found["length"] or 0))
        end = found.end()
    yield text[end:]


def _value(text: str, constants: Constants, check: FieldCheck) -> Text:
    for name, value in constants.items():
        text = text.replace(f"%{name}%", value)
    check.matching(PRINTABLE, text, "a header value")
    if found := _FINGERPRINT.search(text):
        raise check.error(f"Ferrule refuses {found[0]}: its listeners take no fingerprints.")
    parts = tuple(filter(None, _parts(text)))
    return text if parts == (text,) else Template(parts)


def _names(written: Iterable[str], check: FieldCheck) -> list[str]:
    given = list(written)
    with check.reporting():
        names = list(map(editable, header_names(given)))
    check.require(len(names) == len(given), "A header is named twice.")
    return names


def header_values(
    headers: Iterable[HeaderValue], constants: Constants, check: FieldCheck
) -> tuple[tuple[str, Text], ...]:
    pairs = sorted((header.name, header.value) for header in headers)
    values = (_value(value, constants, check) for _, value in pairs)
    return tuple(zip(_names((name for name, _ in pairs), check), values, strict=True))


def _header_edits(
    policy: HeadersPolicy | None, constants: Constants, check: FieldCheck, skipped: str = ""
) -> HeaderEdits:
    if policy is None:
        return NO_EDITS
    to_set = (header for header in policy.set if header.name.lower() != skipped)
    return HeaderEdits(tuple(_names(policy.remove, check)), header_values(to_set, constants, check))


def _host(
    policy: HeadersPolicy | None, constants: Constants, check: FieldCheck, on_route: bool
) -> str | RequestHeader | None:
    headers = policy.set if policy else ()
    hosts = [header.value for header in headers if header.name.lower() == "host"]
    if not hosts:
        return None
    check.require(len(hosts) == 1, "A header is named twice.")
    match _value(hosts[0], constants, check):
        case str(text):
            return check.matching(HOST, text, "a host")
        case Template(parts=(RequestHeader(otherwise="", max_length=0) as header,)) if on_route:
            return header
    raise check.error("Host may be a name or, on a route, one %REQ(header)%.")


def _cookie_edits(policy: CookieRewritePolicy, check: FieldCheck) -> Iterator[CookieEdit]:
    name = check.matching(HEADER_NAME, policy.name, "a cookie's name")
    if path := policy.path_rewrite:
        yield CookieEdit(name, "path", f"Path={check.matching('[ -:<-~]+', path.value, 'a path')}")
    if domain := policy.domain_rewrite:
        yield CookieEdit(name, "domain", f"Domain={domain.value}")
    if policy.same_site:
        yield CookieEdit(name, "samesite", f"SameSite={policy.same_site}")
    if policy.secure is not None:
        yield CookieEdit(name, "secure", "Secure" * policy.secure)


def _cookies(policies: Iterable[CookieRewritePolicy], field: str) -> tuple[CookieEdit, ...]:
    check = FieldCheck(
        "RouteError", "CookieRewritePoliciesInvalid", f"{field}.cookieRewritePolicies"
    )
    edits: list[CookieEdit] = []
    seen: set[str] = set()
    for policy in policies:
        check.require(policy.name not in seen, f"The cookie {policy.name} has two policies.")
        seen.add(policy.name)
        own = list(_cookie_edits(policy, check))
        check.require(own, f"The policy for the cookie {policy.name} rewrites nothing.")
        edits += own
    return tuple(edits)


def edits_of(spec: ProxyRoute | ProxyService, namespace: str, field: str) -> Edits:
    policies = spec.request_headers_policy, spec.response_headers_policy
    if not (any(policies) or spec.cookie_rewrite_policies):
        return UNEDITED
    constants = {"CONTOUR_NAMESPACE": namespace}
    on_route = isinstance(spec, ProxyRoute)
    if isinstance(spec, ProxyService):
        constants["CONTOUR_SERVICE_NAME"] = spec.name
        constants["CONTOUR_SERVICE_PORT"] = str(spec.port)
    kind = "RouteError" if on_route else "ServiceError"
    request = FieldCheck(kind, "RequestHeadersPolicyInvalid", f"{field}.requestHeadersPolicy")
    reason = "ResponseHeaderPolicyInvalid" if on_route else "ResponseHeadersPolicyInvalid"
    response = FieldCheck(kind, reason, f"{field}.responseHeadersPolicy")
    edits = Edits(
        _header_edits(spec.request_headers_policy, constants, request, skipped="host"),
        _header_edits(spec.response_headers_policy, constants, response),
        _host(spec.request_headers_policy, constants, request, on_route),
        _cookies(spec.cookie_rewrite_policies, field),
    )
    return UNEDITED if edits == UNEDITED else edits


def default_edits(settings: ContourSettings, service: ProxyService, namespace: str) -> Edits:
    """The Gateway's header policies, with this service's values for their variables."""
    request, response = settings.request_headers_policy, settings.response_headers_policy
    if not (request or response):
        return UNEDITED
    edited = ProxyService(
        service.name, service.port, request_headers_policy=request, response_headers_policy=response
    )
    try:
        return edits_of(edited, namespace, "")
    except ProblemError as error:
        message = (
            f"A header policy in the GatewayConfig's `contour` is invalid: {error.problem.message}"
        )
        raise ProblemError(replace(error.problem, message=message, field="")) from error


def service_edits(route: Edits, service: Edits) -> Edits:
    """A service's edits. As in Contour, the route's override them, except for Host and cookies."""
    if service is UNEDITED:
        return service
    request, response = service.request.then(route.request), service.response.then(route.response)
    return Edits(request, response, service.host, service.cookies)
