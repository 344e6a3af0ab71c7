"""Policies share a provider's document, and no provider holds up another."""

import asyncio
import json
import socket
import threading

import pytest

from ferrule.discovery import Discovery
from ferrule.discovery.fetching import FetchError, parse_provider
from ferrule.translate.policies.oidc import Provider, discovery_requests, providers
from tests.support.auth.builders import secret, site
from tests.support.auth.servers import Document
from tests.support.builders import ca_bundle, gateway, service, trusting
from tests.support.worlds import Translated


def document(issuer):
    endpoints = {"authorization_endpoint": f"{issuer}/login", "token_endpoint": f"{issuer}/token"}
    return json.dumps({"issuer": issuer} | endpoints)


def login(name, issuer, **more):
    client = {"clientID": name, "clientSecretRef": {"name": "client"}}
    return site(name, oidc={"issuer": issuer, **client, **more})


def discover(*objects, awaited=None, restored=None):
    """Returns the documents to keep, and each policy's answer once the awaited ones have theirs."""
    client = secret("shop/client", {"client-secret": "hush"})
    translated = Translated([gateway(), service("shop/app", 1), client, *objects])
    requests = translated.changes[discovery_requests]

    def answers():
        return {
            each.consumer.owner.name: providers.get(translated.world, each) for each in requests
        }

    async def run():
        answered = asyncio.Event()
        discovery = Discovery(translated.world, answered.set)
        discovery.restore(restored or {})
        discovery.take(translated.changes)
        running = asyncio.create_task(discovery.run())
        async with asyncio.timeout(10):
            while not all(answers()[name] for name in awaited or answers()):
                await answered.wait()
                answered.clear()
        running.cancel()
        return discovery.known, answers()

    return asyncio.run(run())


@pytest.fixture
def provider(launch):
    server = launch("provider", kind=Document)
    server.issuer = f"http://127.0.0.1:{server.port}"
    return server.serves(document(server.issuer))


def test_many_policies_cause_one_fetch(provider):
    _, answers = discover([login(f"site-{number}", provider.issuer) for number in range(50)])
    assert [answer.issuer for answer in answers.values()] == [provider.issuer] * 50
    assert len(provider.requests) == 1


def test_a_policy_gets_no_document_that_only_anothers_ca_vouched_for(launch, ca, other_ca):
    server = launch("secure", ca.issue_cert("server.test"), kind=Document)
    issuer = f"https://127.0.0.1:{server.port}"
    server.serves(document(issuer))
    _, answers = discover(
        [ca_bundle("shop/right", ca), ca_bundle("shop/wrong", other_ca)],
        [login(name, issuer, tls={"validation": trusting(name)}) for name in ("right", "wrong")],
    )
    assert isinstance(answers["right"], Provider)
    assert "certificate is refused" in answers["wrong"]


def test_issuers_whose_names_hang_delay_no_other(provider, monkeypatch):
    resolve, release = socket.getaddrinfo, threading.Event()

    def hanging(host, *arguments, **options):
        if host.startswith("dead-"):
            release.wait()
            raise socket.gaierror
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", hanging)
    dead = [login(f"dead-{number}", f"http://dead-{number}.test") for number in range(60)]
    try:
        _, answers = discover(dead, login("well", provider.issuer), awaited=["well"])
    finally:
        release.set()
    assert isinstance(answers["well"], Provider)


def test_a_kept_document_stands_in_for_a_provider_that_is_down(provider):
    kept, before = discover(login("shop", provider.issuer))
    provider.answer = (500, {}, b"")
    assert "answered 500" in discover(login("shop", provider.issuer))[1]["shop"]
    assert discover(login("shop", provider.issuer), restored=kept)[1] == before


def test_the_placeholder_for_a_tenant_stands_only_for_the_first_segment():
    anyone = document("https://id.test/{tenantid}/v2.0").encode()
    assert parse_provider(anyone, "https://id.test/common/v2.0")
    for other in ("https://other.test/common/v2.0", "https://id.test/a/b/v2.0"):
        with pytest.raises(FetchError, match="another issuer"):
            parse_provider(anyone, other)
