"""The one expression that Envoy evaluates for every request, which picks its route table.

The result is a list in a private header, such as `reset,80/17`. The first item is what the request
may be retried on, and the second is the key of its scope. To refuse a request, the expression puts
the key of a refusing table in second place. All this shares one expression, since each filter or
further expression on a request's path costs several percent of Envoy's CPU.
"""

from typing import Any

from ferrule.envoy import retries, shards
from ferrule.envoy.headers import SHARD_HEADER
from ferrule.envoy.resource import FROM_ADS_PATIENTLY
from ferrule.urls.ambiguity import AMBIGUOUS_PATH, SOUND_HOST, SOUND_METHOD

_SECOND_ITEM = {"name": SHARD_HEADER, "element_separator": ",", "index": 1}
SCOPED_ROUTES: dict[str, Any] = {
    "name": "shards",
    "scope_key_builder": {"fragments": [{"header_value_extractor": _SECOND_ITEM}]},
    "rds_config_source": FROM_ADS_PATIENTLY,
    "scoped_rds": {"scoped_rds_config_source": FROM_ADS_PATIENTLY},
}
# The regex for a longer name could exceed the limit on the size of a regex in CEL.
_LONGEST_COMPARED_NAME = 64
# With (?i), k and s would also match the Kelvin sign and the long s.
_LITERALS = str.maketrans({".": "[.]", "k": "(?-i:[kK])", "s": "(?-i:[sS])"})


def _spellings(hostname: str) -> str:
    """A regex for the name in either case, with any port. RE2 stores the name as one literal."""
    return f"(?i)^{hostname.translate(_LITERALS)}(?::[0-9]+)?$"


def header_format(port: int, hostname: str) -> str:
    """The format string of the header, on a connection that was made for `hostname`."""
    ambiguous, misdirected = (f"'none,{port}/{n}'" for n in (shards.AMBIGUOUS, shards.MISDIRECTED))
    is_safe = "||".join(f"request.method=='{method}'" for method in retries.SAFE_METHODS)
    by_method = (
        f"{is_safe}?'{retries.IF_SAFE}':request.method.matches('{SOUND_METHOD}')?'none':{ambiguous}"
    )
    if shards.is_exact_name(hostname) and len(hostname) <= _LONGEST_COMPARED_NAME:
        # No other host is served here, so there is nothing to hash. That halves a chain's memory.
        is_own = f"request.host=='{hostname}'||request.host.matches('{_spellings(hostname)}')"
        by_host, shard = f"{is_own}?({by_method}):{misdirected}", str(shards.shard_of(hostname))
    else:
        by_host = f"request.host.matches('{SOUND_HOST}')?({by_method}):{ambiguous}"
        shard = f"%CEL({shards.EXPRESSION})%"
    checks = f"request.url_path.matches('{AMBIGUOUS_PATH}')?{ambiguous}:{by_host}"
    return f"%CEL({checks})%,{port}/{shard}"
