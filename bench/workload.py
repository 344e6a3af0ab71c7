"""Routes shaped like gateway-api-bench's: a hostname, two rules, two header filters, a Service."""

import hashlib
import json

from tests.support import builders as b

DOMAIN = "bench.test"


def name(number):
    return f"app-{number}"


def slug(number):
    """Irregular, so that the spread over shards owes nothing to a pattern."""
    return f"{hashlib.sha1(str(number).encode()).hexdigest()[: 4 + number % 9]}-{number}"


def hostname(number):
    return f"{slug(number)}.{DOMAIN}"


def route(number, host=None, under="", parent="infra/edge"):
    app = name(number)
    filters = [b.request_headers(add={"x-route": app}), b.response_headers(set={"x-app": app})]
    rules = (b.rule(app, match=f"{under}/api", filters=filters), b.rule(app, match=under or None))
    return b.route(app, *rules, host=host or hostname(number), parent=parent)


def service(number, backend_port):
    return b.service(name(number), backend_port)


def documents(objects):
    """As YAML, which JSON is. PyYAML would take seconds to write thousands."""
    return "".join(f"---\n{json.dumps(each)}\n" for each in b.flattened(objects))
