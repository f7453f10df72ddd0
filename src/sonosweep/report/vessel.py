"""A vessel's diameter and area along its centreline."""

import numpy as np
from matplotlib.figure import FigureBase

from sonosweep.core.uncertainty import Z_95
from sonosweep.volume.volumetry.vessel import Vessel

_LINE, _WAIST = "#1f5fa8", "#c63d32"


def draw_vessel(vessel: Vessel, figure: FigureBase) -> None:
    """Both curves with their 95% range, the usual size, and the narrowest place."""
    steps = np.diff(vessel.along_mm)
    gaps = np.flatnonzero(steps > 1.5 * steps.min()) + 1  # where the picture's edge cut the lumen
    along = np.insert(vessel.along_mm, gaps, np.nan)
    spread = Z_95 * np.outer([0, -1, 1], vessel.diameter_sd_mm)
    diameters = np.insert((vessel.diameter_mm + spread).clip(0), gaps, np.nan, axis=1)
    panels = (
        ("Diameter (mm)", 1.0, 1, vessel.narrowing_percent, vessel.narrowing_interval_percent),
        (
            "Area (mm²)",
            np.pi / 4,
            2,
            vessel.area_narrowing_percent,
            vessel.area_narrowing_interval_percent,
        ),
    )
    charts = figure.subplots(1, 2)
    for axes, (label, factor, power, percent, (low, high)) in zip(charts, panels, strict=True):
        value, *band = factor * diameters**power
        axes.plot(along, value, color=_LINE)
        axes.fill_between(along, *band, color=_LINE, alpha=0.15, linewidth=0, label="95% range")
        usual, least = factor * np.power(
            [vessel.usual_diameter_mm, vessel.least_diameter_mm], power
        )
        axes.axhline(usual, color="#566070", linestyle="--", linewidth=1, label="usual")
        axes.plot(vessel.narrowest_at_mm, least, "o", color=_WAIST, label="narrowest")
        axes.set(xlabel="Along the centreline (mm)", ylabel=label, ylim=(0, None))
        axes.set_title(f"Narrowed by {percent:.0f}% (95%: {low:.0f} to {high:.0f})", fontsize=11)
    charts[0].legend(frameon=False, loc="lower left", ncols=3)
