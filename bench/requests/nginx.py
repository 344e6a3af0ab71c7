"""Debian's nginx: as a reverse proxy to compare with, and as a backend that outruns every proxy."""

import contextlib
from pathlib import Path

from bench.requests.measure import LOAD_CPU, PROXY_CPU, on_cpu
from bench.requests.proxies import Proxy
from bench.requests.traffic import BACKEND_PORT, certificate
from tests.support.nginx import running_nginx
from tests.support.waiting import eventually

NAME = "nginx"
LARGE_PATH = "/api/large"
_PORT_OFFSET = 16_000
_KEPT_ALIVE = "keepalive_requests 100000000;"  # as Envoy does
_BACKEND = """
    {kept_alive} sendfile on;
    server {{
        {listens}
        location / {{ return 200 ok; }}
        location = {path} {{ alias {file}; }}
    }}
"""
# Like Envoy, it passes a body on as it comes, and never by way of a file.
_PROXY = """
    {kept_alive}
    upstream app {{ server 127.0.0.1:{backend}; keepalive 256; {kept_alive} }}
    server {{
        listen 127.0.0.1:{http}; listen 127.0.0.1:{https} ssl http2; server_name {host};
        ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate {pem}; ssl_certificate_key {pem};
        location / {{
            proxy_pass http://app; proxy_http_version 1.1;
            proxy_set_header Host $host; proxy_set_header Connection "";
            proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
        }}
    }}
"""


@contextlib.contextmanager
def _running(cpu, folder, http):
    """Yields its process id."""
    with contextlib.ExitStack() as stack:
        with on_cpu(cpu):
            stack.enter_context(running_nginx(Path, folder, http))
        yield int(eventually((folder / "nginx.pid").read_text))


def backend(folder, addresses):
    folder.mkdir()
    (file := folder / "large").write_bytes(bytes(2**20))
    listens = " ".join(f"listen {address}:{BACKEND_PORT};" for address in addresses)
    http = _BACKEND.format(kept_alive=_KEPT_ALIVE, listens=listens, path=LARGE_PATH, file=file)
    return _running(LOAD_CPU, folder, http)


@contextlib.contextmanager
def proxy(folder, host):
    folder.mkdir()
    certificate(host).private_key_and_cert_chain_pem.write_to_path(pem := folder / "site.pem")
    ports = {"http": _PORT_OFFSET + 80, "https": _PORT_OFFSET + 443, "backend": BACKEND_PORT}
    http = _PROXY.format(kept_alive=_KEPT_ALIVE, host=host, pem=pem, **ports)
    with _running(PROXY_CPU, folder, http) as pid:
        yield Proxy(pid, "127.0.0.1", _PORT_OFFSET, host)
