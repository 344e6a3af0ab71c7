"""The controller dies or is cut off, and things change meanwhile."""

import subprocess
from contextlib import contextmanager

from tests.kube.site import metric

_XDS_PORT, _API_PORT = 9910, 443
_RESET, _DROP = "reject with tcp reset", "drop"


@contextmanager
def _cut(stage, pod, port, verdict):
    """Within that Pod's own network."""
    network = f"--net=/proc/{stage.process(pod).pid}/ns/net"

    def nft(script):
        subprocess.run(["nsenter", network, "nft", "--file=-"], input=script, text=True, check=True)

    nft(f"""
        add table ip soak
        add chain ip soak sent {{ type filter hook output priority 0; }}
        add chain ip soak received {{ type filter hook input priority 0; }}
        add rule ip soak sent tcp dport {port} tcp flags & rst == 0 {verdict}
        add rule ip soak received tcp sport {port} tcp flags & rst == 0 {verdict}
    """)
    try:
        yield
    finally:
        nft("delete table ip soak")


def _gauge(stage, name):
    return metric(f"{stage.controller_address}:9900", name)


def _connected(stage):
    return _gauge(stage, "ferrule_proxies")


def _change_unseen(stage, load, *deaf):
    stage.churn.stir()
    load.runs_on(10)
    assert not any(map(stage.churn.is_marked, deaf)), "the fault had no effect"


def _catch_up(stage, load):
    with load.hurried():
        stage.churn.arrives()


def reconnect(stage):
    """Has both proxies make a new connection to the controller, and take a change over it."""
    first, second = (_cut(stage, proxy.pod, _XDS_PORT, _RESET) for proxy in stage.proxies)
    with first, second:
        stage.churn.mark()
        stage.tally.awaits("both are disconnected", lambda: _connected(stage) == 0)
    stage.churn.arrives()


def kill_the_controller(stage, load):
    stage.churn.stir()  # some of these are on their way
    stage.process(stage.controller).kill()
    stage.churn.edit()
    _catch_up(stage, load)


def _cut_off_the_api_server(stage, load, verdict, until=lambda: True):
    with _cut(stage, stage.controller, _API_PORT, verdict):
        _change_unseen(stage, load, *stage.proxies)
        stage.tally.awaits("the controller notices", until)
    _catch_up(stage, load)


def _cut_off_a_proxy(stage, load, verdict, until=lambda: True):
    lost, kept = stage.random.sample(stage.proxies, 2)
    with _cut(stage, lost.pod, _XDS_PORT, verdict):
        _change_unseen(stage, load, lost)
        stage.churn.arrives(kept)
        stage.tally.awaits("the controller notices", until)
    _catch_up(stage, load)


def reset_the_api_server_connections(stage, load):
    _cut_off_the_api_server(stage, load, _RESET)


def silence_the_api_server(stage, load):
    _cut_off_the_api_server(stage, load, _DROP)


def silence_the_api_server_until_the_lease_is_lost(stage, load):
    _cut_off_the_api_server(stage, load, _DROP, lambda: not _gauge(stage, "ferrule_leader"))


def reset_a_proxys_connection(stage, load):
    _cut_off_a_proxy(stage, load, _RESET)


def silence_a_proxy(stage, load):
    _cut_off_a_proxy(stage, load, _DROP)


def silence_a_proxy_until_it_is_given_up(stage, load):
    _cut_off_a_proxy(stage, load, _DROP, lambda: _connected(stage) < 2)
