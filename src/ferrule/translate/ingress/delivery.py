"""Timeouts, retries, size limits and affinity, from the annotations of either product."""

from typing import NamedTuple

from msgspec.structs import replace

from ferrule.model.actions import (
    PLAIN_DELIVERY,
    Delivery,
    Failure,
    HashKey,
    HashSource,
    NewCookie,
    Retry,
    Session,
)
from ferrule.model.edits import CookieEdit
from ferrule.model.pools import DEFAULT_POOL, Balancing, Pool
from ferrule.translate.hosting.services import CONTOUR_PREFIX
from ferrule.translate.ingress import values
from ferrule.translate.ingress.annotations import NGINX, Annotations

_seconds = values.number(1, 31_536_000)
_failures = values.listed(values.choice({each.value: each for each in Failure}))
_balancing = values.choice({"round_robin": Balancing.ROUND_ROBIN, "ewma": Balancing.LEAST_REQUEST})
_cookie_path = values.shaped("/[!-:<-~]*", "a path without spaces or semicolons")
_cookie_domain = values.shaped("[-.A-Za-z0-9]+", "a domain")
_NGINX_TIMEOUT_SECONDS = 60


def delivery_of(notes: Annotations) -> Delivery:
    # nginx's timeouts bound a silence, and not the whole exchange.
    read = notes.nginx("proxy-read-timeout", _seconds)
    send = notes.nginx("proxy-send-timeout", _seconds)
    silence = read or (send and max(send, _NGINX_TIMEOUT_SECONDS))
    timeouts = [
        notes.get(f"{CONTOUR_PREFIX}{name}-timeout", values.duration)
        for name in ("response", "request")
    ]
    retry, attempt_timeout = _retries(notes)
    notes.ignore(f"{CONTOUR_PREFIX}websocket-routes")  # every route takes WebSockets
    delivery = Delivery(
        timeout=next((each for each in timeouts if each is not None), 0),
        attempt_timeout=attempt_timeout,
        retry=retry,
        idle_timeout=silence and silence * 1000,
        max_body_bytes=notes.nginx("proxy-body-size", values.size) or 0,
    )
    return PLAIN_DELIVERY if delivery == PLAIN_DELIVERY else delivery


def _retries(notes: Annotations) -> tuple[Retry | None, int]:
    failures = notes.get(f"{CONTOUR_PREFIX}retry-on", _failures)
    attempts = notes.get(f"{CONTOUR_PREFIX}num-retries", values.number(-1))
    timeout = notes.get(f"{CONTOUR_PREFIX}per-try-timeout", values.duration)
    if not failures:
        return None, 0
    return None if attempts == -1 else Retry(attempts or 1, on=failures), timeout or 0


class Affinity(NamedTuple):
    name: str
    lifetime: int
    path: str | None
    attributes: tuple[tuple[str, str], ...]
    is_persistent: bool  # keeps its clients when servers are added

    def applied(
        self, delivery: Delivery, default_path: str, among_backends: bool
    ) -> tuple[Delivery, tuple[CookieEdit, ...]]:
        """A hash picks only a server, so keeping a client to one backend too takes a session."""
        path = self.path or default_path
        if not (self.is_persistent or among_backends):
            cookie = NewCookie(self.lifetime, path, self.attributes)
            key = HashKey(HashSource.COOKIE, self.name, new_cookie=cookie)
            return replace(delivery, hash_keys=(key,)), ()
        edits = tuple(
            CookieEdit(self.name, name.lower(), f"{name}={value}" if value else name)
            for name, value in (("Path", path), *self.attributes)
        )
        return replace(delivery, session=Session(self.name, lifetime=self.lifetime or None)), edits


def affinity_of(notes: Annotations) -> Affinity | None:
    mode = notes.nginx("affinity-mode", values.one_of("balanced", "persistent"))
    if not notes.nginx("affinity", values.one_of("cookie")):
        notes.ignore(f"{NGINX}session-cookie-")
        return None
    ages = [
        notes.nginx(f"session-cookie-{name}", values.number()) for name in ("max-age", "expires")
    ]
    stated = {
        "Domain": notes.nginx("session-cookie-domain", _cookie_domain),
        "SameSite": notes.nginx("session-cookie-samesite", values.one_of("None", "Lax", "Strict")),
        "Secure": "" if notes.nginx("session-cookie-secure", values.flag) else None,
    }
    return Affinity(
        notes.nginx("session-cookie-name", values.token) or "INGRESSCOOKIE",
        next(filter(None, ages), 0) * 1000,
        notes.nginx("session-cookie-path", _cookie_path),
        tuple((name, value) for name, value in stated.items() if value is not None),
        is_persistent=mode == "persistent",
    )


def pool_of(notes: Annotations, affinity: Affinity | None) -> Pool:
    balancing = notes.nginx("load-balance", _balancing) or DEFAULT_POOL.balancing
    connect = notes.nginx("proxy-connect-timeout", _seconds)
    return Pool(
        Balancing.HASH if affinity and not affinity.is_persistent else balancing,
        connect * 1000 if connect else DEFAULT_POOL.connect_timeout,
    )
