"""The line through the middle of a tube, and the tube's sections square to it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, sparse

from sonosweep.core.arrays import Bools, Floats, Ints
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.volume.volumetry.solid import Solid

_RAYS = 36
_STEPS, _HALVINGS = 24, 7  # along a ray: outwards to the first point outside, then to the wall
_REACH = 5.0  # of the widest inscribed radius: a flattened vein is still within it
_STATIONS_A_RADIUS, _MAX_STATIONS = 8, 600
_SMOOTHING = 4.0  # radii, over which the line is taken for a parabola
_OVERRUN = 3.0  # radii past each end, which hold a cut that is 70 degrees askew
_END_SLOPE = 0.45  # a wall that closes faster at the end of a tube is the cut, and no taper
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Rings:
    """Sections at even steps along a line, as the distance to the wall on rays from it.

    `rays` is (stations, rays, 3). `is_cut` marks the sections that the picture or the outlines end
    in. Those whose point is outside the tube have radii of 0.
    """

    points_mm: Floats
    tangents: Floats
    rays: Floats
    radii_mm: Floats
    is_cut: Bools

    @property
    def step_mm(self) -> float:
        """The distance from each station to the next."""
        return float(np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1).mean())

    @property
    def areas_mm2(self) -> Floats:
        """The integral of r^2 / 2 round each section."""
        return np.asarray(np.pi * (self.radii_mm**2).mean(axis=1))

    @property
    def centroids_mm(self) -> Floats:
        """The centre of each section's area."""
        moments = np.einsum("sr,srk->sk", self.radii_mm**3, self.rays) * 2 / 3
        return np.asarray(self.points_mm + moments / (self.radii_mm**2 + 1e-12).sum(1)[:, None])

    def whole(self, radius_mm: float) -> Ints:
        """The stations between the two cut ends, less those at which the picture ends."""
        sound = ~self.is_cut & (self.areas_mm2 > 0)
        span = max(round(radius_mm / 2 / self.step_mm), 1)
        growth = (self.radii_mm[span:] - self.radii_mm[:-span]) / (span * self.step_mm)
        starts = np.flatnonzero(sound[:-span] & (growth.max(axis=1) < _END_SLOPE))
        stops = np.flatnonzero(sound[span:] & (growth.min(axis=1) > -_END_SLOPE)) + span
        if not len(starts) or not len(stops):
            return starts[:0]
        inner = np.arange(starts[0] + span, stops[-1] + 1 - span)  # clear of a rounded rim
        return inner[sound[inner]]


def longest_path_mm(piece: Image) -> tuple[Floats, Floats]:
    """The path along the middle between the two furthest voxels of one connected piece.

    Returns its points, and at each the distance to the wall.
    """
    inside = np.pad(piece.array, 1)
    index = np.argwhere(inside)
    numbers = np.full(inside.shape, -1)
    numbers[inside] = np.arange(len(index))
    links = []
    for step in list(product((-1, 0, 1), repeat=3))[:13]:  # one of each pair of opposites
        neighbours = numbers[tuple((index + step).T)]
        own = np.flatnonzero(neighbours >= 0)
        links.append((own, neighbours[own], np.full(len(own), np.linalg.norm(step))))
    one, other, lengths = map(np.concatenate, zip(*links, strict=True))
    depths, shape = ndimage.distance_transform_edt(inside)[inside], (len(index), len(index))

    plain = sparse.csr_array((lengths, (one, other)), shape)
    first = sparse.csgraph.dijkstra(plain, False, depths.argmax()).argmax()
    path = [sparse.csgraph.dijkstra(plain, False, first).argmax()]
    central = sparse.csr_array((lengths / (depths[one] * depths[other]), (one, other)), shape)
    before = sparse.csgraph.dijkstra(central, False, first, return_predecessors=True)[1]
    while path[-1] != first:
        path.append(before[path[-1]])
    points_mm = transform_points(piece.world_from_index, index[path, ::-1] - 1)
    return points_mm, depths[path] * piece.spacing_mm[0]


def trace(solid: Solid, path_mm: Floats, depths_mm: Floats, radius_mm: float) -> Rings | None:
    """Move a path to the centroids of its sections. None if too few of those are whole.

    The result runs past both ends of the tube, whose usual radius is `radius_mm`.
    """
    # The path starts and ends on the rim of a cut, from where it climbs to the middle.
    along = _along_mm(path_mm)
    line = path_mm[np.minimum(along, along[-1] - along) > min(1.5 * radius_mm, along[-1] / 3)]
    for _ in range(_ROUNDS):
        if len(line) < 3:
            return None
        rings = _rings(solid, _smooth_line(line, radius_mm), _REACH * depths_mm.max())
        line = rings.centroids_mm[rings.whole(radius_mm)]
    return rings if len(line) >= 3 else None


def _along_mm(points_mm: Floats) -> Floats:
    return np.concatenate([[0], np.linalg.norm(np.diff(points_mm, axis=0), axis=1).cumsum()])


def _evenly(points_mm: Floats, step_mm: float) -> Floats:
    along = _along_mm(points_mm)
    places = np.linspace(0, along[-1], max(round(along[-1] / step_mm) + 1, 3))
    return np.column_stack([np.interp(places, along, values) for values in points_mm.T])


def _smooth_line(points_mm: Floats, radius_mm: float) -> Floats:
    """Even stations on a line that keeps the bends but not the jitter, and runs straight on."""
    from scipy import signal  # slow to load, and only vessels need it

    step_mm = max(radius_mm / _STATIONS_A_RADIUS, _along_mm(points_mm)[-1] / _MAX_STATIONS)
    line = _evenly(points_mm, step_mm)
    window = max(round(_SMOOTHING * radius_mm / step_mm), 5)
    order = 2 if len(line) > window / 2 else 1  # a stub shows no bend
    line = signal.savgol_filter(line, (min(window, len(line)) - 1) | 1, order, axis=0)
    outwards = line[[0, -1]] - line[[1, -2]]
    outwards *= _OVERRUN * radius_mm / np.linalg.norm(outwards, axis=1, keepdims=True).clip(1e-9)
    return _evenly(np.vstack([line[0] + outwards[0], line, line[-1] + outwards[1]]), step_mm)


def _rings(solid: Solid, points_mm: Floats, reach_mm: float) -> Rings:
    # Over several stations, since voxels leave a ripple on the line.
    tangents = ndimage.gaussian_filter1d(np.gradient(points_mm, axis=0), 3, axis=0, mode="nearest")
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True).clip(1e-12)
    sides = np.empty_like(tangents)
    side = np.eye(3)[abs(tangents[0]).argmin()]
    for station, tangent in enumerate(tangents):  # without twist, so that rays can be compared
        side = side - (side @ tangent) * tangent
        sides[station] = side = side / np.linalg.norm(side)
    turns = np.linspace(0, 2 * np.pi, _RAYS, endpoint=False)[:, None]
    rays = np.cos(turns) * sides[:, None] + np.sin(turns) * np.cross(tangents, sides)[:, None]

    starts, ways = np.repeat(points_mm, _RAYS, axis=0), rays.reshape(-1, 3)
    centred = np.flatnonzero(np.repeat(solid.contains(points_mm), _RAYS))
    radii, step_mm, going = np.zeros(len(starts)), reach_mm / _STEPS, centred

    def advance(chosen: Ints, by_mm: float) -> Ints:
        ahead = starts[chosen] + (radii[chosen, None] + by_mm) * ways[chosen]
        inside = chosen[solid.contains(ahead)]
        radii[inside] += by_mm
        return inside

    for _ in range(_STEPS):
        going = advance(going, step_mm)
    for halving in range(1, _HALVINGS + 1):
        advance(centred, step_mm / 2**halving)
    radii[centred] += step_mm / 2 ** (_HALVINGS + 1)
    is_cut = solid.is_cut(starts + radii[:, None] * ways, np.repeat(tangents, _RAYS, axis=0))
    is_cut = np.asarray(is_cut.reshape(-1, _RAYS).any(axis=1))
    return Rings(points_mm, tangents, rays, radii.reshape(-1, _RAYS), is_cut)
