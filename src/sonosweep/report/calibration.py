"""A picture of a probe's decorrelation curves and densities."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from sonosweep.probe.probe import Probe
from sonosweep.probe.psd import PsdModel
from sonosweep.report.figures import png_bytes


def probe_picture(probe: Probe) -> bytes:
    """A PNG of the curves beside what was observed, their width over depth, and the densities."""
    figure = Figure((13, 4), dpi=100)
    figure.subplots_adjust(0.05, 0.13, 0.99, 0.92, wspace=0.22)
    draw_probe(probe, figure)
    return png_bytes(figure)


def draw_probe(probe: Probe, figure: FigureBase) -> None:
    """As `probe_picture`, in an empty figure."""
    curves, widths, densities = figure.subplots(1, 3)
    curve, observed = probe.model.curve, probe.fit.observed
    distances_mm = np.linspace(0, 1.2 * probe.range_mm[1], 100)
    # The rows run through the distances of one band of depth after another. Two may be equal.
    for band in np.split(observed, np.flatnonzero(np.diff(observed[:, 1]) < -1e-6) + 1):
        # Far out, only a band's wider beams still correlate, so the curve follows their depth.
        depths_mm = np.interp(distances_mm, band[:, 1], band[:, 0])
        (line,) = curves.plot(
            distances_mm,
            curve.correlation(distances_mm, depths_mm),
            label=f"depth about {np.median(band[:, 0]):.0f} mm",
        )
        curves.plot(band[:, 1], band[:, 2], ".", color=line.get_color())
    curves.axvspan(*probe.range_mm, color="0.93", zorder=0, label="measurable")
    curves.set(
        title="Curves and observed means", xlabel="distance (mm)", ylabel="correlation", ylim=(0, 1)
    )
    curves.legend()
    widths.plot(curve.depths_mm, curve.half_width_mm(curve.depths_mm), ".-")
    widths.set(
        title="Distance at half correlation",
        xlabel="depth along the beam (mm)",
        ylabel="mm",
        ylim=(0, 1.2 * curve.half_width_mm(curve.depths_mm).max()),
    )
    densities.set(
        title="Densities of a central patch",
        xlabel="intensity correlation",
        ylabel="density / its peak",
    )
    if probe.psd:
        _draw_densities(densities, probe.psd)


def _draw_densities(axes: Axes, model: PsdModel) -> None:
    patch = int(np.linalg.norm(model.corners_px - model.corners_px.mean(axis=0), axis=1).argmin())
    correlations = np.linspace(-0.3, 1, 1300)
    for index in range(0, len(model.distances_mm), max(1, len(model.distances_mm) // 6)):
        density = model.densities[patch, index]
        logs = density.log_density(correlations)
        label = f"{model.distances_mm[index]:.2f} mm, order {density.order}"
        axes.plot(correlations, np.exp(logs - logs.max()), label=label)
    axes.set_ylim(0, 1.45)
    axes.legend(fontsize="small", ncols=2, loc="upper center")
