"""Parsers of annotations' values. Each raises `ValueError` to say what is wrong with a value."""

import re
import ssl
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar, get_args

from ferrule.model.edits import Replacement
from ferrule.model.guards import Network
from ferrule.model.headers import never_arrives
from ferrule.model.hostnames import is_wildcard
from ferrule.resources.base import require
from ferrule.resources.contour.durations import go_milliseconds
from ferrule.resources.policies import is_url
from ferrule.resources.references import SecretRef
from ferrule.resources.strings import HEADER_NAME, HOSTNAME, URL_PATH
from ferrule.resources.tls_settings import Cipher
from ferrule.translate.base.guard_validation import networks
from ferrule.translate.base.matches import regex_error
from ferrule.urls.dot_segments import NO_DOT_SEGMENT, has_dot_segment

T = TypeVar("T")

CAPTURE = re.compile(r"\$(?:([1-9])|\{([1-9])\})")
_ORIGIN = re.compile("https?://[^/]+")
VARIABLE = re.compile(r"\$(\{[A-Za-z_0-9]+\}|[A-Za-z_0-9]*)")


def expand(text: str, known: Mapping[str, T]) -> list[str | T]:
    """Splits text into literals and the values of nginx's variables, which must be `known`."""
    parts: list[str | T] = []
    for index, part in enumerate(VARIABLE.split(text)):
        name = part.strip("{}")
        require(index % 2 == 0 or name in known, f"${name} is not a variable that it may use")
        parts.append(known[name] if index % 2 else part)
    return [part for part in parts if part != ""]


def host_variables(hostname: str) -> dict[str, str]:
    """The variables that are constant for a rule. There are none if its host is a wildcard."""
    return {} if is_wildcard(hostname) else {"host": hostname, "server_name": hostname}


def url_variables(hostname: str) -> dict[str, str]:
    """The nginx variables whose values follow from the hostname.

    In a URL that is fixed, $http_host stands for the host too, without the client's port.
    """
    names = ("host", "server_name", "http_host", "best_http_host")
    return {} if is_wildcard(hostname) else dict.fromkeys(names, hostname)


def uses_host(text: str) -> bool:
    return any(name.strip("{}") in url_variables("host") for name in VARIABLE.findall(text))


def split_origin(target: str) -> tuple[str, str]:
    """Splits a URL into its scheme and host, and its path. A bare path has an empty origin."""
    origin = _ORIGIN.match(target)
    return (origin[0], target[origin.end() :] or "/") if origin else ("", target)


def fixed_url(text: str, hostname: str) -> str:
    url = "".join(expand(text, url_variables(hostname)))
    require(len(url) <= 2048 and is_url(url), "expected a URL like https://host/path")
    return url


_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_DAY = 86_400
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_SECONDS |= {"M": 30 * _DAY, "y": 365 * _DAY}
_MOST_BYTES = 1 << 50  # larger than any real body, and exact as a JSON number


class UnsupportedError(ValueError):
    """The value asks for a feature that Ferrule does not have."""


class Partly(NamedTuple):
    """What a parser returns if it can honour a value only in part. The rest is reported."""

    value: Any
    complaint: str


def unsupported(_: str) -> NoReturn:
    raise UnsupportedError("is not supported")


def only_false(text: str) -> None:
    if flag(text):
        raise UnsupportedError("is not supported")


def shaped(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        require(len(text) <= 1024 and re.fullmatch(pattern, text), f"expected {expected}")
        return text

    return parse


def choice(options: Mapping[str, T]) -> Callable[[str], T]:
    """Accepts the name of an option, in any letter case."""

    def parse(text: str) -> T:
        found = [value for name, value in options.items() if name.lower() == text.lower()]
        require(found, f"expected {' or '.join(options)}")
        return found[0]

    return parse


def one_of(*names: str) -> Callable[[str], str]:
    return choice({name: name for name in names})


def number(least: int = 0, most: int = 1_000_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        fits = re.fullmatch("-?[0-9]{1,10}", text) and least <= int(text) <= most
        require(fits, f"expected a whole number from {least} to {most}")
        return int(text)

    return parse


def listed(parse: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    def parse_all(text: str) -> tuple[T, ...]:
        items = [item.strip() for item in text.split(",") if item.strip()]
        require(0 < len(items) <= 1024, "expected a list of 1 to 1024, with commas between")
        return tuple(map(parse, items))

    return parse_all


def valid_ones(parse: Callable[[str], T]) -> Callable[[str], Any]:
    """Like `listed`, for a list from which nginx drops the bad items."""

    def parse_all(text: str) -> tuple[T, ...] | Partly:
        items, errors = [], []
        for item in listed(str)(text):
            try:
                items.append(parse(item))
            except ValueError as error:
                errors.append(f"has the bad item {item[:80]!r}: {error}")
        return Partly(tuple(items), errors[0]) if errors else tuple(items)

    return parse_all


def flag(text: str) -> bool:
    """Accepts what Go's `strconv.ParseBool` does, in any letter case."""
    require(text.lower() in ("true", "t", "1", "false", "f", "0"), "expected true or false")
    return text.lower() in ("true", "t", "1")


def size(text: str) -> int:
    match = re.fullmatch("([0-9]{1,12})([kmg]?)", text.lower())
    if match is None:
        raise ValueError("expected a size like 512k or 8m")
    return min(int(match[1]) * _BYTES[match[2]], _MOST_BYTES)


def nginx_seconds(text: str) -> int:
    """nginx's way to write a time, such as 90, 90s or 1h30m."""
    require(
        re.fullmatch("(?:[0-9]{1,9}[smhdwMy] ?){0,7}[0-9]{0,9}", text), "expected a time like 90s"
    )
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(\w?)", text))


def duration(text: str) -> int:
    milliseconds = go_milliseconds(text)
    if milliseconds is None:
        raise ValueError("expected a duration like 1m30s, or infinity")
    return milliseconds


def secret(text: str) -> SecretRef:
    namespace, _, name = _secret_path(text).rpartition("/")
    return SecretRef(name=name, namespace=namespace or None)


def ciphers(text: str) -> tuple[str, ...]:
    """OpenSSL expands the list, with its keywords and exclusions, as it does for nginx."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.set_ciphers(printable(text))
    except ssl.SSLError:
        raise ValueError("expected an OpenSSL cipher list") from None
    names = (cipher["name"] for cipher in context.get_ciphers())
    offered = tuple(name for name in names if name in get_args(Cipher))
    require(offered, "it has no cipher that Ferrule offers")
    return offered


def cidrs(text: str) -> tuple[Network, ...]:
    return networks(listed(str)(text))


def request_header(text: str) -> str:
    # nginx treats an underscore as a dash, and the proxy drops headers with underscores.
    name = token(text).lower().replace("_", "-")
    require(not never_arrives(name), "the proxy removes that header from requests")
    return name


def regex_search(text: str) -> str:
    """A regex that matches a whole value, as Envoy needs, if nginx's would match any part."""
    regex = f".*(?:{text}).*"
    if error := regex_error(text) or regex_error(regex):
        raise ValueError(error)
    return regex


def rewrite_target(text: str) -> str:
    origin, path = split_origin(text)
    path, _, query = path.partition("?")
    plain = CAPTURE.sub("/", path)
    has_others = "$" in plain + query + origin
    require(not has_others, "of the variables, it may use only $1 to $9, in its path")
    require(not origin or fixed_url(origin, ""), "expected a URL")
    require(not (origin and query), "a query in a URL is not supported")
    require(re.fullmatch('[!"%-~]*', query), "expected a percent-encoded query")
    is_path = len(plain + query) <= 1024 and re.fullmatch(f"(?=/){URL_PATH}", plain)
    require(is_path, "expected a percent-encoded path that starts with /")
    require(origin or not has_dot_segment(CAPTURE.sub("x", path)), f"expected {NO_DOT_SEGMENT}")
    return text


def cookie_replacement(place: Literal["path", "domain"]) -> Callable[[str], Replacement | None]:
    def parse(text: str) -> Replacement | None:
        if text == "off":
            return None
        old, _, new = printable(text).partition(" ")
        is_plain = new and "$" not in text and not old.startswith("~")
        require(is_plain, "expected the old text and the new, with no regex or variable")
        return Replacement(place, old, new.strip(" \"'"))

    return parse


_secret_path = shaped(r"(?:[-a-z0-9]+/)?[-a-z0-9.]{1,253}", "a name, or namespace/name")
token = shaped(HEADER_NAME, "a name without spaces or separators")
printable = shaped("[ -~]+", "printable ASCII")
url_path = shaped(f"(?=/){URL_PATH}", "a percent-encoded path")
dns_name = shaped(rf"(?!\*)(?=.{{1,253}}$){HOSTNAME}", "a lower-case DNS name")
on_or_off = choice({"on": True, "off": False})
quotable = shaped(r"[ !#-\[\]-~]+", "text without quotes")
authority = shaped(r"[-.A-Za-z0-9]+(?::[0-9]{1,5})?", "a host name")
cookie_path = shaped("/[!-:<-~]*", "a path without spaces or semicolons")
