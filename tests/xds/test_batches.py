"""Many chains and tables go out in several responses, and a proxy serves them all."""

from collections import Counter

import pytest

from ferrule import xds_cache
from ferrule.envoy.resource import XdsType
from ferrule.xds import stream
from ferrule.xds.ledger import Ledger
from ferrule.xds.server import XdsServer
from tests.support import builders as b
from tests.support.auth.builders import auth_policy
from tests.support.running import PORT_OFFSET, Load, trusting_client
from tests.support.waiting import eventually
from tests.support.worlds import Translated, ref
from tests.support.xds import with_own_envoy

BATCH_BYTES = 4096
HOSTS = [f"site-{number}.shop.test" for number in range(40)]


def test_no_response_is_much_larger_than_a_batch_and_no_request_fails(
    ferrule, app, launch, ca, monkeypatch, tmp_path_factory
):
    counts, respond = Counter(), Ledger.respond
    before_last = []  # the bytes of each response, without its last resource

    def recording(ledger, kind, update):
        if kind in (XdsType.CHAIN, XdsType.ROUTES):
            counts[kind] += 1
            before_last.append(sum(len(each.body) for each in [*update.values()][:-1] if each))
        return respond(ledger, kind, update)

    certificate, trust = b.tls_secret("infra/cert", ca.issue_cert(*HOSTS)), trusting_client(ca)

    def serving(hosts, name, server):
        listeners = (b.listener(f"l{n}", 443, host, ["cert"]) for n, host in enumerate(hosts))
        routes = [b.route(host, b.rule(name), host=host) for host in hosts]
        objects = b.gateway(*listeners), certificate, b.service(name, server.port), routes
        translated = Translated(*objects, bind=ferrule.address, port_offset=PORT_OFFSET)
        return translated.changes[xds_cache.resources]

    def answers(hosts):
        return {ferrule.outcome(host, port=443, tls=trust, sni=host) for host in hosts}

    def story(publish, _):
        assert answers(HOSTS[:20]) == {"app"}
        with Load(ferrule, HOSTS[0], port=443, tls=trust, sni=HOSTS[0]) as load:
            publish(serving(HOSTS, "next", launch("next")))
            eventually(lambda: answers(HOSTS) == {"next"})
            load.runs_on()
        return set(load.outcomes)

    monkeypatch.setattr(stream, "BATCH_BYTES", BATCH_BYTES)
    monkeypatch.setattr(Ledger, "respond", recording)
    gateway, folder = ref("Gateway infra/edge"), tmp_path_factory.mktemp("envoy")
    outcomes = with_own_envoy(story, gateway, serving(HOSTS[:20], "app", app), folder)
    assert outcomes == {"app", "next"}
    assert min(counts[XdsType.CHAIN], counts[XdsType.ROUTES]) > 4
    assert max(before_last) < BATCH_BYTES


@pytest.mark.parametrize("has_own_chain", [False, True])
def test_a_later_change_goes_between_many_chains_unless_it_needs_a_chain_too(
    ferrule, app, ca, monkeypatch, tmp_path_factory, has_own_chain
):
    monkeypatch.setattr(stream, "WARMING_SECONDS", 60)  # a slower ACK would end the pacing
    certificate = b.tls_secret("infra/cert", ca.issue_cert(*HOSTS, "later.test"))
    secure = {"port": 443, "tls": trusting_client(ca)}

    def serving(tls_hosts, *plain_hosts):
        listeners = (b.listener(f"l{n}", 443, host, ["cert"]) for n, host in enumerate(tls_hosts))
        routes = [b.route(host, b.rule("app"), host=host) for host in {*tls_hosts, *plain_hosts}]
        gateway, service = b.gateway(b.listener(), *listeners), b.service("app", app.port)
        settings = {"bind": ferrule.address, "port_offset": PORT_OFFSET}
        translated = Translated(gateway, certificate, service, routes, **settings)
        return translated.changes[xds_cache.resources]

    before, large = serving(HOSTS[:1]), serving(HOSTS)
    later = serving([*HOSTS, *["later.test"] * has_own_chain], "later.test")
    sent, servers, respond, publish_to = [], [], Ledger.respond, XdsServer.publish

    def recording(ledger, kind, update):
        if kind is XdsType.CHAIN and len(update) > 1:
            if not sent:
                publish_to(servers[0], {k: new for k, new in later.items() if new != large.get(k)})
            sent.append("chains")
        elif kind is XdsType.ROUTES and any(b"later.test" in it.body for it in update.values()):
            sent.append("later")
        return respond(ledger, kind, update)

    def story(publish, _):
        monkeypatch.setattr(Ledger, "respond", recording)
        with Load(ferrule, HOSTS[0], sni=HOSTS[0], **secure) as load:
            publish(large)
            ferrule.comes_to("app", "later.test")
            for host in HOSTS:
                ferrule.comes_to("app", host, sni=host, **secure)
            load.runs_on()
        return set(load.outcomes)

    monkeypatch.setattr(
        XdsServer, "publish", lambda server, new: servers.append(server) or publish_to(server, new)
    )
    gateway, folder = ref("Gateway infra/edge"), tmp_path_factory.mktemp("envoy")
    assert with_own_envoy(story, gateway, before, folder) == {"app"}
    assert sent.index("later") == (4 if has_own_chain else 1)


def test_a_client_certificate_check_that_comes_between_many_chains_lets_no_stranger_in(
    ferrule, app, launch, ca, monkeypatch, tmp_path_factory
):
    guarded, other = HOSTS[:2]
    check = {"caCertificateRefs": [{"kind": "ConfigMap", "name": "clients"}]}
    policy = auth_policy("infra/clients", "Gateway/edge/l0", clientCertificate=check)
    certificates = (
        b.tls_secret("infra/cert", ca.issue_cert(*HOSTS)),
        b.ca_bundle("infra/clients", ca),
    )
    services = b.service("app", app.port), b.service("private", launch("private").port)
    stranger, member = trusting_client(ca), trusting_client(ca)
    ca.issue_cert("member.test").configure_cert(member)

    def serving(hosts, backend, *more):
        listeners = (b.listener(f"l{n}", 443, host, ["cert"]) for n, host in enumerate(hosts))
        routes = [b.route(host, b.rule("app"), host=host) for host in hosts[1:]]
        routes.append(b.route(guarded, b.rule(backend), host=guarded))
        objects = b.gateway(*listeners), certificates, services, routes, *more
        translated = Translated(*objects, bind=ferrule.address, port_offset=PORT_OFFSET)
        return translated.changes[xds_cache.resources]

    before, large = serving(HOSTS[:2], "app"), serving(HOSTS, "app")
    later = serving(HOSTS, "private", policy)
    edit = {key: new for key, new in later.items() if new != large.get(key)}
    servers, respond, publish_to = [], Ledger.respond, XdsServer.publish

    def interrupting(ledger, kind, update):
        if kind is XdsType.CHAIN and len(update) > 1:
            publish_to(servers[0], edit)
            edit.clear()
        return respond(ledger, kind, update)

    def story(publish, _):
        monkeypatch.setattr(Ledger, "respond", interrupting)
        with (
            Load(ferrule, other, port=443, sni=other, tls=stranger) as neighbours,
            Load(ferrule, guarded, port=443, sni=guarded, tls=stranger) as strangers,
        ):
            publish(large)
            ferrule.comes_to("private", guarded, port=443, sni=guarded, tls=member)
            eventually(lambda: 421 in strangers.outcomes)
            neighbours.runs_on()
        return set(neighbours.outcomes), set(strangers.outcomes)

    monkeypatch.setattr(
        XdsServer, "publish", lambda server, new: servers.append(server) or publish_to(server, new)
    )
    gateway, folder = ref("Gateway infra/edge"), tmp_path_factory.mktemp("envoy")
    neighbours, strangers = with_own_envoy(story, gateway, before, folder)
    assert neighbours == {"app"}
    assert "private" not in strangers
