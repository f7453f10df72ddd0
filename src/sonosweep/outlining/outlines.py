"""A structure's outlines on the frames, with the doubt about them."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools, Ints
from sonosweep.core.findings import Finding
from sonosweep.volume.labels.labels import EdgeDoubt, Structure
from sonosweep.volume.volumetry.sections import Outline


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Outlines:
    """One structure's outline on each frame that shows it.

    Attributes
    ----------
    shape
        Rows and columns of a frame.
    pieces
        The outlines in the order of their frames, each cut to its box.
    edge_sd_mm
        How far all of them together may lie inside or outside the true edge.
    findings
        What is doubtful about the edge.
    """

    shape: tuple[int, int]
    pieces: tuple[Outline, ...]
    edge_sd_mm: float
    findings: tuple[Finding, ...] = ()

    def __repr__(self) -> str:
        return f"<Outlines: {len(self.pieces)} frames, {self.edge_sd_mm:.2g} mm in doubt>"

    @property
    def frames(self) -> Ints:
        """The rising numbers of the frames that have an outline."""
        return np.array([each.frame for each in self.pieces], np.int64)

    def mask(self, frame: int) -> Bools:
        """The structure's pixels in a frame, at the frame's size; none if it has no outline."""
        mask = np.zeros(self.shape, bool)
        for each in self.pieces:
            if each.frame == frame:
                mask[each.window] = each.mask
        return mask

    def structure(self, label: int, name: str | None = None) -> Structure:
        """The outlines as a label to measure or to save."""
        doubt = EdgeDoubt(self.edge_sd_mm, self.findings)
        return Structure(label, name, list(self.pieces), doubt=doubt)
