"""The part of a frame that holds echoes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Bools, Floats


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Region:
    """The scanned pixels of a sweep, and where its beams come from.

    Parameters
    ----------
    mask
        True on the scanned pixels: (rows, cols).
    mm_from_px
        The 2 x 2 matrix from (col, row) to frame space.
    shape
        "rectangle", "trapezoid", "fan" or "custom".
    apex_mm
        The point in frame space from which the beams spread, or None where they run parallel down
        the columns.

    Examples
    --------
    >>> Region(mask=np.ones((21, 41), bool), mm_from_px=0.5 * np.eye(2)).centre_mm.round(6)
    array([10.,  5.,  0.])
    """

    mask: Bools
    mm_from_px: Floats
    shape: str = "custom"
    apex_mm: tuple[float, float] | None = None

    def __repr__(self) -> str:
        return f"<Region: {self.shape}, {np.count_nonzero(self.mask)} pixels>"

    @cached_property
    def box_px(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the mask; right and bottom are just outside it."""
        cols, rows = np.flatnonzero(self.mask.any(axis=0)), np.flatnonzero(self.mask.any(axis=1))
        return int(cols[0]), int(rows[0]), int(cols[-1]) + 1, int(rows[-1]) + 1

    @cached_property
    def points_mm(self) -> Floats:
        """Some hundreds of points spread evenly over the region, in frame space: (points, 3)."""
        pixels = np.argwhere(self.mask)[:, ::-1]
        golden = (np.arange(400) * (5**0.5 - 1) / 2) % 1  # does not resonate with the row length
        chosen = pixels[(np.sort(golden) * len(pixels)).astype(int)]
        spread = chosen - chosen.mean(axis=0) + pixels.mean(axis=0)
        return np.column_stack([spread @ self.mm_from_px.T, np.zeros(len(spread))])

    @property
    def is_upside_down(self) -> bool:
        """Whether the beams spread upwards, from a probe below the picture."""
        return self.apex_mm is not None and bool(self.apex_mm[1] > self.centre_mm[1])

    @property
    def centre_depth_mm(self) -> float:
        """The centroid's y from the edge at the probe's face; negative in a picture upside down."""
        row = self.box_px[3] - 1 if self.is_upside_down else self.box_px[1]
        return float(self.centre_mm[1] - row * self.mm_from_px[1, 1])

    @property
    def centre_mm(self) -> Floats:
        """The centroid of the region in frame space: (3,)."""
        return np.asarray(self.points_mm.mean(axis=0))
