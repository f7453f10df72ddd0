"""Where one picture may cross a sweep of unknown length and fan.

The picture meets each of the sweep's frames along a line. Which line of the frame that is depends
only on where the picture stands; which line of the picture, only on the sweep's shape. So every
line of each frame is correlated once with every line of the picture, and a whole hypothesis costs
one sum along the sweep.
"""

import numpy as np

from sonosweep.core.arrays import Floats, Singles
from sonosweep.core.geometry import pose_from_rotvec_translation, transform_points
from sonosweep.core.kernels import kernel
from sonosweep.core.threads import thread_map
from sonosweep.tracking.views.arrangement import Arrangement
from sonosweep.tracking.views.stack import COARSE, Stack
from sonosweep.tracking.views.view import FAN, LOG_LENGTH, View, arcs

# The grids are as coarse as the smoothing allows. Lengths are shares of the picture's side.
_ACROSS, _DOWN = 1 / 24, 1 / 36
_TURNS = np.linspace(-0.28, 0.28, 5)  # radians from a quarter turn
_TILTS = np.linspace(-0.13, 0.13, 3)  # of the picture, out of its plane
_ROLLS = np.linspace(-0.13, 0.13, 3)  # and within it
_SLANTS = np.linspace(-0.72, 0.72, 13)  # of the lines in the picture
_SINKING, _SAGGING = 3, 4  # steps down: of the whole picture, and of a line beside its middle one
_STRETCHES, _FANS = np.arange(-10, 11) * 0.12, np.radians(np.arange(-6, 7) * 14.0)
_SHORTEST = 0.2
_MIN_OVERLAP = 0.15  # of the picture


def plausible_shapes(view: View) -> Floats:
    """Up to 3.3 times longer or shorter than its own estimate, and not pivoting in the picture."""
    stretches, fans = (each.ravel() for each in np.meshgrid(_STRETCHES, _FANS))
    shortest = np.log(_SHORTEST * view.side_mm)
    logs = max(view.shape[LOG_LENGTH], shortest - _STRETCHES[-1]) + stretches
    kept = (logs >= shortest) & (abs(fans) * view.thumbnails.half_size_mm[1] < 1.1 * np.exp(logs))
    return np.pad(np.column_stack([logs, fans])[kept], ((0, 0), (0, 2)))


def crossing_starts(fixed: View, moving: View, index: int, count: int) -> list[Arrangement]:
    """The best places for the slab of this index in the moving view's coarse stack."""
    side_mm, shapes = fixed.side_mm, plausible_shapes(fixed)
    sweep, slabs = (view.stack(COARSE, view.shape[LOG_LENGTH]) for view in (fixed, moving))
    half_mm = min(view.thumbnails.half_size_mm[1] for view in (fixed, moving))
    down_mm = np.arange(-half_mm, half_mm, _DOWN * side_mm)
    fixed_y, moving_y = (view.thumbnails.middle_mm(half_mm) for view in (fixed, moving))
    columns_mm, places_mm = (_across(view) for view in (fixed, moving))
    sunk_mm = _DOWN * side_mm * np.arange(-_SINKING - _SAGGING, _SINKING + _SAGGING + 1)

    in_picture = slabs.at(
        index, _lines(places_mm[:, None], moving_y + sunk_mm, _SLANTS[:, None, None], down_mm)
    )
    in_picture = _evened(in_picture)
    counts = np.count_nonzero(in_picture, axis=-1) * _ACROSS * _DOWN
    paths = _paths(fixed, shapes, places_mm[-1])
    shares = fixed.shares[sweep.keys]
    cells = sweep.cell_px[0], slabs.cell_px[2] * slabs.smoothing_mm
    geometry = np.array([places_mm[0], _ACROSS * side_mm, _DOWN * side_mm, fixed_y, *cells])

    def best_at(turn: float) -> Floats:
        in_frames = _frames_lines(fixed, sweep, columns_mm, turn, fixed_y, down_mm)
        table = in_picture.reshape(-1, len(down_mm)) @ in_frames.mT
        table = table.reshape(len(shares), len(_SLANTS), len(places_mm), -1)
        best = np.zeros((len(paths), 2))
        _best_of_paths(table, counts, shares, paths, geometry, best)
        return best

    best = np.array(thread_map(best_at, _TURNS))
    turns = best[..., 0].argmax(axis=0)
    scores, choices = best[turns, np.arange(len(paths))].T
    starts = []
    for number in _peaks(scores, paths, side_mm, count):
        sunk, tilt, column = np.unravel_index(
            int(choices[number]), (2 * _SINKING + 1, len(_TILTS), len(columns_mm))
        )
        log_length, fan, share, sign, roll = paths[number]
        shape, turn = np.array([log_length, fan, 0, 0]), _TURNS[turns[number]]
        x_mm = columns_mm[column] + turn * share * np.exp(fixed.shape[LOG_LENGTH])
        turn = np.arctan(turn * np.exp(fixed.shape[LOG_LENGTH] - log_length))
        moves = [
            [0, 0, -_TILTS[tilt], x_mm, fixed_y, 0],
            [0, turn, 0, 0, 0, 0],
            [-roll, 0, 0, 0, 0, 0],
            [0, -sign * np.pi / 2, 0, 0, -moving_y - sunk_mm[sunk + _SAGGING], 0],
        ]
        pose = np.linalg.multi_dot(
            [*arcs(shape, np.array([share])), *pose_from_rotvec_translation(moves)]
        )
        node, both = int(slabs.keys[index]), np.append(shape, moving.shape)
        starts.append(Arrangement.of(fixed, moving, both, node, pose, is_crossing=True, only=node))
    return starts


def _across(view: View) -> Floats:
    steps = int(view.thumbnails.half_size_mm[0] / (_ACROSS * view.side_mm))
    return _ACROSS * view.side_mm * np.arange(-steps, steps + 1.0)


def _lines(x_mm: Floats, y_mm: Floats | float, slants: Floats, down_mm: Floats) -> Floats:
    """Points at `down_mm` from (x, y) along slanting lines: (..., down, 2)."""
    x, y, slant = (each[..., None] for each in np.broadcast_arrays(x_mm, y_mm, slants))
    return np.stack([x + down_mm * np.sin(slant), y + down_mm * np.cos(slant)], axis=-1)


def _frames_lines(
    view: View, sweep: Stack, columns_mm: Floats, turn: float, y_mm: float, down_mm: Floats
) -> Singles:
    """What each slab shows along each tilt and column, less its sway: (keys, lines, down)."""
    lines = _lines(columns_mm, y_mm, _TILTS[:, None], down_mm).reshape(-1, 2)
    values = []
    for index, node in enumerate(sweep.keys):
        aside_mm = turn * view.shares[node] * np.exp(view.shape[LOG_LENGTH])
        points = np.pad(lines + np.array([aside_mm, 0]), ((0, 0), (0, 1)))
        points = transform_points(np.linalg.inv(view.sways[node]), points)[:, :2]
        values.append(sweep.at(index, points.reshape(-1, len(down_mm), 2)))
    return _evened(np.array(values))


def _evened(lines: Singles) -> Singles:
    """With about equal contrast, so that no line wins by its strength alone."""
    counts = np.count_nonzero(lines, axis=-1, keepdims=True).clip(1).astype(np.float32)
    return np.asarray(lines / np.sqrt((lines**2).sum(axis=-1, keepdims=True) / counts + 0.2))


def _paths(view: View, shapes: Floats, half_width_mm: float) -> Floats:
    """Rows of a log length, a fan, the share at the picture's middle, a sign and a roll."""
    rows = []
    for shape in shapes:
        length_mm = np.exp(shape[LOG_LENGTH])
        steps = int((length_mm + half_width_mm) / 2 / (_ACROSS * view.side_mm))
        shares = np.arange(-steps, steps + 1) * _ACROSS * view.side_mm / length_mm
        grid = np.meshgrid(shape[LOG_LENGTH], shape[FAN], shares, [-1, 1], _ROLLS)
        rows.append(np.reshape(grid, (5, -1)).T)
    return np.ascontiguousarray(np.concatenate(rows))


def _peaks(scores: Floats, paths: Floats, side_mm: float, count: int) -> list[int]:
    """The best paths, each some way from the better ones."""
    scores = scores.copy()
    peaks: list[int] = []
    while len(peaks) < count and scores.max() > 0:
        peaks.append(best := int(scores.argmax()))
        apart = abs(paths - paths[best])
        near = apart[:, 2] * np.exp(paths[best, LOG_LENGTH]) < 2.5 * _ACROSS * side_mm
        scores[near & (apart[:, 0] < 0.3) & (apart[:, 1] < 0.5) & (apart[:, 3] == 0)] = 0
    return peaks


@kernel
def _best_of_paths(
    table: Singles, counts: Floats, shares: Floats, paths: Floats, geometry: Floats, best: Floats
) -> None:
    """For each path, the best score over the picture's places, and which of them has it.

    `table` is (keys, slants, places, steps down x the frames' lines), and `counts` the share of a
    picture that each of the picture's lines stands for.
    """
    first_mm, across_mm, down_mm, y_mm, cell_keys, cell_mm = geometry
    lines = table.shape[3] // counts.shape[2]
    sums = np.empty((2 * _SINKING + 1) * lines, np.float32)
    for number, (log_length, fan, share, sign, roll) in enumerate(paths):
        length_mm, seen = np.exp(log_length) + fan * y_mm, 0.0
        cos, sin = np.cos(roll), np.sin(roll)
        sums[:] = 0
        for key in range(len(shares)):
            run_mm, tilt = length_mm * (shares[key] - share), fan * (shares[key] - share)
            z, y = run_mm * (1 - tilt**2 / 6), -run_mm * tilt / 2  # the arc, as a series
            place = round((sign * (z * cos + y * sin) - first_mm) / across_mm)
            sag = round((y * cos - z * sin) / down_mm) + _SAGGING
            slant = round((sign * (tilt + roll) - _SLANTS[0]) / (_SLANTS[1] - _SLANTS[0]))
            if (
                0 <= place < table.shape[2]
                and 0 <= sag <= 2 * _SAGGING
                and 0 <= slant < len(_SLANTS)
            ):
                row = table[key, slant, place, sag * lines :]
                for i in range(len(sums)):
                    sums[i] += row[i]
                seen += counts[slant, place, sag + _SINKING]
        apart_mm = abs(length_mm) / len(shares)
        if seen * apart_mm / across_mm > _MIN_OVERLAP:
            # Neighbouring lines are alike for as long as they are so in both views.
            alike = 2 / ((apart_mm / cell_mm) ** 2 + cell_keys**-2)
            chosen = sums.argmax()
            best[number, 0] = sums[chosen] / np.sqrt(seen * np.sqrt(max(alike, 1)))
            best[number, 1] = chosen
