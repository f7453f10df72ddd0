"""How far a found surface may lie off the true edge, and when it means nothing."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Bools
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.outlining.growth import PRICE, Field, spread
from sonosweep.outlining.guide import Guide
from sonosweep.outlining.surface import Surface


@dataclass(frozen=True)
class Doubt:
    """The deviation of the whole edge, the findings, and the reason to refuse it or ""."""

    sd_mm: float
    findings: tuple[Finding, ...]
    refusal: str


def judge(guide: Guide, field: Field, solid: Bools, surface: Surface) -> Doubt:
    """Weigh the blur of the edge, its gaps, and how much the solid depends on the price."""
    voxel_mm = field.grid.voxel_mm
    unclear = float(np.mean(surface.clarity < 0.35))
    volume = np.count_nonzero(solid & field.scanned)
    radius_mm = 3 * volume / len(surface.clarity) * voxel_mm
    other = [
        np.count_nonzero(spread(field, solid, PRICE * k, 2) & field.scanned) / volume - 1
        for k in (0.88, 1.12)
    ]
    swing = max(map(abs, other))
    sd_mm = float(
        np.linalg.norm(
            [0.25 * surface.blur_mm.mean(), 0.4 * radius_mm * unclear**1.5, radius_mm * swing / 6]
        )
    )
    findings: tuple[Finding, ...] = ()
    if unclear > 0.25 or swing > 0.3:
        findings = (
            Finding(
                FindingCode.UNCLEAR_EDGE,
                f"{unclear:.0%} of its surface has no clear edge.",
                "Look at the outlines and correct them.",
            ),
        )
    return Doubt(sd_mm, findings, "Most of its surface has no edge" if unclear > 0.5 else "")
