"""What the user is told beside a verdict."""

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.findings import Finding, FindingCode

AMBIGUOUS = Finding(
    FindingCode.AMBIGUOUS,
    "The part fits nearly as well in more than one place.",
    "Use a larger part, mask the full image, or give --start, or --max-shift and --max-angle.",
)
NOT_FOUND = Finding(
    FindingCode.NOT_FOUND,
    "No place fits clearly better than the others.",
    "Check both pixel sizes or allow for them with --motion, and check that the full image shows "
    "the part.",
)
MIRRORED = Finding(
    FindingCode.MIRRORED,
    "The part's mirror image fits better than the part does.",
    "Check whether one image was flipped, or has left and right swapped in its header.",
)
TOO_LARGE = Finding(
    FindingCode.PART_TOO_LARGE,
    "The part is larger than the region searched.",
    "Name the part first, and check both pixel sizes and the bounds.",
)
MISSED = Finding(
    FindingCode.MISSED,
    "The random search missed the best place, which is given as the first rival.",
    "Give it more starts or tighter bounds, or use the default method.",
)
BETTER_ELSEWHERE = Finding(
    FindingCode.BETTER_ELSEWHERE,
    "The part fits better far from the start, at the place that is given as the first rival.",
    "Check the start or the landmarks, or leave them out.",
)


def partial_overlap(overlap: float) -> Finding:
    message = f"Only {overlap:.0%} of the part lies on known values of the full image."
    return Finding(FindingCode.PARTIAL_OVERLAP, message)


def stretched(factors: Floats) -> Finding:
    """`factors` are the principal stretches with which the part fits."""
    least, most = factors.min(), factors.max()
    even = most - least < 0.3 * np.abs(factors - 1).max()
    size = f"{factors.mean():.3f} times its size" if even else f"{least:.3f} to {most:.3f} times "
    return Finding(
        FindingCode.STRETCHED,
        f"The part fits clearly better at {size}{'' if even else 'its size, by direction'}.",
        f"Check both pixel sizes, or set --motion to {'similarity' if even else 'affine'}.",
    )
