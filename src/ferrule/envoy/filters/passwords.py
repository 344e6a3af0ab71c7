"""Basic auth with hashes that Envoy cannot check. A script asks the controller's verifier."""

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from ferrule.envoy.filters.parts import Parts, lua_filter
from ferrule.envoy.resource import seconds
from ferrule.model.guards import BasicAuth
from ferrule.model.passwords import PasswordFile

SERVICE, METHOD = "ferrule.Passwords", "Verify"
TIMEOUT_SECONDS = 30

_CLUSTER = "ferrule-passwords"
_HTTP2 = HttpProtocolOptions(
    # Connections are replaced, so that a renewed certificate is soon used.
    common_http_protocol_options={"max_connection_duration": seconds(60)},
    explicit_http_config={
        "http2_protocol_options": {
            "connection_keepalive": {"interval": seconds(10), "timeout": seconds(10)}
        }
    },
)
# The verifier limits each file's queue. A limit here would let one file's queue block the others.
_UNLIMITED = {"value": 1 << 30}


def verifier_cluster(controller: Cluster) -> Cluster:
    """A cluster for the controller, with connections and circuit breakers separate from xDS's."""
    cluster = Cluster()
    cluster.CopyFrom(controller)
    cluster.name = cluster.load_assignment.cluster_name = _CLUSTER
    cluster.typed_extension_protocol_options[_HTTP2.DESCRIPTOR.full_name].Pack(_HTTP2)
    cluster.circuit_breakers.thresholds.add(
        max_requests=_UNLIMITED, max_pending_requests=_UNLIMITED, max_retries=_UNLIMITED
    )
    return cluster


def challenge(realm: str) -> str:
    """The value of WWW-Authenticate."""
    quoted = realm.replace("\\", "\\\\").replace('"', '\\"')
    return f'Basic realm="{quoted}"'


def parts(guard: BasicAuth, file: PasswordFile) -> Parts:
    script = lua_filter(
        "passwords",
        file=file.id,
        challenge=challenge(guard.realm),
        user_header=guard.user_header or "",
        cluster=_CLUSTER,
        path=f"/{SERVICE}/{METHOD}",
        timeout=TIMEOUT_SECONDS * 1000,
    )
    return Parts([script])
