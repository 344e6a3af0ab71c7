"""Mutual TLS for xDS. A proxy is identified by its certificate, never by its node id."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import grpc
from cryptography import x509

from ferrule.core.ref import Ref
from ferrule.envoy.pod import CONTROLLER_IDENTITY
from ferrule.kube.authority import StoredAuthority
from ferrule.tls.authority import Authority, KeyPair, names_in, seconds_until_due
from ferrule.translate.assembly.deployments import ProxyDeployment
from ferrule.xds.credentials import Pems, rotating_credentials

_PROXY_PREFIX = "spiffe://ferrule.internal/gateway/"


class XdsAddressError(Exception):
    pass


def proxy_identity(gateway: Ref, uid: str) -> str:
    """The name in a proxy's certificate.

    With the UID, it is of no use to a later Gateway of that name.
    """
    return f"{_PROXY_PREFIX}{gateway.path}/{uid}"


class MtlsTransport:
    def __init__(
        self, address: str, authority: StoredAuthority, deployments: Mapping[Ref, ProxyDeployment]
    ) -> None:
        self._address = address
        self._authority = authority
        self._deployments = deployments
        self._own: tuple[Authority, KeyPair, x509.Certificate] | None = None
        self.other_services: list[grpc.GenericRpcHandler] = []

    def listen(self, server: grpc.aio.Server) -> None:
        credentials = rotating_credentials(self._credentials)
        server.add_generic_rpc_handlers(self.other_services)
        try:
            server.add_secure_port(self._address, credentials)
        except RuntimeError:
            raise XdsAddressError from None

    def identify(self, context: Any, node_id: str) -> Callable[[], Ref | None]:
        certificate = _peer(context)
        identity = "".join(names_in(certificate))
        namespace, name, *_ = *identity.removeprefix(_PROXY_PREFIX).split("/"), ""
        gateway = Ref("Gateway", namespace, name)
        expiry = certificate.not_valid_after_utc.timestamp()
        issuers = {ca.pair.key for ca in self._authority.trusted if ca.has_signed(certificate)}

        def owner() -> Ref | None:
            deployment = self._deployments.get(gateway)
            is_trusted = any(ca.pair.key in issuers for ca in self._authority.trusted)
            if not (deployment and is_trusted and time.time() < expiry):
                return None
            return gateway if identity == proxy_identity(gateway, deployment.gateway_uid) else None

        return owner

    def is_replica(self, context: Any) -> bool:
        return names_in(_peer(context)) == [CONTROLLER_IDENTITY]

    def dial_replica(self, address: str) -> grpc.aio.Channel:
        roots, key, certificate = self._credentials()
        options = (
            ("grpc.ssl_target_name_override", CONTROLLER_IDENTITY),
            ("grpc.enable_http_proxy", 0),
        )
        credentials = grpc.ssl_channel_credentials(roots, key, certificate)
        return grpc.aio.secure_channel(address, credentials, options)

    def _credentials(self) -> Pems:
        authority, own = self._authority.trusted[0], self._own
        if own is None or own[0] is not authority or seconds_until_due(own[2]) <= 0:
            pair = authority.issue(CONTROLLER_IDENTITY)
            own = self._own = authority, pair, pair.load()[0]
        return Pems(*map(str.encode, (self._authority.bundle, own[1].key, own[1].certificate)))


def _peer(context: Any) -> x509.Certificate:
    return x509.load_pem_x509_certificate(context.auth_context()["x509_pem_cert"][0])
