"""Ordinary clients work with no setting: old HTTP, upgrades, many headers and distant uploads."""

import contextlib
import queue
import socket
import socketserver
import threading
import time

import httpx
import pytest

from tests.support import builders as b
from tests.support.auth.builders import basic, secret_ref, site, users
from tests.support.ingress.builders import ingress, nginx
from tests.support.running import PORT_OFFSET
from tests.support.servers import Backend
from tests.support.waiting import eventually

UPGRADES = ["websocket", "SPDY/3.1", "tcp", "DERP", "tailscale-control-protocol"]
OFFERS = ["TLS/1.2", "TLS/1.0, HTTP/1.1", "h2c", "h2", "HTTP/2.0"]
MANY = {f"x-{number}": "1" for number in range(120)}


class Upgrader(socketserver.ThreadingTCPServer):
    """Takes any upgrade and then echoes. At /declines it answers 200, and keeps reading."""

    daemon_threads = True

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")).lower()
            if b"/declines" in head:
                self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
                self.server.after_declining.append(self.rfile.read())
                return
            name = head.partition(b"\nupgrade: ")[2].partition(b"\r")[0]
            self.wfile.write(b"HTTP/1.1 101 \r\nconnection: upgrade\r\nupgrade: %b\r\n\r\n" % name)
            while data := self.rfile.read1():
                self.wfile.write(data)

    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.port, self.after_declining = self.server_address[1], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class Wordy(Backend):
    def respond(self, request):
        return 200, MANY | {"vary": "accept", "x-length": len(request["body"])}, b""


@pytest.fixture(scope="module")
def upgrader(launch):
    return launch("upgrader", kind=Upgrader)


@pytest.fixture(scope="module")
def edge(shared_ferrule, launch, app, upgrader):
    cors = {"type": "CORS", "cors": {"allowOrigins": ["*"]}}
    listed = {"type": "CORS", "cors": {"allowOrigins": ["https://a.test"]}}
    limit = nginx(proxy_body_size="1k")
    return shared_ferrule.start(
        b.gateway(path="ferrule-system/ingress"),
        b.gateway(b.listener(port=81)),
        b.service("shop/app", app.port),
        b.service("shop/upgrader", upgrader.port),
        b.service("shop/wordy", launch("wordy", kind=Wordy).port),
        b.route("shop/any", b.rule("app")),
        site("upgrades", b.rule("upgrader")),
        site("wordy", b.rule("wordy")),
        site("cors", b.rule("wordy", filters=[cors])),
        site("listed", b.rule("wordy", "wordy", filters=[listed])),
        users("shop/users", ada="secret"),
        site("guarded", b.rule("upgrader"), basic=secret_ref("users")),
        ingress("shop/limited", "upgrader", notes=limit),
        ingress("shop/limited-app", "app", notes=limit),
    )


def offer(name):
    return {"connection": "Upgrade", "upgrade": name}


@contextlib.contextmanager
def sending(edge, first_line, headers, rest=b"", port=81):
    """Gives the status of the response, and the connection as a file."""
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    with edge.connect(port) as connection, connection.makefile("rwb") as stream:
        connection.sendall("\r\n".join(lines).encode() + rest)
        status, *_ = iter(lambda: stream.readline() or b"\r\n", b"\r\n")
        yield int(status.split()[1]), stream


def echoes(stream, data):
    stream.write(data)
    stream.flush()
    return stream.read(len(data)) == data


@pytest.mark.parametrize(
    ("headers", "expected"), [({}, 200), ({"host": "a.test"}, 200), ({"host": "guarded.test"}, 401)]
)
def test_http_1_0_is_served(edge, headers, expected):
    with sending(edge, "GET / HTTP/1.0", headers) as (status, _):
        assert status == expected


@pytest.mark.parametrize("method", ["QUERY", "LIST", "BAN", "VERSION-CONTROL"])
def test_an_uncommon_method_is_forwarded(edge, method):
    """The backend implements none of them, and says which it was sent."""
    reply = edge.get("a.test", {"content-type": "text/plain"}, port=81, method=method)
    assert (reply.status, method.encode() in reply.body) == (501, True)


@pytest.mark.parametrize("method", ["post", "Post", "POST."])
def test_a_method_that_could_be_read_as_another_is_refused(edge, method):
    assert edge.outcome("a.test", port=81, method=method) == 400
    with httpx.Client(http1=False, http2=True, trust_env=False) as client:
        request = client.build_request("POST", f"http://{edge.address}:{81 + PORT_OFFSET}")
        request.method = method  # httpx would put it in capitals
        assert client.send(request).status_code == 400


@pytest.mark.parametrize("name", OFFERS)
def test_an_offer_of_another_kind_of_http_is_ignored(edge, name):
    assert "upgrade" not in edge.get("a.test", offer(name), port=81).seen["headers"]
    assert edge.outcome("guarded.test", offer(name), port=81) == 401


@pytest.mark.parametrize("name", UPGRADES)
def test_an_upgrade_passes_once_its_guards_have(edge, name):
    assert edge.outcome("guarded.test", offer(name), port=81) == 401
    headers = offer(name) | {"host": "guarded.test"} | basic("ada", "secret")
    with sending(edge, "POST / HTTP/1.1", headers) as (status, stream):
        assert status == 101
        assert echoes(stream, b"\x80\x03 frames")


@pytest.mark.parametrize("name", UPGRADES)
def test_nothing_follows_an_upgrade_that_the_server_declines(edge, upgrader, name):
    upgrader.after_declining.clear()
    unguarded = b"GET /admin HTTP/1.1\r\nhost: guarded.test\r\n\r\n"
    headers = offer(name) | {"host": "upgrades.test"}
    with sending(edge, "GET /declines HTTP/1.1", headers, unguarded) as (status, _):
        assert status == 200
    assert eventually(lambda: upgrader.after_declining) == [b""]


def test_a_body_limit_does_not_count_a_websockets_messages(edge):
    headers = offer("websocket") | {"host": "limited.test"}
    with sending(edge, "GET / HTTP/1.1", headers, port=80) as (status, stream):
        assert status == 101
        assert all(echoes(stream, b"x" * 900) for _ in range(30))


@pytest.mark.parametrize(
    "headers", [{}, {"upgrade": "websocket"}, {"connection": "upgrade"}, *map(offer, OFFERS)]
)
def test_a_body_limit_holds_for_what_is_no_upgrade(edge, headers):
    assert edge.outcome("limited-app.test", headers, method="POST", body="x" * 2000) == 413


def test_an_upgrade_carries_no_body_past_the_limit(edge, upgrader):
    upgrader.after_declining.clear()
    headers = offer("websocket") | {"host": "limited.test", "content-length": 2000}
    with sending(edge, "POST /declines HTTP/1.1", headers, b"x" * 2000, port=80) as (status, _):
        assert status != 200 or eventually(lambda: upgrader.after_declining) == [b""]


def test_many_headers_pass_both_ways(edge, monkeypatch):
    monkeypatch.setattr("http.client._MAXHEADERS", 1000)  # Python's own limit is 100
    assert MANY.items() <= edge.get("a.test", MANY, port=81).seen["headers"].items()
    assert MANY.items() <= edge.get("wordy.test", port=81).headers.items()


@pytest.mark.parametrize("host", ["cors.test", "listed.test"])
@pytest.mark.parametrize("origin", [None, "https://a.test", "https://b.test"])
def test_a_cache_is_told_that_cors_depends_on_the_origin(edge, host, origin):
    headers = {"host": host} | ({"origin": origin} if origin else {})
    url = f"http://{edge.address}:{81 + PORT_OFFSET}"
    vary = httpx.get(url, headers=headers, trust_env=False).headers["vary"]
    assert vary.lower().replace(" ", "") == "accept,origin"


@contextlib.contextmanager
def far_away(server, round_trip):
    """The URL of a relay for one connection, which delays what `server` sends."""
    pending = queue.SimpleQueue()

    def copy(source, deliver):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                deliver(data)

    def relay():
        with listening.accept()[0] as client, contextlib.suppress(OSError):
            threading.Thread(target=copy, args=(client, server.sendall), daemon=True).start()
            for due, data in iter(pending.get, None):
                time.sleep(max(0, due - time.monotonic()))
                client.sendall(data)

    def delay(data):
        pending.put((time.monotonic() + round_trip, data))

    with socket.create_server(("127.0.0.1", 0)) as listening, server:
        threading.Thread(target=relay, daemon=True).start()
        threading.Thread(target=copy, args=(server, delay), daemon=True).start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        pending.put(None)


def test_a_distant_upload_over_http2_takes_few_round_trips(edge):
    with (
        far_away(edge.connect(81), round_trip=0.1) as url,
        httpx.Client(http1=False, http2=True, trust_env=False, timeout=20) as client,
    ):
        reply = client.post(url, headers={"host": "wordy.test"}, content=b"x" * (4 << 20))
    assert reply.headers["x-length"] == str(4 << 20)
    assert reply.elapsed.total_seconds() < 4  # windows of 64 KiB would take 64 round trips
