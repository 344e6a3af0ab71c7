"""The `contour` settings in force for a Gateway."""

from ferrule.core.ref import Ref
from ferrule.incremental import World, derived
from ferrule.resources.contour.settings import ContourSettings
from ferrule.translate.base.gateway_config import configs_of


@derived
def contour_config_of(world: World, gateway: Ref) -> tuple[Ref, ContourSettings] | None:
    """The `contour` settings in force, and their GatewayConfig.

    The class's replace the Gateway's entirely, so that a Gateway cannot drop a guard in them.
    """
    layers = reversed(configs_of(world, gateway).layers)
    return next(((it.ref, it.spec.contour) for it in layers if it.spec.contour), None)


def contour_settings_of(world: World, gateway: Ref) -> ContourSettings:
    configured = contour_config_of(world, gateway)
    return configured[1] if configured else ContourSettings()
