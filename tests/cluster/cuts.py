"""Breaks a Pod's connections to one port, within the Pod's own network."""

import subprocess
from contextlib import contextmanager

API_PORT, XDS_PORT = 443, 9910
# Only a side that sends is reset. The other is told nothing.
RESET, DROP = "reject with tcp reset", "drop"


@contextmanager
def cut(process, port, verdict):
    def nft(script):
        command = ["nsenter", f"--net=/proc/{process.pid}/ns/net", "nft", "--file=-"]
        subprocess.run(command, input=script, text=True, check=True)

    nft(f"""
        add table ip cut
        add chain ip cut sent {{ type filter hook output priority 0; }}
        add chain ip cut received {{ type filter hook input priority 0; }}
        add rule ip cut sent tcp dport {port} tcp flags & rst == 0 {verdict}
        add rule ip cut received tcp sport {port} tcp flags & rst == 0 {verdict}
    """)
    try:
        yield
    finally:
        nft("delete table ip cut")
