"""The data that the commands and the admin page print, as JSON or as text."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

# With passthrough, the proxy forwards the client's own TLS and verifies nothing. A patched hop
# has verified TLS, unless an EnvoyPatch has changed that.
Security = Literal[
    "mutual-tls", "tls", "patched", "unverified", "passthrough", "plaintext", "refused"
]
VERIFIED: tuple[Security, ...] = ("mutual-tls", "tls")


class View(Struct, rename="camel", gc=False):
    """In a view, an object is written as "Kind namespace/name"."""


class CertificateView(View):
    subject: str
    expires: datetime | None
    days_left: int | None


class Probe(View):
    address: str
    fault: str | None
    message: str
    certificate: CertificateView | None = None
    pin: str | None = None  # of the server's key, for `pinnedKeys`


class HopView(View):
    gateway: str
    consumer: str
    role: str
    server: str
    security: Security
    decided_by: str | None = None
    overrode: tuple[str, ...] = ()
    protocol: str | None = None
    endpoints: int | None = None
    server_name: str | None = None
    expected_names: tuple[str, ...] = ()
    ca: tuple[CertificateView, ...] = ()
    pinned_keys: tuple[str, ...] = ()
    client_certificate: CertificateView | None = None
    tls: str | None = None  # its versions, ciphers and curves, unless they are the defaults
    days_left: int | None = None  # until the first of these certificates expires
    refusal: str | None = None
    probes: tuple[Probe, ...] = ()
    patched_by: tuple[str, ...] = ()


class GuardView(View):
    kind: str
    asks: str
    decided_by: str
    controls_access: bool  # it refuses a client with no credentials and no listed address
    fails_open: bool
    except_paths: tuple[str, ...]
    skipped: bool  # by the explained request, or else by all the rule's requests
    hops: tuple[HopView, ...]
    patched_by: tuple[str, ...] = ()  # the EnvoyPatches that could have changed it


class BackendView(View):
    share: float
    hop: HopView
    rewrites: tuple[str, ...] = ()


class SettingView(View):
    field: str  # of a TrafficPolicy
    value: str
    set_by: str
    backend: str | None = None  # set if it applies to only one of the rule's backends


class RuleView(View):
    route: str
    rule: str
    match: str
    action: str
    closed: tuple[str, ...] = ()  # why, and what to change
    guards: tuple[GuardView, ...] = ()
    rewrites: tuple[str, ...] = ()
    backends: tuple[BackendView, ...] = ()
    mirrors: tuple[BackendView, ...] = ()
    shared_hosts: tuple[str, ...] = ()  # a sentence for each host that namespaces share
    traffic: tuple[SettingView, ...] = ()
    patched_by: tuple[str, ...] = ()  # the EnvoyPatches on the rule, its listener and its host


class ListenerView(View):
    gateway: str
    owner: str
    name: str
    protocol: str
    port: int
    hostname: str
    certificates: tuple[CertificateView, ...] = ()
    client_certificate: str | None = None
    requires_certificate: bool = False
    http3: bool = False
    tls: str | None = None  # its versions, ciphers and curves, unless they are the defaults
