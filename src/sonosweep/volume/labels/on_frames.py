"""Which pixel of which frame each voxel of some labels is, going by their header.

A grid is a matrix from (column, row, number of the frame in its file) to the header's space.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import LPS_FROM_RAS
from sonosweep.core.sweep import Sweep
from sonosweep.volume.labels.labels import Box, Labels, Structure, find_structures

_SLACK = 0.1  # of a voxel, anywhere in the box


@dataclass(frozen=True, eq=False)
class OnFrames:
    """Voxel (x, y, z) is the pixel `steps @ (x, y, z) + start`, as (column, row, frame number).

    `is_whole` says that the image drawn on had exactly the frames' shape.
    """

    steps: Ints
    start: Ints
    is_whole: bool = False

    def pixels(self, size: Ints) -> Ints:
        """Where the eight corners of a box of this size fall."""
        return np.asarray(
            (np.argwhere(np.ones((2, 2, 2))) * (size - 1)) @ self.steps.T + self.start
        )

    def structures(self, labels: Labels, sweep: Sweep) -> list[Structure]:
        """The labels' outlines on the sweep's frames."""
        axes = abs(self.steps).argmax(axis=1)
        steps = self.steps[range(3), axes]
        layers = labels.layers.transpose(0, *(3 - axes[::-1]))
        left, top = self.start[:2] + np.minimum(steps[:2], 0) * (np.array(layers.shape[:1:-1]) - 1)
        layers = layers[..., :: steps[1], :: steps[0]]
        numbers = self.start[2] + steps[2] * np.arange(layers.shape[1])
        if labels.is_sequence:
            numbers = _item_numbers(labels, sweep)
        chosen = frame_numbers(sweep)[0]
        frames = np.array([chosen.index(n) if n in chosen else -1 for n in numbers.tolist()])
        return find_structures(layers, labels, frames, (int(left), int(top)))


def frame_numbers(sweep: Sweep) -> tuple[range, int]:
    """The numbers of the sweep's frames in their file, and how many that holds."""
    if sweep.source and len(sweep.source.numbers) == len(sweep):
        return sweep.source.numbers, sweep.source.count
    return range(len(sweep)), len(sweep)


def labelling_grid(sweep: Sweep) -> Floats:
    """The grid of frames exported for labelling: their pixel size, and 1 mm for each number."""
    return np.diag([*np.diag(sweep.mm_from_px), 1, 1])


def on_frames(labels: Labels, sweep: Sweep, clip_grid: Floats | None) -> list[OnFrames]:
    """Every different way in which the labels fit the frames. A whole fit is the only one.

    `clip_grid` is from the header of the clip's own file, if that is known.
    """
    if (own := labels.box) is None:
        own = replace(labels, world_from_index=np.eye(4)).box
        assert own
        assert own.size is not None
        whole = _whole(OnFrames(np.eye(3, dtype=int), np.zeros(3, int)), own.size, labels, sweep)
        return [whole] if whole else []
    image = labels.source or own
    exact = [np.eye(4) if clip_grid is None else clip_grid, labelling_grid(sweep)]
    loose = list(_rescaled_grids(image, clip_grid))
    if image.size is not None:
        for grid in (*exact, *loose):
            fit = _fit(image, grid, labels, sweep)
            if fit and (whole := _whole(fit, image.size, labels, sweep)):
                inside = _lattice(own, image.world_from_index, flat=labels.is_sequence)
                assert inside
                start = whole.steps @ inside.start + whole.start
                return [OnFrames(whole.steps @ inside.steps, start, is_whole=True)]
    elif not image.is_cubic or np.allclose(image.spacing_mm, 1):  # only its first voxel is known
        exact += [grid for grid in loose if np.allclose(grid, image.world_from_index, atol=1e-4)]
    fits = {}
    for grid in exact:
        fit = _fit(image, grid, labels, sweep) and _fit(own, grid, labels, sweep)
        may_skip_frames = np.array_equal(grid, labelling_grid(sweep))
        if fit and (may_skip_frames or abs(fit.steps).max() == 1):
            fits[fit.steps.tobytes(), fit.start.tobytes()] = fit
    return list(fits.values())


def is_part_of(box: Box, image: Box) -> bool:
    """Whether the box's voxels are some of the image's."""
    if (found := _lattice(box, image.world_from_index)) is None or box.size is None:
        return False
    corners = found.pixels(box.size)
    within = corners.min() >= 0 and (image.size is None or (corners < image.size).all())
    return bool(within and abs(found.steps).max() == 1)


def _rescaled_grids(image: Box, clip_grid: Floats | None) -> Iterator[Floats]:
    """Programs give frames any pixel size and step, but keep their first pixel and their axes."""
    matrix = image.world_from_index
    for base in (clip_grid, np.eye(4), LPS_FROM_RAS):  # the last is a NIfTI's plain matrix
        if base is not None:
            axes = base[:3, :3] / np.linalg.norm(base[:3, :3], axis=0)
            grid = base.copy()
            grid[:3, :3] = axes * abs(np.linalg.solve(axes, matrix[:3, :3])).max(axis=1)
            yield grid
    # Frames with an unknown origin, unless the labels end at 0, as flipped ones do.
    flipped = image.size is None or (abs(image.corners_mm[-1]) < 1e-3)[image.size > 1].any()
    if clip_grid is None and not flipped and (np.diag(matrix)[:3] > 0.999 * image.spacing_mm).all():
        yield matrix


def _lattice(box: Box, grid: Floats, flat: bool = False) -> OnFrames | None:
    """The box in the grid's indices, if each of its axes runs along one of those."""
    if not abs(np.linalg.det(grid)) > 1e-12:
        return None
    exact = np.linalg.solve(grid, box.world_from_index)[:3]
    if flat:
        exact[:, 2], exact[2, 3] = (0, 0, 1), 0
    near = exact.round()
    reach = np.append(np.ones(3) if box.size is None else box.size, 1)
    along = near[:, :3] != 0
    if (abs(exact - near) @ reach).max() > _SLACK or abs(near).max() > 1e9:
        return None
    if (along.sum(axis=0) != 1).any() or (along.sum(axis=1) != 1).any():
        return None
    return OnFrames(near[:, :3].astype(int), near[:, 3].astype(int))


def _fit(box: Box, grid: Floats, labels: Labels, sweep: Sweep) -> OnFrames | None:
    found = _lattice(box, grid, flat=labels.is_sequence)
    if found is None or abs(found.steps[:2]).max() > 1:
        return None
    corners = found.pixels(np.ones(3, int) if box.size is None else box.size)
    limits = (*sweep.shape[::-1], frame_numbers(sweep)[1])
    return found if corners.min() >= 0 and (corners < limits).all() else None


def _whole(fit: OnFrames, size: Ints, labels: Labels, sweep: Sweep) -> OnFrames | None:
    """The fit, if it covers just the frames of the file or just those that were chosen."""
    corners, (chosen, count) = fit.pixels(size), frame_numbers(sweep)
    if tuple(np.ptp(corners[:, :2], axis=0) + 1) != sweep.shape[::-1]:
        return None
    covered = range(corners[:, 2].min(), corners[:, 2].max() + 1, abs(fit.steps[2]).max())
    if labels.is_sequence or covered in (range(count), chosen):
        return replace(fit, is_whole=True)
    if covered != range(len(chosen)):
        return None
    stride = np.array([1, 1, chosen.step])
    start = fit.start * stride + [0, 0, chosen.start]
    return OnFrames(fit.steps * stride[:, None], start, is_whole=True)


def _item_numbers(labels: Labels, sweep: Sweep) -> Ints:
    """The frame of each item of a sequence, which may hold only the frames that were drawn on."""
    (chosen, count), items = frame_numbers(sweep), labels.layers.shape[1]
    if items == count:
        return np.arange(count)
    if labels.numbers is not None and np.isin(labels.numbers, np.arange(count)).all():
        numbers = labels.numbers.astype(int)
    elif labels.times_s is not None and sweep.times_s is not None and len(sweep) > 1:
        after = np.searchsorted(sweep.times_s, labels.times_s).clip(1, len(sweep) - 1)
        before_s, after_s = (abs(sweep.times_s[at] - labels.times_s) for at in (after - 1, after))
        step_s = np.median(np.diff(sweep.times_s)) / chosen.step
        met = np.minimum(before_s, after_s) < step_s / 4
        numbers = np.where(met, np.array(chosen)[after - (before_s < after_s)], -1)
        if np.count_nonzero(~met) > count - len(chosen) or not met.any():
            raise InputError(
                "The times of the labels' sequence are not those of the sweep's frames.",
                hint="Give the clip that they were drawn on, or save an item for every frame.",
            )
    elif items == len(chosen):
        return np.array(chosen)
    else:
        raise InputError(
            f"The labels are a sequence of {items} items for {count} frames, and nothing that the "
            "two files share says which frames those are.",
            hint="Save an item for every frame, or name the index `frame` and count from 0.",
        )
    if len(set(placed := numbers[numbers >= 0].tolist())) < len(placed):
        raise InputError(
            "Two items of the labels' sequence fall on one frame.", hint="Delete one of them."
        )
    return numbers
