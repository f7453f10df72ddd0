"""What the report lays over the grey volume: measured structures, distances and colour flow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from sonosweep.core.arrays import Bools, Bytes, Floats
from sonosweep.core.flow import STRONGEST
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.core.tracked_sweep import TrackedSweep

if TYPE_CHECKING:  # a reconstruction measures nothing
    from sonosweep.volume.volumetry.measure import Distance

Voxel = tuple[int, ...]

# None is the red or blue of flow, or the blue of unscanned space.
_LABEL_COLOURS = ("#3ddc84", "#ffd23f", "#e879f9", "#22d3ee", "#fb923c", "#a78bfa", "#c5e86c")
DISTANCE_COLOUR = "#ff5c8a"
_FULL_FLOW = 25  # weaker flow, as in a voxel that it only touches, fades out


@dataclass(frozen=True, eq=False)
class Layer:
    """Voxels on the volume's grid that index a palette of (colours, RGBA). 0 is clear.

    `middles` has a voxel (z, y, x) in each thing that it shows, or None for one out of view.
    """

    title: str
    voxels: Bytes
    palette: Bytes
    middles: Sequence[Voxel | None]

    def over(self, picture: Bytes, part: Bytes) -> Bytes:
        """An RGB picture with the same part of the layer laid over it."""
        colours = self.palette[part]
        opacity = colours[..., 3:] / 255
        return np.asarray(picture + opacity * (colours[..., :3] - picture.astype(float)), np.uint8)


def label_colour(place: int) -> str:
    """The colour of the label at this place in the list."""
    return _LABEL_COLOURS[place % len(_LABEL_COLOURS)]


def structures_layer(label_map: Image, labels: Sequence[int], volume: Image) -> Layer:
    """The labels of a map, each in the colour of its place in `labels`."""
    places = np.zeros(max(labels) + 1, np.uint8)
    places[list(labels)] = np.arange(1, len(labels) + 1)
    map_from_volume = np.linalg.solve(label_map.world_from_index, volume.world_from_index)
    order = [2, 1, 0, 3]  # arrays index z first
    voxels = ndimage.affine_transform(
        places[label_map.array], map_from_volume[np.ix_(order, order)], 0, volume.shape, order=0
    )
    colours = [label_colour(place) for place in range(len(labels))]
    middles = [_middle(voxels == place + 1) for place in range(len(labels))]
    return Layer("Structures", voxels, _palette(colours, 0.45), middles)


def distances_layer(distances: Sequence["Distance"], scan: TrackedSweep, volume: Image) -> Layer:
    """A line from each mark to its partner."""
    voxels = np.zeros(volume.shape, np.uint8)
    index_from_frame = np.linalg.inv(volume.world_from_index) @ scan.trajectory.poses
    around = (np.argwhere(np.ones((3, 3, 3))) - 1) * max(volume.shape) / 250
    middles = []
    for distance in distances:
        start, end = (
            transform_points(index_from_frame[int(frame)], [[*scan.sweep.mm_from_px @ at, 0]])[0]
            for frame, *at in (distance.start, distance.end)
        )
        line = np.linspace(start, end, 2 * int(abs(end - start).max()) + 2)
        index = np.rint(line[:, None] + around).astype(int).reshape(-1, 3)[:, ::-1]
        voxels[tuple(index[((index >= 0) & (index < volume.shape)).all(axis=1)].T)] = 1
        middle = np.rint((start + end) / 2)[::-1].clip(0, np.subtract(volume.shape, 1))
        middles.append(tuple(middle.astype(int).tolist()))
    return Layer("Distances", voxels, _palette([DISTANCE_COLOUR], 1.0), middles)


def flow_layer(flow: Image) -> Layer:
    """Flow in the scanner's own colours: red to yellow, and blue to cyan."""
    signed = np.arange(256, dtype=np.uint8).view(np.int8).astype(float)
    level = 2 * abs(signed) / STRONGEST
    main, green, none = (0.45 + 0.55 * level).clip(0, 1), (level - 0.9).clip(0.1, 1), 0 * level
    rgb = np.where(signed > 0, [main, green, none], [none, 0.2 + 0.8 * green, main])
    palette: Floats = np.vstack([rgb, 0.9 * (abs(signed) / _FULL_FLOW).clip(0, 1)]).T
    colours = np.rint(255 * palette).astype(np.uint8)
    return Layer("Colour flow", flow.array.view(np.uint8), colours, [_middle(flow.array != 0)])


def _middle(chosen: Bools) -> Voxel | None:
    """The chosen voxel that is nearest to their centroid."""
    if not len(flat := np.flatnonzero(chosen)):
        return None
    index = np.column_stack(np.unravel_index(flat[:: len(flat) // 20_000 | 1], chosen.shape))
    return tuple(index[np.linalg.norm(index - index.mean(axis=0), axis=1).argmin()].tolist())


def _palette(colours: Sequence[str], opacity: float) -> Bytes:
    rows = [(*bytes.fromhex(colour[1:]), round(255 * opacity)) for colour in colours]
    return np.array([(0, 0, 0, 0), *rows], np.uint8)
