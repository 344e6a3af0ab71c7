"""Which policies guard which rules, as a metric that queries join to the proxies' request counts.

A label on those counts would cost every request a look-up, even where there is no guard.
"""

from ferrule.incremental import World
from ferrule.inspect import Steps
from ferrule.translate.routes.rule_states import rules_by_policy

_NAME = "ferrule_route_policy"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def policy_metrics(world: World) -> Steps[str]:
    """The metric as text. It is formatted here, as prometheus_client would block the event loop."""
    lines = [f"# HELP {_NAME} A policy that guards a rule of a route.", f"# TYPE {_NAME} gauge"]
    for policy, rules in [(each, [*rules]) for each, rules in rules_by_policy.items(world)]:
        for gateway, route, rule in rules:
            labels = {
                "policy": str(policy),
                "gateway": gateway.path,
                "route_namespace": route.namespace,
                "route": f"{route.kind}/{route.name}",
                "rule": f"{route} rule {rule}",
            }
            pairs = (f'{name}="{value.translate(_ESCAPES)}"' for name, value in labels.items())
            lines.append(f"{_NAME}{{{','.join(pairs)}}} 1")
            yield
    return "\n".join([*lines, ""])
