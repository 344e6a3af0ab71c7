"""Routes shaped like gateway-api-bench's: a hostname, two rules, two header filters, a Service."""

import hashlib

import yaml

from tests.support import builders as b

LAYOUTS = ("a file a route", "one file")


def hostname(number):
    """Irregular, so that the spread over shards owes nothing to a pattern."""
    return f"{hashlib.sha1(str(number).encode()).hexdigest()[: 4 + number % 9]}-{number}.bench.test"


def _text(*objects):
    return yaml.dump_all(b.flattened(objects), Dumper=yaml.CSafeDumper, explicit_start=True)


def route(number):
    name = f"app-{number}"
    filters = [b.request_headers(add={"x-route": name}), b.response_headers(set={"x-app": name})]
    rules = (b.rule(name, match="/api", filters=filters), b.rule(name))
    return b.route(name, *rules, host=hostname(number))


def service(number, backend_port):
    return b.service(f"app-{number}", backend_port)


def _app(number, backend_port):
    return _text(service(number, backend_port), route(number))


class Workload:
    def __init__(self, folder, layout, routes, backend_port):
        self._folder = folder
        self._backend_port = backend_port
        self._one_file = layout == "one file"
        self._extra = []
        self._base = [_app(number, backend_port) for number in range(routes)]
        (folder / "gateway.yaml").write_text(_text(b.gateway()))
        if self._one_file:
            self.reset()
        else:
            for number, text in enumerate(self._base):
                self._file(number).write_text(text)

    def _file(self, number):
        return self._folder / ("routes.yaml" if self._one_file else f"app-{number}.yaml")

    def prepare(self, number):
        """Returns the action that saves one more route, with the making of its text done."""
        text, path = _app(number, self._backend_port), self._file(number)
        self._extra.append(path)

        def save():
            with path.open("a") as file:
                file.write(text)

        return save

    def reset(self):
        """Takes the added routes away again."""
        if self._one_file:
            self._file(0).write_text("".join(self._base))
        else:
            for path in self._extra:
                path.unlink()
        self._extra.clear()
