"""Small builders of manifests. Names are `name` or `namespace/name`."""

GATEWAY_API = "gateway.networking.k8s.io/v1"


def _without_none(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def named(path):
    namespace, _, name = path.rpartition("/")
    return _without_none(name=name, namespace=namespace or None)


def manifest(api_version, kind, path, created=None, labels=None, **fields):
    timestamp = created and f"{created}-01-01T00:00:00Z"
    metadata = named(path) | _without_none(creationTimestamp=timestamp, labels=labels)
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def listener(name="http", port=80, hostname=None, certificates=(), admits="All", **more):
    tls = {"certificateRefs": [named(each) for each in certificates]} if certificates else None
    namespaces = {"from": admits} if isinstance(admits, str) else admits
    return (
        _without_none(
            name=name,
            port=port,
            protocol="HTTPS" if certificates else "HTTP",
            hostname=hostname,
            tls=tls,
            allowedRoutes={"namespaces": namespaces},
        )
        | more
    )


def gateway(*listeners, path="infra/edge", client_certificate=None, **more):
    tls = client_certificate and {"backend": {"clientCertificateRef": named(client_certificate)}}
    spec = _without_none(
        gatewayClassName="ferrule", listeners=list(listeners) or [listener()], tls=tls
    )
    return manifest(GATEWAY_API, "Gateway", path, spec=spec | more)


def listener_set(path, *listeners, parent="infra/edge", created=None):
    spec = {"parentRef": named(parent), "listeners": list(listeners)}
    return manifest(GATEWAY_API, "ListenerSet", path, created, spec=spec)


def gateway_config(path, **spec):
    return manifest("ferrule.dev/v1alpha1", "GatewayConfig", path, spec=spec)


def parameters(path):
    """A `parametersRef` to a GatewayConfig."""
    return {"group": "ferrule.dev", "kind": "GatewayConfig", **named(path)}


def x_backend(path, hostname, port, **more):
    spec = {
        "type": "ExternalHostname",
        "externalHostname": {"hostname": hostname},
        "port": {"port": port},
    }
    return manifest("gateway.networking.x-k8s.io/v1alpha1", "XBackend", path, spec=spec | more)


def to_x_backend(path):
    return {"group": "gateway.networking.x-k8s.io", "kind": "XBackend", **named(path)}


def backend(path, port=80, **more):
    return named(path) | {"port": port} | more


def prefix(value, **more):
    return {"path": {"type": "PathPrefix", "value": value}, **more}


def exact(value, **more):
    return {"path": {"type": "Exact", "value": value}, **more}


def regex(value, **more):
    return {"path": {"type": "RegularExpression", "value": value}, **more}


def rule(*backends, match=None, filters=(), **more):
    match = prefix(match) if isinstance(match, str) else match
    return _without_none(
        matches=match and [match],
        filters=list(filters) or None,
        backendRefs=[backend(each) if isinstance(each, str) else each for each in backends] or None,
        **more,
    )


def route(
    path, *rules, host=None, parent="infra/edge", section=None, created=None, kind="HTTPRoute"
):
    """`parent` is a Gateway, or else "ListenerSet namespace/name"."""
    parent_kind, _, parent = parent.rpartition(" ")
    spec = _without_none(
        parentRefs=[named(parent) | _without_none(sectionName=section, kind=parent_kind or None)],
        hostnames=[host] if isinstance(host, str) else host,
        rules=list(rules),
    )
    return manifest(GATEWAY_API, kind, path, created, spec=spec)


def _pairs(headers):
    return [{"name": name, "value": value} for name, value in (headers or {}).items()]


def _modifier(set, add, remove):
    return {"set": _pairs(set), "add": _pairs(add), "remove": list(remove)}


def request_headers(set=None, add=None, remove=()):
    return {"type": "RequestHeaderModifier", "requestHeaderModifier": _modifier(set, add, remove)}


def response_headers(set=None, add=None, remove=()):
    return {"type": "ResponseHeaderModifier", "responseHeaderModifier": _modifier(set, add, remove)}


def _path_change(full, prefix):
    if full is not None:
        return {"path": {"type": "ReplaceFullPath", "replaceFullPath": full}}
    if prefix is not None:
        return {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": prefix}}
    return {}


def redirect(full=None, prefix=None, **fields):
    return {"type": "RequestRedirect", "requestRedirect": fields | _path_change(full, prefix)}


def rewrite(full=None, prefix=None, **fields):
    return {"type": "URLRewrite", "urlRewrite": fields | _path_change(full, prefix)}


def mirror(server, **share):
    return {"type": "RequestMirror", "requestMirror": {"backendRef": backend(server), **share}}


def external_auth(server, protocol="GRPC", body=None, **settings):
    auth = {"protocol": protocol, "backendRef": backend(server), protocol.lower(): settings}
    if body:
        auth["forwardBody"] = {"maxSize": body}
    return {"type": "ExternalAuth", "externalAuth": auth}


def service(path, *server_ports, app_protocol=None, protocol=None):
    """A Service on port 80, named `main`, with a slice for each loopback port behind it."""
    port = _without_none(name="main", port=80, appProtocol=app_protocol, protocol=protocol)
    slices = [
        manifest(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            f"{path}-{number}",
            labels={"kubernetes.io/service-name": named(path)["name"]},
            addressType="IPv4",
            endpoints=[{"addresses": ["127.0.0.1"]}],
            ports=[_without_none(name="main", port=server_port, protocol=protocol)],
        )
        for number, server_port in enumerate(server_ports)
    ]
    return [manifest("v1", "Service", path, spec={"ports": [port]}), *slices]


def external_name(path, name):
    return manifest("v1", "Service", path, spec={"type": "ExternalName", "externalName": name})


def ca_bundle(path, *cas, text=None):
    pem = "".join(ca.cert_pem.bytes().decode() for ca in cas) if text is None else text
    return manifest("v1", "ConfigMap", path, data={"ca.crt": pem})


def tls_secret(path, certificate, key_of=None):
    data = {
        "tls.crt": b"".join(each.bytes() for each in certificate.cert_chain_pems).decode(),
        "tls.key": (key_of or certificate).private_key_pem.bytes().decode(),
    }
    return manifest("v1", "Secret", path, type="kubernetes.io/tls", stringData=data)


def trusting(*bundles, hostname="server.test", **more):
    refs = [{"group": "", "kind": "ConfigMap", "name": name} for name in bundles]
    return _without_none(hostname=hostname, caCertificateRefs=refs or None, **more)


def tls_policy(path, target, validation, kind="Service", section=None, created=None):
    group = "" if kind == "Service" else "gateway.networking.k8s.io"
    ref = _without_none(group=group, kind=kind, name=target, sectionName=section)
    spec = {"targetRefs": [ref], "validation": validation}
    return manifest(GATEWAY_API, "BackendTLSPolicy", path, created, spec=spec)


def override(
    path, target, validation=None, consumer=None, section=None, identity=None, created=None
):
    """`consumer` is Kind/name or Kind/name/rule. With no validation, the mode is None."""
    source = consumer and dict(
        zip(("kind", "name", "sectionName"), consumer.split("/"), strict=False)
    )
    ref = named(target) | _without_none(kind="Service", sectionName=section, **{"from": source})
    spec = _without_none(
        targetRefs=[ref],
        mode=None if validation else "None",
        validation=validation,
        clientCertificateRef=identity and named(identity),
    )
    return manifest("ferrule.dev/v1alpha1", "BackendTLSOverride", path, created, spec=spec)


def grant(path, from_namespace, from_kind="HTTPRoute", to_kind="Service", to_name=None):
    source = {"group": "gateway.networking.k8s.io", "kind": from_kind, "namespace": from_namespace}
    spec = {"from": [source], "to": [_without_none(group="", kind=to_kind, name=to_name)]}
    return manifest(GATEWAY_API, "ReferenceGrant", path, spec=spec)


def flattened(objects):
    for each in objects:
        yield from flattened(each) if isinstance(each, list | tuple) else [each]
