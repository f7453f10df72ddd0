"""Whether labels lie on the frames or on a volume of these poses. Anything else is refused."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import transform_points
from sonosweep.core.sweep import Sweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.volume.grid import hull_mm, snug_axes
from sonosweep.volume.labels.labels import Box, Labels
from sonosweep.volume.labels.on_frames import OnFrames, frame_numbers

_REMEDY = (
    "Draw on the frames that `sonosweep export CLIP -o frames.nrrd` writes, or on the volume that "
    "came with these poses, and save the labels without resampling."
)


@dataclass(frozen=True)
class InWorld:
    """Labels on a volume. `is_certain` says that it had the very box of the poses' own volume."""

    is_certain: bool


def may_be_in_world(labels: Labels) -> bool:
    """Whether only the poses can tell where the labels lie."""
    return labels.box is not None and labels.box.is_cubic and not labels.is_sequence


def only_fit(labels: Labels, fits: list[OnFrames], sweep: Sweep) -> OnFrames:
    """The one way in which the labels lie on the frames."""
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise _ambiguous("the clip's own file and on an export of it, at different frames")
    shape, frames = labels.layers.shape[1:], (frame_numbers(sweep)[1], *sweep.shape)
    if labels.box is None:
        raise InputError(
            f"The labels have shape {shape}, but the sweep has {frames} (frames, rows, columns).",
            hint="Labels without a header need all of the frames, uncropped; "
            "frames without an outline stay 0.",
        )
    size = " x ".join(f"{side:.4g}" for side in labels.box.spacing_mm)
    raise InputError(
        f"By their header the labels, of shape {shape} in voxels of {size} mm, lie neither on the "
        f"sweep's frames, of shape {frames}, nor on a volume of these poses.",
        hint=f"{_REMEDY} If they were drawn on another file of all the frames, "
        "name that file with --drawn-on.",
    )


def settle_place(
    labels: Labels, fits: list[OnFrames], scan: TrackedSweep, scans: Sequence[TrackedSweep]
) -> OnFrames | InWorld:
    """Choose between the `fits` on the frames of `scan` and the world, for labels that may be in
    either. The volume may be that of all the `scans`, or of one of them.
    """
    box = labels.box
    assert box
    image = labels.source or box
    choices = [scans, *([each] for each in scans if len(scans) > 1)]
    worlds = [_in_world(image, box, each, is_whole=labels.source is not None) for each in choices]
    world = max(filter(None, worlds), key=lambda each: each.is_certain, default=None)
    if not fits and not world and _has_our_lattice(image):
        drawn, swept = (
            " x ".join(f"{side:.1f}" for side in np.ptp(each, axis=0) * image.spacing_mm)
            for each in (
                _own_box(image if image.size is not None else box),
                _sweep_box(image, scans),
            )
        )
        raise InputError(
            f"The labels were drawn on a volume of other poses or other sweeps: its box of "
            f"{drawn} mm does not lie as the scanned one of {swept} mm does.",
            hint="Give all the sweeps of that volume, with the poses that were written with it, or "
            "draw the labels again. If you cropped them, save them uncropped.",
        )
    is_whole, is_certain = any(fit.is_whole for fit in fits), world and world.is_certain
    if world and (not fits or (is_certain and not is_whole)):
        return world
    if not fits or (not is_certain and (is_whole or _share_within(box, scans) < 0.5)):
        return only_fit(labels, fits, scan.sweep)
    if len(fits) == 1 and _comes_to_the_same(box, fits[0], scan):
        return fits[0]
    raise _ambiguous("the frames and on a volume, whose voxels would be of the same size")


def _in_world(
    image: Box, box: Box, scans: Sequence[TrackedSweep], is_whole: bool
) -> InWorld | None:
    """Other programs drop our header fields, so only the box tells whose volume it was."""
    sweep_box = _sweep_box(image, scans)
    own, sides = _own_box(image), np.ptp(sweep_box, axis=0)
    beyond = (own - sweep_box) * [[-1], [1]]
    slack = 1 + 0.005 * sides
    if image.size is not None and (abs(beyond) <= slack).all():
        return InWorld(is_certain=True)
    if not _has_our_lattice(image):
        return None
    # With only some of the clip's frames, the volume may be larger and have other axes.
    is_part = any(len(scan.sweep) < frame_numbers(scan.sweep)[1] for scan in scans)
    if image.size is None:
        fits = is_part or (abs(beyond[0]) <= slack).all()
        return _in_world(box, box, scans, is_whole=False) if fits else None
    if is_whole or np.count_nonzero(np.ptp(own, axis=0) > 0.95 * sides) >= 2:
        # A box as wide and deep as the frames is no crop, but the volume of another sweep.
        fits = is_part and (beyond >= -slack).all()
    else:
        axes = image.world_from_index[:3, :3] / image.spacing_mm
        ours = np.array([snug_axes(scans[0].usable_poses), np.eye(3)])
        aligned = (abs(axes.T @ ours).max(axis=2) > 1 - 1e-6).all(axis=1).any()
        fits = is_part or (aligned and (beyond <= slack).all())
    return InWorld(is_certain=False) if fits else None


def _share_within(box: Box, scans: Sequence[TrackedSweep]) -> float:
    """How much of the box would lie within the sweeps', were it in the world."""
    own, (low, high) = _own_box(box), _sweep_box(box, scans)
    lengths = np.minimum(own[1], high) - np.maximum(own[0], low) + 1
    return float(np.prod(lengths.clip(0) / (own[1] + 1)))


def _own_box(image: Box) -> Floats:
    return np.array([np.zeros(3), np.zeros(3) if image.size is None else image.size - 1])


def _sweep_box(image: Box, scans: Sequence[TrackedSweep]) -> Floats:
    """The lowest and highest index of the image that the frames reach."""
    index_from_world = np.linalg.inv(image.world_from_index)
    corners = [
        transform_points(index_from_world @ scan.usable_poses, hull_mm(scan.region)).reshape(-1, 3)
        for scan in scans
    ]
    return np.array([np.concatenate(corners).min(axis=0), np.concatenate(corners).max(axis=0)])


def _has_our_lattice(image: Box) -> bool:
    """In our volumes the world's origin is the centre of a voxel, be it outside the box."""
    origin = np.linalg.inv(image.world_from_index)[:3, 3]
    return bool(abs(origin - origin.round()).max() < 0.1)


def _comes_to_the_same(box: Box, fit: OnFrames, scan: TrackedSweep) -> bool:
    """Whether the poses put each frame where the header puts its slice."""
    numbers = np.array(frame_numbers(scan.sweep)[0])
    corners_px = np.argwhere(np.ones((2, 2))) * scan.sweep.shape[::-1]
    by_poses = transform_points(
        scan.trajectory.poses, np.pad(corners_px @ scan.sweep.mm_from_px.T, [(0, 0), (0, 1)])
    )
    pixels = np.dstack(np.broadcast_arrays(*corners_px.T, numbers[:, None]))
    index = (pixels - fit.start) @ np.linalg.inv(fit.steps).T
    by_header = index @ box.world_from_index[:3, :3].T + box.world_from_index[:3, 3]
    return bool(abs(by_poses - by_header).max() <= box.spacing_mm[0])


def _ambiguous(where: str) -> InputError:
    return InputError(
        f"By their header the labels fit both on {where}.",
        hint="Draw on the frames that `sonosweep export CLIP -o frames.nrrd` writes, or on a "
        "volume of another --voxel, and save the labels uncropped or as .seg.nrrd.",
    )
