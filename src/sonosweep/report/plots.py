"""What each value's `plot()` draws. Frames pass through `Shareable`, so that no text shows."""

from functools import singledispatch
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from numpy.typing import NDArray

from sonosweep.core.errors import InputError
from sonosweep.core.geometry import invert, point_jacobian, rotvec_translation_from_pose
from sonosweep.core.image import Image
from sonosweep.core.runs import runs
from sonosweep.core.sharing import Shareable
from sonosweep.core.status import FrameStatus
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.core.uncertainty import Z_95
from sonosweep.evaluation.comparison import Evaluation
from sonosweep.probe.probe import Probe
from sonosweep.registration.result import Location
from sonosweep.report.batch import Batch
from sonosweep.report.calibration import draw_probe
from sonosweep.report.charts import STATUS_COLOURS
from sonosweep.report.errors import draw_errors
from sonosweep.report.figures import GREYS, png_bytes
from sonosweep.report.overlay import draw_overlay, overlay_rows, without_text
from sonosweep.report.vessel import draw_vessel
from sonosweep.screen.region import find_region
from sonosweep.volume.volume import Volume
from sonosweep.volume.volumetry.measure import LabelVolume
from sonosweep.volume.volumetry.result import MeasureResult
from sonosweep.volume.volumetry.vessel import Vessel

_FRAMES_SHOWN = 4
_WIDTH_IN, _ROW_IN = 12.5, 3.6
_VERDICT_COLOURS = {"good": "tab:green", "caution": "tab:orange", "poor": "tab:red"}


class _ShownFigure(Figure):
    """A figure that a notebook shows although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        return png_bytes(self)


def plot(values: object, figure: Figure | None = None) -> Figure:
    """Draw a value, or a list of them one below the other."""
    each = values if isinstance(values, list) else [values]
    heights = [_height_in(value) for value in each]
    figure = figure or _ShownFigure(figsize=(_WIDTH_IN, sum(heights)))
    figure.set_layout_engine("constrained")
    parts = figure.subfigures(len(each), squeeze=False, height_ratios=heights)[:, 0]
    with rc_context({"text.parse_math": False}):  # names from files are not formulae
        for value, part in zip(each, parts, strict=True):
            _draw(value, part if len(each) > 1 else figure)
    return figure


def _height_in(value: object) -> float:
    if isinstance(value, Batch | MeasureResult):
        return 1.5 + 0.3 * len(value if isinstance(value, Batch) else value.table())
    if isinstance(value, Location) and value.images:
        return _ROW_IN * overlay_rows(value.images[0])
    return 2 * _ROW_IN if isinstance(value, Evaluation) else _ROW_IN


@singledispatch
def _draw(value: object, figure: FigureBase) -> None:
    raise NotImplementedError(type(value))


_draw.register(Probe, draw_probe)
_draw.register(Evaluation, draw_errors)
_draw.register(Vessel, draw_vessel)


@_draw.register
def _draw_label(label: LabelVolume, figure: FigureBase) -> None:
    assert label.vessel
    draw_vessel(label.vessel, figure)
    figure.suptitle(label.title)


@_draw.register
def _draw_sweep(sweep: Sweep, figure: FigureBase) -> None:
    region = find_region(sweep)
    shareable, (left, top, right, bottom) = Shareable(sweep.frames, region), region.box_px
    numbers = np.unique(np.linspace(0, len(sweep) - 1, _FRAMES_SHOWN).round().astype(int))
    panels = figure.subplots(1, len(numbers), sharey=True, squeeze=False)[0]
    spacing, unit = sweep.spacing_mm or (1.0, 1.0), "mm" if sweep.spacing_mm else "pixels"
    for axes, number in zip(panels, numbers, strict=True):
        shown = np.where(shareable.mask(number), sweep.frames[number], np.nan)
        _show(axes, shown[top:bottom, left:right], spacing, (0, 255), (left, top))
        axes.set(title=f"Frame {number}", xlabel=f"x ({unit})")
    panels[0].set_ylabel(f"y ({unit})")


@_draw.register
def _draw_image(image: Image, figure: FigureBase) -> None:
    """The middle planes along the image's own axes, measured from its first pixel."""
    stack = image.array.reshape(-1, *image.shape[-2:])
    z, y, x = (side // 2 for side in stack.shape)
    planes = {(0, 1): stack[z]}
    if len(stack) > 1:
        planes |= {(2, 1): stack[:, :, x].T, (0, 2): stack[:, y]}
    shown = [
        np.where(plane > 0, plane, np.nan)
        if isinstance(image, Volume)
        else without_text(Image(plane, np.eye(3))).array
        for plane in planes.values()
    ]
    known = np.concatenate([plane[np.isfinite(plane)] for plane in shown])
    limits = np.percentile(known, (0.1, 99.9)) if len(known) else (0, 1)
    names = ("x", "y", "z") if len(stack) > 1 else ("Across", "Down")
    panels = figure.subplots(1, len(planes), squeeze=False)[0]
    for axes, (across, down), plane in zip(panels, planes, shown, strict=True):
        _show(axes, plane, image.spacing_mm[[across, down]], limits)
        axes.set(xlabel=f"{names[across]} (mm)", ylabel=f"{names[down]} (mm)")
    if isinstance(image, Volume) and not image.mirror_settled:
        figure.suptitle("May be mirrored")


def _show(
    axes: Axes, plane: NDArray[Any], spacing: Any, limits: Any, corner: tuple[int, int] = (0, 0)
) -> None:
    left, top = (np.array(corner) - 0.5) * spacing
    right, bottom = np.array([left, top]) + np.multiply(plane.shape[::-1], spacing)
    axes.imshow(plane, GREYS, vmin=limits[0], vmax=limits[1], extent=(left, right, bottom, top))


@_draw.register
def _draw_trajectory(trajectory: Trajectory, figure: FigureBase) -> None:
    """How the frames' centre moves and how they turn, along the first frame's axes."""
    poses = invert(trajectory.poses[0]) @ trajectory.poses
    shifts_mm = (trajectory.centres_mm - trajectory.centres_mm[0]) @ trajectory.poses[0, :3, :3]
    centre_mm = trajectory.region.centre_mm if trajectory.region else np.zeros(3)
    curves = (  # each with its derivative by a frame's error
        ("Shift (mm)", shifts_mm, point_jacobian(centre_mm)),
        (
            "Turn (degrees)",
            np.degrees(rotvec_translation_from_pose(poses)[:, :3]),
            np.degrees(np.eye(3, 6)),
        ),
    )
    frames = np.arange(len(trajectory))
    for axes, (label, values, jacobian) in zip(figure.subplots(1, 2), curves, strict=True):
        lines = axes.plot(frames, values, label=list("xyz"))
        if (covariances := trajectory.covariances) is not None:
            turned = poses[:, :3, :3] @ jacobian
            variances = np.einsum("nki,nij,nkj->kn", turned, covariances, turned)
            for line, value, sd in zip(lines, values.T, np.sqrt(variances.clip(0)), strict=True):
                band = value - Z_95 * sd, value + Z_95 * sd
                axes.fill_between(frames, *band, color=line.get_color(), alpha=0.2, linewidth=0)
            label += ", with 95% range"
        _shade_statuses(axes, np.array(trajectory.status))
        axes.set(xlabel="Frame", ylabel=label)
        axes.legend(frameon=False)
    if not trajectory.mirror_settled:
        figure.suptitle("May be mirrored")


@_draw.register
def _draw_location(location: Location, figure: FigureBase) -> None:
    if location.images is None:
        raise InputError("This location keeps no images.", "Plot one that `locate` returned.")
    draw_overlay(*location.images, location, figure)


@_draw.register
def _draw_measurements(found: MeasureResult, figure: FigureBase) -> None:
    groups = {
        "Volume (mL)": [(each.title, each.volume_ml, *each.interval_ml) for each in found.labels],
        "Distance (mm)": [(d.title, d.distance_mm, *d.interval_mm) for d in found.distances],
    }
    groups = {label: rows for label, rows in groups.items() if rows}
    panels = figure.subplots(1, len(groups), squeeze=False)[0]
    for axes, (label, rows) in zip(panels, groups.items(), strict=True):
        _intervals(axes, rows, label, "tab:blue")


@_draw.register
def _draw_batch(batch: Batch, figure: FigureBase) -> None:
    rows = []
    for row in batch:
        length, reach = row.length_mm or np.nan, Z_95 * (row.length_sd_mm or 0)
        rows.append(
            (f"{row.name}: {row.verdict or row.status}", length, length - reach, length + reach)
        )
    colours = [_VERDICT_COLOURS.get(str(row.verdict), "black") for row in batch]
    _intervals(figure.subplots(), rows, "Length (mm)", colours)


def _intervals(
    axes: Axes, rows: list[tuple[str, float, float, float]], label: str, colours: str | list[str]
) -> None:
    names, values, low, high = zip(*rows, strict=True)
    axes.hlines(range(len(rows)), low, high, colours)
    axes.scatter(values, range(len(rows)), c=colours)
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlabel=f"{label}, with 95% interval", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))


def _shade_statuses(chart: Axes, status: np.ndarray) -> None:
    """Colour the stretches of frames that are not ok."""
    for word in sorted(set(status) - {FrameStatus.OK}):
        chart.broken_barh(
            [(start - 0.5, stop - start) for start, stop in runs(status == word)],
            (0, 1),
            transform=chart.get_xaxis_transform(),
            facecolor=STATUS_COLOURS[word],
            alpha=0.6,
            label=word.replace("_", " "),
        )
