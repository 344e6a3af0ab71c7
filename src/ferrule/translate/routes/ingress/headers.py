"""The headers that an Ingress's annotations and snippets edit, in the order that nginx has."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from urllib.parse import quote

from msgspec.structs import replace

from ferrule.core.ref import Ref
from ferrule.incremental import World
from ferrule.model.edits import (
    NO_EDITS,
    UNEDITED,
    Edits,
    HeaderEdits,
    Replacement,
    RequestHeader,
    Template,
    Text,
)
from ferrule.resources.references import SecretRef
from ferrule.resources.status import Problem
from ferrule.translate.base.annotations import nginx
from ferrule.translate.base.annotations.parsers import host_variables
from ferrule.translate.base.annotations.snippets.blocks import EMPTY, Block, Header
from ferrule.translate.base.annotations.table import Annotations
from ferrule.translate.base.annotations.variables import (
    SAMPLE_CONSTANTS,
    constant_of,
    host_of,
    names_in,
    text_of,
)
from ferrule.translate.listeners.ingress_paths import Path
from ferrule.translate.routes.ingress.config_maps import headers_in

Constants = Mapping[str, str]

_OWN = (
    *(nginx.UPSTREAM_VHOST, nginx.X_FORWARDED_PREFIX, nginx.PROXY_REDIRECT_FROM),
    *(nginx.PROXY_COOKIE_DOMAIN, nginx.PROXY_COOKIE_PATH, nginx.CUSTOM_HEADERS),
    nginx.CONFIGURATION_SNIPPET,
)


def constants_of(ingress: Ref, hostname: str, path: Path | None = None) -> dict[str, str]:
    """The variables that are the same for all of a path's requests."""
    constants = dict.fromkeys(SAMPLE_CONSTANTS, "") | host_variables(hostname)
    constants |= {"server_name": hostname, "namespace": ingress.namespace}
    constants["ingress_name"] = ingress.name
    if path and (service := path.backend.service):
        port = str(service.port.number or quote(service.port.name[:63]))
        constants |= {"service_name": service.name, "service_port": port}
        constants["proxy_host"] = f"{ingress.namespace}-{service.name}-{port}"
        constants["location_path"] = path.rule
    return constants


def _uses_answer(block: Block, value: str) -> bool:
    """Whether the value comes from the auth server, so that the guard sets it."""
    return not block.answers.keys().isdisjoint(names_in(value))


def _edit(name: str, text: Text) -> HeaderEdits:
    """Sets a header, or removes it if the value is empty.

    Envoy skips a header whose value comes out empty, so the client's must be removed first.
    """
    if isinstance(text, Template) and RequestHeader(name) not in text.parts:
        return HeaderEdits(remove=(name,), set=((name, text),))
    return HeaderEdits(set=((name, text),)) if text else HeaderEdits(remove=(name,))


def _setting(headers: Iterable[tuple[str, Text]]) -> HeaderEdits:
    return reduce(HeaderEdits.then, (_edit(*each) for each in dict(headers).items()), NO_EDITS)


class Headers:
    def __init__(
        self,
        world: World,
        owner: Ref,
        annotations: Annotations,
        hides_password: bool,
        problems: list[Problem],
    ) -> None:
        def literal_headers(name: SecretRef) -> list[tuple[str, str]]:
            listed = headers_in(world, owner, name)
            escaped = ((key, text.replace("$", "${dollar}")) for key, text in listed)
            return [(key, constant_of(text, {"dollar": "$"})) for key, text in escaped]

        self._owner, self._annotations, self._problems = owner, annotations, problems
        self._own = annotations.get(nginx.CONFIGURATION_SNIPPET) or EMPTY
        self._custom = annotations.resolve(nginx.CUSTOM_HEADERS, literal_headers, problems) or []
        self._hidden: list[Header] = [("authorization", "")] if hides_password else []
        self._by_guard = set(
            headers_from_auth(self._own) if annotations.has(nginx.AUTH_URL) else ()
        )
        self._is_plain = not (hides_password or annotations.has(*_OWN))

    def of_path(self, path: Path, server: Block, inner: Block | None = None) -> Edits:
        """`inner` is the block of an `if`, or of a `location` in the Ingress's own snippet."""
        if self._is_plain and server is EMPTY:
            return UNEDITED
        annotations, own = self._annotations, self._own
        constants = constants_of(self._owner, path.host, path)
        blocks = server, own, inner or EMPTY
        prefix = annotations.get(nginx.X_FORWARDED_PREFIX)
        listed = [each for block in blocks for each in block.incoming] + self._hidden
        listed += [("x-forwarded-prefix", prefix)] if prefix else []
        # A `proxy_set_header` outside a location is never inherited by ingress-nginx's.
        request = dict(listed + own.proxied)
        host = request.pop("host", None) or annotations.get(nginx.UPSTREAM_VHOST)
        texts = self._texts(request.items(), blocks, constants)
        changed = (each for each in texts if each[1] != Template((RequestHeader(each[0]),)))
        response = self.of_response(blocks, constants)
        edits = Edits(
            _setting(changed),
            response.response.then(_setting(self._custom)),
            host_of(host, constants) if host else None,
            on_success=response.on_success,
            replacements=(*self._replacements(constants), *own.replacements),
        )
        return UNEDITED if edits == UNEDITED else edits

    def of_response(self, blocks: Sequence[Block], constants: Constants) -> Edits:
        """The edits that the blocks make to a response.

        The blocks go from the outermost in. Of most directives, only the innermost's count.
        """
        inward = blocks[::-1]
        hidden = next((block.hidden for block in inward if block.hidden), [])
        added = next((block.added for block in inward if block.added), [])
        cache_control = next((b.cache_control for b in inward if b.cache_control), "")
        forced = self._texts((each for b in blocks for each in b.outgoing), blocks, constants)
        always: list[tuple[str, Text]] = []
        on_success: list[tuple[str, Text]] = []
        for header, is_always in added:
            for name, text in self._texts([header], blocks, constants):
                if text:
                    is_limited = isinstance(text, str) and not is_always
                    (on_success if is_limited else always).append((name, text))
        response = HeaderEdits(tuple(hidden)).then(_setting(forced))
        cached = (("cache-control", cache_control),) if cache_control else ()
        return Edits(
            response=replace(response, add=tuple(always)),
            on_success=HeaderEdits(set=cached, add=tuple(on_success)),
        )

    def _texts(
        self, headers: Iterable[Header], blocks: Sequence[Block], constants: Constants
    ) -> Iterator[tuple[str, Text]]:
        """Leaves out what the auth guard sets. With no such guard, its variables are empty."""
        unset = {name: "" for block in blocks for name in block.answers}
        for name, value in headers:
            if (name, value) not in self._by_guard:
                yield name, text_of(value, {**constants, **unset})

    def _replacements(self, constants: Constants) -> Iterator[Replacement]:
        annotations = self._annotations
        if annotations.get(nginx.PROXY_REDIRECT_FROM) not in (None, "off", "default"):
            old, new = (
                annotations.resolve(row, lambda text: constant_of(text, constants), self._problems)
                for row in (nginx.PROXY_REDIRECT_FROM, nginx.PROXY_REDIRECT_TO)
            )
            if old and new and new != "off":
                yield Replacement("location", old, new)
        for row in (nginx.PROXY_COOKIE_DOMAIN, nginx.PROXY_COOKIE_PATH):
            yield from filter(None, [annotations.get(row)])


def headers_from_auth(block: Block) -> list[Header]:
    """The headers of the request or the response whose values come from the auth server."""
    if not block.answers:
        return []
    headers = (*block.proxied, *block.incoming, *block.outgoing, *(h for h, _ in block.added))
    return [header for header in headers if _uses_answer(block, header[1])]
