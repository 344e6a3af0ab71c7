"""The HTTPS hosts of one port come, change and go, each without touching the others."""

import contextlib
import itertools
import random
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import httpx
import pytest

from tests.support import builders as b
from tests.support.running import Load, trusting_client
from tests.support.tls_hosts import APIS, ask, open_gateway, tls_host
from tests.support.waiting import eventually

STEADY = [f"steady-{api.lower()}" for api in APIS]


@pytest.fixture(scope="module")
def edge(shared_ferrule, launch, ca):
    return shared_ferrule.start(
        open_gateway(),
        [b.service(name, launch(name).port) for name in ("app", "wide")],
        # One certificate, so that only the proxy can tell their sessions apart.
        b.tls_secret("steady", ca.issue_cert(*(f"{name}.test" for name in STEADY))),
        [tls_host(api, name, "steady") for api, name in zip(APIS, STEADY, strict=True)],
        b.tls_secret("wide", ca.issue_cert("*.wide.test")),
        tls_host("ListenerSet", "wide", host="*.wide.test", service="wide"),
    )


def comes_to(expected, edge, ca, host):
    eventually(lambda: ask(edge, ca, host) == expected)


def load_on(edge, ca, host):
    return Load(edge, host, port=443, tls=trusting_client(ca), sni=host)


def connection_to(edge, ca, host):
    return contextlib.closing(edge.client(443, trusting_client(ca), host))


def save_host(edge, ca, api, name, secret=None, host=None):
    certificate = b.tls_secret(secret or name, ca.issue_cert(host or f"{name}.test"))
    edge.save(certificate, tls_host(api, name, secret, host), file=f"{name}.yaml")


def remove_host(edge, name):
    (edge.folder / f"{name}.yaml").unlink()


def is_told_to_leave(client, host):
    return client.ask(host).headers.get("connection") == "close"


@contextlib.contextmanager
def no_failed_handshake(edge, host):
    """Whatever the certificate, and whatever the answer to a request would be."""
    tls, done = ssl.create_default_context(), Event()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

    def shake_hands():
        for _ in itertools.takewhile(lambda _: not done.is_set(), range(Load.MOST_REQUESTS)):
            tls.wrap_socket(edge.connect(443), server_hostname=host).close()

    with ThreadPoolExecutor() as pool:
        shaking = pool.submit(shake_hands)
        try:
            yield
        finally:
            done.set()
        shaking.result()


@pytest.mark.parametrize("api", APIS)
def test_a_host_comes_is_renewed_goes_and_returns_and_no_other_notices(edge, ca, other_ca, api):
    name, neighbour = api.lower(), f"steady-{api.lower()}.test"
    host = f"{name}.test"
    with load_on(edge, ca, neighbour) as others, no_failed_handshake(edge, neighbour):
        save_host(edge, ca, api, name)
        comes_to("app", edge, ca, host)
        with load_on(edge, ca, host) as own:
            save_host(edge, other_ca, api, name)
            comes_to("app", edge, other_ca, host)
            own.runs_on()
        remove_host(edge, name)
        comes_to(None, edge, other_ca, host)
        save_host(edge, ca, api, name)
        comes_to("app", edge, ca, host)
        others.runs_on()
    assert set(others.outcomes) == set(own.outcomes) == {"app"}


def test_no_handshake_fails_while_a_host_moves_to_other_secrets(edge, ca, other_ca):
    save_host(edge, ca, "ListenerSet", "moving")
    comes_to("app", edge, ca, "moving.test")
    with no_failed_handshake(edge, "moving.test"):
        for number, issuer in enumerate([other_ca, ca] * 3):
            save_host(edge, issuer, "ListenerSet", "moving", secret=f"moving-{number}")
            comes_to("app", edge, issuer, "moving.test")


def test_a_name_passes_between_a_wildcard_and_a_host_of_its_own(edge, ca):
    host = "narrow.wide.test"
    with no_failed_handshake(edge, host), load_on(edge, ca, "other.wide.test") as others:
        for _ in range(3):
            save_host(edge, ca, "ListenerSet", "narrow", host=host)
            with connection_to(edge, ca, host) as client:
                eventually(lambda it=client: it.close() or it.ask(host).outcome == "app")
                assert not is_told_to_leave(client, host)
                remove_host(edge, "narrow")
                eventually(lambda it=client: is_told_to_leave(it, host))
            comes_to("wide", edge, ca, host)
    assert set(others.outcomes) == {"wide"}


def test_no_handshake_fails_as_names_leave_a_wildcard(edge, ca):
    """The moment at which one could fail is short, so there are many."""
    for name in (f"leaving-{number}" for number in range(40)):
        host = f"{name}.wide.test"
        with no_failed_handshake(edge, host):
            save_host(edge, ca, "ListenerSet", name, host=host)
            comes_to("app", edge, ca, host)


def test_sni_may_have_any_letter_case(edge, ca):
    assert ask(edge, ca, "Steady-INGRESS.test") == "app"
    assert ask(edge, ca, "Any.WIDE.test") == "wide"


def test_a_connection_serves_its_host_in_any_letter_case_and_no_lookalike(edge, ca):
    save_host(edge, ca, "ListenerSet", "kiosk-1")
    comes_to("app", edge, ca, "kiosk-1.test")

    def outcome(host):
        with connection_to(edge, ca, "kiosk-1.test") as client:
            return client.ask("/", {"host": host.encode()}).outcome

    assert {*map(outcome, ["KIOSK-1.TEST", "Kiosk-1.test:443", "kioSk-1.tesT:1"])} == {"app"}
    assert {*map(outcome, ["kiosk-1xtest", "akiosk-1.test", "kiosk-1.tests"])} == {404}
    assert {*map(outcome, ["\N{KELVIN SIGN}iosk-1.test", "kio\u017fk-1.test"])} == {400}


@pytest.mark.parametrize(
    "name", ["unknown.test", "server/default/steady", "tls/443/steady-ingress.test", "*", None]
)
def test_a_name_that_no_host_has_gets_no_certificate(edge, ca, name):
    tls = trusting_client(ca, check_hostname=False)
    with pytest.raises((ConnectionError, ssl.SSLEOFError)):
        tls.wrap_socket(edge.connect(443), server_hostname=name)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_session_resumes_on_its_own_host_and_on_no_other(edge, ca, version):
    tls, (own, other, _) = trusting_client(ca), (f"{name}.test" for name in STEADY)
    tls.maximum_version = version
    with contextlib.closing(edge.client(443, tls, own)) as client:
        client.ask(own)
        session = client.sock.session

    def resumes(host):
        with tls.wrap_socket(edge.connect(443), server_hostname=host, session=session) as made:
            return made.session_reused

    assert (resumes(own), resumes(other)) == (True, False)


def test_a_host_that_nobody_has_visited_serves_while_the_controller_is_down(edge, ca):
    save_host(edge, ca, "Ingress", "unvisited")
    edge.comes_to("app", "unvisited.test")
    save_host(edge, ca, "Ingress", "later")
    comes_to("app", edge, ca, "later.test")
    edge.process.send_signal(signal.SIGSTOP)
    try:
        assert ask(edge, ca, "unvisited.test") == "app"
        assert ask(edge, ca, "unknown.test") is None
    finally:
        edge.process.send_signal(signal.SIGCONT)


def test_hosts_that_change_faster_than_the_proxy_follows_end_up_right(edge, ca):
    chance, present, (envoy,) = random.Random(9), set(), edge.envoys()
    names = [f"busy-{number}" for number in range(8)]
    with load_on(edge, ca, "steady-ingress.test") as others:
        for step in range(60):
            name = chance.choice(names)
            if name in present and chance.random() < 0.5:
                present.remove(name)
                remove_host(edge, name)
            else:
                present.add(name)
                save_host(edge, ca, chance.choice(APIS), name, secret=f"{name}-{step % 3}")
            others.runs_on(chance.randrange(20))
        wanted = ["app" if name in present else None for name in names]
        eventually(lambda: [ask(edge, ca, f"{name}.test") for name in names] == wanted)
    assert set(others.outcomes) == {"app"}
    assert edge.envoys() == [envoy]


def test_a_proxy_that_drains_as_in_a_pod_tells_its_clients_to_leave(edge, ca):
    (envoy,) = edge.envoys()
    admin_socket = Path(envoy.cmdline()[2]).with_suffix(".admin")
    with (
        httpx.Client(transport=httpx.HTTPTransport(uds=str(admin_socket))) as admin,
        connection_to(edge, ca, "steady-ingress.test") as client,
    ):
        assert not is_told_to_leave(client, "steady-ingress.test")
        admin.post("http://envoy/healthcheck/fail")
        try:
            eventually(lambda: is_told_to_leave(client, "steady-ingress.test"))
        finally:
            admin.post("http://envoy/healthcheck/ok")


def test_a_new_proxy_has_every_host_and_takes_more(edge, ca):
    (envoy,) = edge.envoys()
    envoy.kill()
    eventually(lambda: edge.envoys() not in ([], [envoy]) and edge.is_ready())
    assert [ask(edge, ca, f"{name}.test") for name in STEADY] == ["app"] * 3
    save_host(edge, ca, "HTTPProxy", "afterwards")
    comes_to("app", edge, ca, "afterwards.test")
