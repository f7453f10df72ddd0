"""Stretches of frames that have something in common."""

import numpy as np

from sonosweep.core.arrays import Bools


def runs(flags: Bools) -> list[tuple[int, int]]:
    """The start and stop of each run of true values.

    >>> runs(np.array([True, False, True, True]))
    [(0, 1), (2, 4)]
    """
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]
