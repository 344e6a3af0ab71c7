"""A program that resolves a kubeconfig, credential plugins included, and prints the result.

The client library takes 40 MB to import, so it gets a process of its own that ends at once.
"""

import asyncio
import json
import os
import sys

from ferrule.heap import long_lived

with long_lived():
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config import load_kube_config


async def _resolve(file: str, context: str, folder: str) -> None:
    found = Configuration()
    await load_kube_config(file or None, context or None, found, temp_file_path=folder)
    resolved = {
        "server": found.host,
        "authorization": found.api_key.get("BearerToken"),
        "ca_file": found.ssl_ca_cert,
        "certificate_file": found.cert_file,
        "key_file": found.key_file,
        "verify": found.verify_ssl,
        "server_name": found.tls_server_name,
        "proxy": found.proxy,
    }
    print(json.dumps(resolved), flush=True)
    os._exit(0)  # or the library would delete its key files, which the caller has yet to read


if __name__ == "__main__":
    try:
        asyncio.run(_resolve(*sys.argv[1:]))
    except Exception as error:
        # The library quotes a faulty entry whole, with its credentials.
        cause = str(error).partition("{")[0].rstrip("/")
        print(json.dumps({"error": " ".join(cause.split())}))
