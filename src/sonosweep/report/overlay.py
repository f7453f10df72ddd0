"""A picture of a part laid on the full image, from which a person can judge the match."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from scipy import ndimage

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.core.printed_text import text_on
from sonosweep.core.sweep import grey_levels
from sonosweep.registration.inputs import as_volume, in_space
from sonosweep.registration.result import Location
from sonosweep.report.figures import GREYS, png_bytes

_PIXELS = 400  # along the longer side of a panel
_SQUARES = 8
_HEADLINES = {
    "found": "Found",
    "ambiguous": "Ambiguous: one of several places",
    "not_found": "Not found: the best guess, not to be used",
}
_TITLES = (
    "Full image, with the part's outline",
    "Part",
    "Full image at that place",
    "Both, in alternate squares",
)


def overlay_png(part: Image, full: Image, location: Location) -> bytes:
    """What `draw_overlay` draws."""
    figure = Figure(figsize=(14, 3.6 * overlay_rows(part) + 0.6), layout="constrained")
    draw_overlay(part, full, location, figure)
    return png_bytes(figure)


def overlay_rows(part: Image) -> int:
    """How many rows of pictures `draw_overlay` makes."""
    return len(_planes(*_box(as_volume(part))))


def draw_overlay(part: Image, full: Image, location: Location, figure: FigureBase) -> None:
    """Draw one row for a flat part, or one for each of a volume's three middle planes.

    Each row shows the whole of the full image in that plane, then both images side by side and
    interleaved. An ambiguous result also outlines its rivals, projected onto the plane.
    """
    low, high = _box(as_volume(part))
    part, full = (as_volume(without_text(image)) for image in (part, full))
    rivals = location.rivals if location.verdict == "ambiguous" else ()
    poses = [in_space(location.matrix), *(in_space(rival.matrix) for rival in rivals)]
    planes = _planes(low, high)
    rows = figure.subplots(len(planes), 4, squeeze=False)
    for (u, v), (overview, *panels) in zip(planes, rows, strict=True):
        # A plane's space is in millimetres, with x and y along two axes of the part.
        order = [u, v, 3 - u - v]
        index_from_plane = np.eye(4)
        index_from_plane[:3, :3] = (np.eye(3) / part.spacing_mm)[:, order]
        index_from_plane[:3, 3] = (low + high) / 2
        part_from_plane = part.world_from_index @ index_from_plane
        full_from_plane = poses[0] @ part_from_plane
        half = ((high - low) / 2 * part.spacing_mm)[[u, v]]
        own, other = (
            _cut(part, part_from_plane, -half, half),
            _cut(full, full_from_plane, -half, half),
        )
        y, x = np.indices(own.shape) * _SQUARES // _PIXELS
        for axes, values in zip(
            panels, (own, other, np.where((x + y) % 2, own, other)), strict=True
        ):
            _show(axes, values, -half, half)

        # A flat full image is shown upright, and a volume in the plane of the row.
        upright = full.world_from_index / [*full.spacing_mm, 1]
        full_from_view = upright if len(full.array) == 1 else full_from_plane
        view_from_full = np.linalg.inv(full_from_view)
        ends = (np.indices((2, 2, 2)).reshape(3, -1).T) * (np.array(full.array.shape[::-1]) - 1)
        corners = transform_points(view_from_full @ full.world_from_index, ends)[:, :2]
        first, last = corners.min(axis=0), corners.max(axis=0)
        _show(overview, _cut(full, full_from_view, first, last), first, last)
        ring = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0], [-1, -1, 0]]) * [*half, 0]
        for number, pose in enumerate(poses):
            outline = transform_points(view_from_full @ pose @ part_from_plane, ring)
            overview.plot(*outline.T[:2], "c--" if number else "y-", scalex=False, scaley=False)
    for axes, title in zip(rows[0], _TITLES, strict=True):
        axes.set_title(title)
    runner_up = f", next best {location.rivals[0].score:.2f}" if location.rivals else ""
    figure.suptitle(f"{_HEADLINES[location.verdict]} (score {location.score:.2f}{runner_up})")


def _planes(low: Floats, high: Floats) -> list[tuple[int, int]]:
    return [(u, v) for u, v in ((0, 1), (0, 2), (1, 2)) if low[u] < high[u] and low[v] < high[v]]


def without_text(image: Image, fill: float = np.nan) -> Image:
    """A picture from elsewhere may be a scanner's screen, so its lines of text are filled in.

    A volume is no screen, and is returned as it is.
    """
    plane = np.squeeze(image.array)
    if plane.ndim != 2:
        return image
    values = np.nan_to_num(plane.astype(float), posinf=0, neginf=0)
    if not (boxes := text_on(grey_levels(values, values.min(), values.max()))):
        return image
    shown = np.ones(plane.shape, bool)
    for box in boxes:
        shown[box] = False
    return replace(image, array=np.where(shown.reshape(image.shape), image.array, fill))


def _box(image: Image) -> tuple[Floats, Floats]:
    """The first and last index (x, y, z) of the values that are not zero."""
    filled = np.abs(image.array) > 0
    used = [np.flatnonzero(filled.any(axis=others)) for others in ((0, 1), (0, 2), (1, 2))]
    low, high = np.array([(line[0], line[-1]) for line in used], float).T
    return low, high


def _cut(image: Image, world_from_plane: Floats, first_mm: Floats, last_mm: Floats) -> Floats:
    """A rectangle of the plane z = 0, scaled to about 0 to 1, and NaN outside the image."""
    counts = np.maximum(_PIXELS * (last_mm - first_mm) / (last_mm - first_mm).max(), 2).astype(int)
    x, y = np.meshgrid(*map(np.linspace, first_mm, last_mm, counts))
    points = np.column_stack([x.ravel(), y.ravel(), np.zeros(x.size)])
    index = transform_points(np.linalg.inv(image.world_from_index) @ world_from_plane, points)[
        :, ::-1
    ]
    values = ndimage.map_coordinates(image.array, index.T, float, order=1, mode="nearest")
    values[((index < -0.5) | (index > np.array(image.array.shape) - 0.5)).any(axis=1)] = np.nan
    known = values[np.isfinite(values)]
    dark, bright = np.percentile(known, (0.5, 99.5)) if len(known) else (0, 1)
    return np.asarray((values.reshape(x.shape) - dark) / (bright - dark or 1))


def _show(axes: Axes, values: Floats, first_mm: Floats, last_mm: Floats) -> None:
    extent = (first_mm[0], last_mm[0], last_mm[1], first_mm[1])
    axes.imshow(values, cmap=GREYS, vmin=0, vmax=1, extent=extent)
    axes.set_axis_off()
