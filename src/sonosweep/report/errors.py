"""The errors of a set of poses along the sweep."""

from matplotlib.figure import Figure, FigureBase

from sonosweep.core.uncertainty import Z_95
from sonosweep.evaluation.comparison import Evaluation
from sonosweep.report.figures import png_bytes

_LINE, _BAND = "#1f5fa8", "#cfdcec"
_PARTS = ("Elevation error\n(mm)", "Tilt error\n(degrees)", "Yaw error\n(degrees)")


def errors_png(evaluation: Evaluation) -> bytes:
    """The error of each frame and its parts out of the plane, beside the stated uncertainty."""
    figure = Figure(figsize=(9.6, 8), dpi=100, layout="constrained")
    draw_errors(evaluation, figure)
    return png_bytes(figure)


def draw_errors(evaluation: Evaluation, figure: FigureBase) -> None:
    """As `errors_png`, in an empty figure."""
    frames, spreads = evaluation.frames, evaluation.out_of_plane_sd
    whole, *charts = figure.subplots(4, sharex=True)
    whole.plot(frames, evaluation.errors_mm, color=_LINE, label="actual")
    if evaluation.sd_mm is not None:
        whole.plot(frames, evaluation.sd_mm, "--", color="#566070", label="stated")
        whole.legend(frameon=False)
    whole.set(ylabel="Position error\n(mm, RMS)", ylim=(0, None), xlim=(frames[0], frames[-1]))
    whole.set_title(f"Mean error {evaluation.scores.error_mm:.3f} mm")
    for part, (chart, label) in enumerate(zip(charts, _PARTS, strict=True)):
        if spreads is not None:
            reach = Z_95 * spreads[:, part]
            chart.fill_between(frames, -reach, reach, color=_BAND, label="stated 95% range")
        chart.axhline(0, color="#aab2bd", linewidth=0.8)
        chart.plot(frames, evaluation.out_of_plane[:, part], color=_LINE)
        chart.set_ylabel(label)
    if spreads is not None:
        charts[0].legend(frameon=False)
    charts[-1].set_xlabel("Frame")
    figure.align_ylabels()
