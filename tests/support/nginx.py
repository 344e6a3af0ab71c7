"""A real nginx on loopback, to compare with."""

import contextlib
import subprocess

from tests.support.cluster.layout import TOOLS
from tests.support.waiting import eventually

_AROUND = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
  access_log off; client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path unused; scgi_temp_path unused; uwsgi_temp_path unused;
  {http}
}}
"""


@contextlib.contextmanager
def running_nginx(program, folder, http):
    """`program` is that fixture, and `http` the content of that block."""
    (folder / "nginx.conf").write_text(_AROUND.format(http=http))
    binary = program(TOOLS / "nginx/usr/sbin/nginx")
    with subprocess.Popen([binary, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: process.poll() is not None or (folder / "nginx.pid").exists())
            assert process.poll() is None
            yield
        finally:
            process.terminate()
