"""The built-in grid of a calibration: generated models that hold the common operators over a range of sizes."""

from collections.abc import Callable
from functools import partial

from app.models.tflite import networks
from app.models.tflite.grid import backbones, unweighted, weighted
from app.models.tflite.grid.network import HYBRID, Network

_PLAIN = "float32", "int8", "uint8"

NETWORKS: dict[str, Callable[[], bytes]] = {
    f"grid/{dtype}/{side}": partial(backbones.backbone, dtype, side)
    for side in backbones.PLANS
    for dtype in (*_PLAIN, HYBRID)
}
"""They are built like real models, so their whole times show what an operator costs among others."""
GRID: dict[str, Callable[[], bytes]] = {
    **NETWORKS,
    **{f"grid/{dtype}/weighted": partial(weighted.assorted, dtype) for dtype in (*_PLAIN, HYBRID)},
    **{f"grid/{dtype}/unweighted": partial(unweighted.assorted, dtype) for dtype in _PLAIN},
}


def reference_networks() -> list[bytes]:
    """Stored calibrations depend on these networks, so they must not change."""
    return [networks.mobilenet(int8=int8, size=64) for int8 in (False, True)]


def doubling(dtype: str, elements: int) -> bytes:
    """One ADD, which nearly every device takes."""
    net = Network(dtype)
    x = net.input([1, max(elements // 1024, 1), min(elements, 1024) // 4, 4])
    net.apply("ADD", [x, x], options="AddOptions")
    return net.build()
