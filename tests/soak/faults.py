"""The controller dies or is cut off, and things change meanwhile."""

from tests.cluster.cuts import API_PORT, DROP, RESET, XDS_PORT, cut
from tests.kube.site import metric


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
    first, second = (cut(stage.process(proxy.pod), XDS_PORT, RESET) for proxy in stage.proxies)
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
    with cut(stage.process(stage.controller), API_PORT, verdict):
        _change_unseen(stage, load, *stage.proxies)
        stage.tally.awaits("the controller notices", until)
    _catch_up(stage, load)


def _cut_off_a_proxy(stage, load, verdict, until=lambda: True):
    lost, kept = stage.random.sample(stage.proxies, 2)
    with cut(stage.process(lost.pod), XDS_PORT, verdict):
        _change_unseen(stage, load, lost)
        stage.churn.arrives(kept)
        stage.tally.awaits("the controller notices", until)
    _catch_up(stage, load)


def reset_the_api_server_connections(stage, load):
    _cut_off_the_api_server(stage, load, RESET)


def silence_the_api_server(stage, load):
    _cut_off_the_api_server(stage, load, DROP)


def silence_the_api_server_until_the_lease_is_lost(stage, load):
    _cut_off_the_api_server(stage, load, DROP, lambda: not _gauge(stage, "ferrule_leader"))


def reset_a_proxys_connection(stage, load):
    _cut_off_a_proxy(stage, load, RESET)


def silence_a_proxy(stage, load):
    _cut_off_a_proxy(stage, load, DROP)


def silence_a_proxy_until_it_is_given_up(stage, load):
    _cut_off_a_proxy(stage, load, DROP, lambda: _connected(stage) < 2)
