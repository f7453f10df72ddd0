"""How far a sweep's own patches can be trusted, judged by how much they disagree.

Tissue that decorrelates faster at one side looks like a turn, and nothing in a plane fit shows it.
But tissue has no liking for planes: its curved patterns are about as strong as its flat ones, and
those do show, in what the fit leaves over.
"""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools, Floats
from sonosweep.tracking.fusion import Fusion

_BLOCK_RANGES = 4  # a block of travel is this many times the farthest measurable distance


@dataclass(frozen=True)
class Unevenness:
    """Relative errors of distance in patterns over the frame that have an RMS of 1.

    `bias` is steady along the sweep, with one value down the beams and one across them. `wander` is
    random, in square-root millimetres: its mean over a travel of L mm is `wander / sqrt(L)`.
    """

    bias: Floats
    wander: float


def travel_blocks(travel_mm: Floats, far_mm: float, most: int = 64) -> Bools:
    """Split steps into blocks of equal travel, long enough to be independent: (blocks, steps)."""
    count = int(np.clip(travel_mm.sum() / (_BLOCK_RANGES * far_mm), 2, most))
    block = np.minimum(np.cumsum(travel_mm) / (travel_mm.sum() + 1e-9) * count, count - 1)
    return np.asarray(block.astype(int) == np.arange(count)[:, None])


def find_unevenness(
    fusion: Fusion, depths_mm: Floats, across_mm: Floats, far_mm: float
) -> Unevenness:
    """Project the patches' misfits, block by block, on the quadratic and cubic patterns."""
    travel_mm = np.concatenate([[0], abs(fusion.steps[:, 0])])
    members = travel_blocks(travel_mm, far_mm)
    count = len(members)
    misfit, weight = members @ fusion.misfit, members @ fusion.weight

    root = np.sqrt(fusion.weight.sum(axis=0) / (fusion.weight.sum() + 1e-12))
    y, x = ((values - values.mean()) / (values.std() + 1e-9) for values in (depths_mm, across_mm))
    flat, down, across = [x**0, x, y], [y * y, y**3], [x * x, x * y, x**3]
    patterns = np.linalg.qr((np.array(flat + down + across) * root).T)[0][:, 3:]
    relative = misfit / (0.8 * weight + 0.2 * weight.mean(axis=0) + 1e-12)
    strengths = np.zeros((count, 5))
    strengths[:, : patterns.shape[1]] = (relative * root) @ patterns

    # Blocks tell a random error about equally well in every pattern, so all five are pooled.
    variance = strengths.var(axis=0, ddof=1).mean()
    steady = strengths.mean(axis=0) ** 2
    bias = np.sqrt((np.array([steady[:2].mean(), steady[2:].mean()]) - variance / count).clip(0))
    return Unevenness(bias, float(np.sqrt(variance * travel_mm.sum() / count)))
