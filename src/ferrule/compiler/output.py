from ferrule.envoy.resource import Kind, Resource
from ferrule.incremental import Entry, Output
from ferrule.ref import Ref

# By gateway, kind and name.
resources: Output[tuple[Ref, Kind, str], Resource] = Output()


def serve(gateway: Ref, resource: Resource) -> Entry:
    return resources.entry((gateway, resource.kind, resource.name), resource)
