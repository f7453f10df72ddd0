"""The solid whose surface best follows the edges.

It minimises the integral of `price - edge . normal` over its surface, where `edge` is a field of
vectors no longer than 1 that point out of the structure. Surface on a clear edge pays for itself,
and any other costs. So the solid takes in whatever is walled on enough of its sides, a lumen as
well as a ball, and spans a gap in its wall as a soap film does. Nothing pushes it outwards.

As a total variation the problem is convex, and Chambolle and Pock's method solves it.
"""

import numpy as np

from sonosweep.core.arrays import Bools, Singles
from sonosweep.core.kernels import kernel

_ROUNDS = 110  # a change travels a voxel in a few, and no solid is many voxels thick
_STEP = np.float32(12**-0.5)  # 1 / the norm of the gradient in 3D


def best_solid(
    edge: Singles, price: float, toll: Singles, start: Bools, least: Bools, most: Bools
) -> Bools:
    """The best solid that holds `least` and lies within `most`.

    `edge` is (3, z, y, x); its parts lie between each voxel and the next along that axis.
    Each voxel that the solid holds costs its `toll`.
    """
    shares = start.astype(np.float32)
    bounds = least.astype(np.float32), (most | least).astype(np.float32)
    _minimise(shares, np.ascontiguousarray(edge), np.float32(price), toll, *bounds)
    return shares > 0.5


@kernel
def _minimise(
    u: Singles, edge: Singles, price: np.float32, toll: Singles, low: Singles, high: Singles
) -> None:
    """The voxels on the faces of the box stay as they are."""
    depth, height, width = u.shape
    ahead, flow = u.copy(), np.zeros_like(edge)
    for _ in range(_ROUNDS):
        for z in range(depth - 1):
            for y in range(height - 1):
                here, deeper, lower = ahead[z, y], ahead[z + 1, y], ahead[z, y + 1]
                pz, py, px = flow[0, z, y], flow[1, z, y], flow[2, z, y]
                ez, ey, ex = edge[0, z, y], edge[1, z, y], edge[2, z, y]
                for x in range(width - 1):  # the flow stays within `price` of the edge's vector
                    a = pz[x] - ez[x] + _STEP * (deeper[x] - here[x])
                    b = py[x] - ey[x] + _STEP * (lower[x] - here[x])
                    c = px[x] - ex[x] + _STEP * (here[x + 1] - here[x])
                    keep = price / max(np.sqrt(a * a + b * b + c * c), price)
                    pz[x], py[x], px[x] = ez[x] + a * keep, ey[x] + b * keep, ex[x] + c * keep
        for z in range(1, depth - 1):
            for y in range(1, height - 1):
                pz, py, px = flow[0, z, y], flow[1, z, y], flow[2, z, y]
                before, above = flow[0, z - 1, y], flow[1, z, y - 1]
                now, then, least, most = u[z, y], ahead[z, y], low[z, y], high[z, y]
                owed = toll[z, y]
                for x in range(1, width - 1):
                    outflow = pz[x] - before[x] + py[x] - above[x] + px[x] - px[x - 1]
                    new = min(max(now[x] + _STEP * (outflow - owed[x]), least[x]), most[x])
                    then[x], now[x] = new + new - now[x], new
