"""Other projects' servers, run from the binaries that the environment names.

Some listen on every address and cannot be told otherwise, so they run only in a cluster's sandbox.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from ferrule.local.proxy import packaged_envoy
from tests.support.cluster.layout import KUBECONFIG
from tests.support.kuadrant.proxy import socket_at, static_cluster, typed
from tests.support.kube.clients import soon

AUTHORINO_PORT, RATE_LIMIT_PORT, ISTIOD_PORT = 50051, 18081, 15012
ENVOY_GATEWAY_PORT = 18000
_REDIS_PORT, _LIMITADOR_PORT, _OPERATOR_PORT = 16379, 18082, 18083


def given(variable):
    return os.environ.get(f"FERRULE_TEST_{variable}")


def needs(*variables):
    unset = [f"FERRULE_TEST_{each}" for each in variables if not given(each)]
    return pytest.mark.skipif(bool(unset), reason=f"give the paths {', '.join(unset)}")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def _running(port, folder, *command, **env):
    with subprocess.Popen(command, cwd=folder, env={"KUBECONFIG": KUBECONFIG} | env) as process:
        try:
            soon(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None, f"{command[0]} ended at once"
            yield
        finally:
            process.kill()


def _saved(folder, name, blob):
    blob.write_to_path(folder / name)
    return str(folder / name)


def authorino(folder, certificate):
    pem = _saved(folder, "authorino.pem", certificate.private_key_and_cert_chain_pem)
    command = (given("AUTHORINO"), "server", f"--tls-cert={pem}", f"--tls-cert-key={pem}")
    return _running(AUTHORINO_PORT, folder, *command, "--metrics-addr=0", "--health-probe-addr=0")


@contextlib.contextmanager
def rate_limiter(folder, certificate, client_ca, limits):
    """Envoy's own rate-limit service, which demands a client certificate."""
    pem = _saved(folder, "ratelimit.pem", certificate.private_key_and_cert_chain_pem)
    (folder / "limits/config").mkdir(parents=True)
    (folder / "limits/config/limits.yaml").write_text(limits)
    redis = (given("REDIS_SERVER"), "--port", str(_REDIS_PORT), "--save", "")
    settings = {
        "GRPC_PORT": str(RATE_LIMIT_PORT),
        "PORT": "18080",
        "GRPC_SERVER_USE_TLS": "true",
        "GRPC_SERVER_TLS_CERT": pem,
        "GRPC_SERVER_TLS_KEY": pem,
        "GRPC_CLIENT_TLS_CACERT": _saved(folder, "clients.pem", client_ca.cert_pem),
        "REDIS_SOCKET_TYPE": "tcp",
        "REDIS_URL": f"127.0.0.1:{_REDIS_PORT}",
        "RUNTIME_ROOT": str(folder),
        "RUNTIME_SUBDIRECTORY": "limits",
        "RUNTIME_WATCH_ROOT": "false",
        "USE_STATSD": "false",
    }
    with (
        _running(_REDIS_PORT, folder, *redis),
        _running(RATE_LIMIT_PORT, folder, given("RATELIMIT"), **settings),
    ):
        yield


def istiod(folder):
    return _running(
        ISTIOD_PORT,
        folder,
        *(given("ISTIOD"), "discovery", f"--kubeconfig={KUBECONFIG}", "--httpsAddr="),
        POD_NAMESPACE="istio-system",
        VALIDATION_WEBHOOK_CONFIG_NAME="",
        INJECTION_WEBHOOK_CONFIG_NAME="",
    )


def kuadrant_operator(folder):
    return _running(
        _OPERATOR_PORT,
        folder,
        given("KUADRANT"),
        *("--metrics-bind-address=0", f"--health-probe-bind-address=:{_OPERATOR_PORT}"),
        OPERATOR_NAMESPACE="kuadrant",
        WITH_EXTENSIONS="false",
        LOG_LEVEL="error",
    )


def envoy_gateway_in(folder, binary, cluster, ca, kubernetes=None, **settings):
    """Returns its command and environment. It reads /certs, so `folder` is made its root."""
    (folder / "certs").mkdir()
    certificate = ca.issue_cert("envoy-gateway")
    _saved(folder, "certs/tls.crt", certificate.cert_chain_pems[0])
    _saved(folder, "certs/tls.key", certificate.private_key_pem)
    _saved(folder, "certs/ca.crt", ca.cert_pem)
    (folder / "kubeconfig").write_text(cluster.kubectl("config", "view", "--flatten"))
    alone = {"leaderElection": {"disable": True}, "proxyTopologyInjector": {"disabled": True}}
    config = {
        "apiVersion": "gateway.envoyproxy.io/v1alpha1",
        "kind": "EnvoyGateway",
        "provider": {"type": "Kubernetes", "kubernetes": alone | (kubernetes or {})},
        "logging": {"level": {"default": "error"}},
    }
    (folder / "config.json").write_text(json.dumps(config | settings))
    shutil.copy(binary, folder / "envoy-gateway")
    command = (shutil.which("chroot"), folder, "/envoy-gateway", "server", "-c", "/config.json")
    return command, {"KUBECONFIG": "/kubeconfig", "HOME": "/"}


def envoy_gateway(folder, cluster, ca):
    patches = {"extensionApis": {"enableEnvoyPatchPolicy": True}}
    command, env = envoy_gateway_in(folder, given("ENVOY_GATEWAY"), cluster, ca, **patches)
    return _running(ENVOY_GATEWAY_PORT, folder, *command, **env)


@contextlib.contextmanager
def limitador(folder, limits, certificate, client_ca=None):
    """Limitador has no TLS, so an Envoy beside it ends that, and checks clients by `client_ca`."""
    (folder / "limits").mkdir()
    (folder / "limits/limits.yaml").write_text(json.dumps(limits))
    pem = {"filename": _saved(folder, "limitador.pem", certificate.private_key_and_cert_chain_pem)}
    context = {
        "tls_certificates": [{"certificate_chain": pem, "private_key": pem}],
        "alpn_protocols": ["h2"],
    }
    if client_ca:
        trusted = {"filename": _saved(folder, "clients.pem", client_ca.cert_pem)}
        context["validation_context"] = {"trusted_ca": trusted}
    tls = typed(
        "transport_sockets.tls.v3.DownstreamTlsContext",
        common_tls_context=context,
        require_client_certificate=bool(client_ca),
    )
    relay = typed("filters.network.tcp_proxy.v3.TcpProxy", stat_prefix="tls", cluster="limitador")
    chain = {
        "filters": [{"name": "relay", "typed_config": relay}],
        "transport_socket": {"name": "tls", "typed_config": tls},
    }
    resources = {
        "listeners": [{"address": socket_at("0.0.0.0", RATE_LIMIT_PORT), "filter_chains": [chain]}],
        "clusters": [static_cluster("limitador", _LIMITADOR_PORT)],
    }
    server = (given("LIMITADOR"), "--rls-ip=127.0.0.1", f"--rls-port={_LIMITADOR_PORT}")
    server += ("--http-ip=127.0.0.1", "--http-port=18080", folder / "limits/limits.yaml", "memory")
    sidecar = (packaged_envoy(), "--config-yaml", json.dumps({"static_resources": resources}))
    sidecar += ("--disable-hot-restart", "--concurrency", "1", "--log-level", "error")
    with _running(_LIMITADOR_PORT, folder, *server), _running(RATE_LIMIT_PORT, folder, *sidecar):
        yield


@contextlib.contextmanager
def syncing():
    command = ("kuadrant", "sync", f"--kubeconfig={KUBECONFIG}")
    with subprocess.Popen([sys.executable, "-m", "ferrule", *command]) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0
