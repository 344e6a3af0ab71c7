"""The order of translation.

A stage imports only the stages before it. Within a stage, a module comes after those that write
what it reads. Every module that defines a rule or a derived value must be listed here.
"""

from importlib import import_module

from ferrule.incremental import Pipeline

STAGES = {
    "base": (
        "annotations.reader",
        "declared_headers",
        "gateway_config",
        "contour_settings",
        "annotations.defaults",
        "grants",
        "ingress_classes",
        "merge_rules",
        "policy_targets",
        "patches",
        "regex_work",
    ),
    "upstreams": (
        "servers",
        "tls.key_pairs",
        "tls.trust",
        "tls.client_validation",
        "tls.policies",
        "tls.resolver",
        "telemetry_policies",
        "proxy_options",
    ),
    "listeners": (
        "gateway_classes",
        "gateways",
        "httpproxy_hosts",
        "ingress_ports",
        "ingress_limits",
        "ingress_hosts",
        "host_owners",
        "conflicts",
        "certificate_policies",
        "gateway_listeners",
        "index",
        "load_balancer",
    ),
    "policies": (
        "rate_limits",
        "resolved",
        "stubs",
        "route_guards",
        "traffic_settings",
        "traffic",
    ),
    "routes": (
        "httpproxy.extensions",
        "httpproxy.defaults",
        "httpproxy.hosts",
        "httpproxy.routes",
        "httpproxy.trees",
        "ingress.neighbours",
        "rule_states",
        "host_placement",
        "ingress.ingresses",
        "ingress.refused",
        "index",
        "fallthrough",
        "usage",
    ),
    "assembly": (
        "cookie_domains",
        "deployments",
        "oidc_discovery",
        "ports",
        "route_patches",
        "virtual_hosts",
    ),
    "status": (
        "httpproxy",
        "gateways",
        "migration.reports",
        "policies",
        "patches",
        "problem_counts",
        "telemetry_policies",
        "tls_policies",
    ),
}

TRANSLATION = Pipeline(
    *(
        import_module(f"{__package__}.{stage}.{name}")
        for stage, names in STAGES.items()
        for name in names
    )
)
