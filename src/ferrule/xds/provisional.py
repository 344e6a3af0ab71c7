"""What a running proxy keeps while a starting controller waits for an OIDC provider.

A provisional route table closes some routes only because their provider has not answered yet. A
proxy that another controller configured may be serving them, so it keeps its own version of that
table for a while. What must follow the table waits with it, and all else is sent. No I/O.
"""

from collections.abc import Collection, Mapping

from ferrule.envoy.resource import CLIENT_CAS_PREFIX, XdsResource, XdsType

KEEP_SECONDS = 5


def kept_tables(tables: Mapping[str, XdsResource], held: Mapping[str, str]) -> set[str]:
    """The provisional tables that differ from the proxy's versions."""
    provisional = (table for table in tables.values() if table.is_provisional)
    return {table.name for table in provisional if held.get(table.name) != table.version}


def must_wait(kind: XdsType, name: str, new: XdsResource | None, kept: Collection[str]) -> bool:
    """Whether a change would replace a kept table, or comes after the tables in a round."""
    match kind:
        case XdsType.ROUTES:
            return name in kept
        case XdsType.SCOPE:
            return new is None or any(table in kept for _, table in new.needs)
        case XdsType.SECRET:
            return name.startswith(CLIENT_CAS_PREFIX)
        case XdsType.LISTENER:
            return not (new and new.is_internal)
        case XdsType.CLUSTER:
            return new is None
    return kind is XdsType.CHAIN
