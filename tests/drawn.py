"""Sweeps of drawn solids, whose true shape and size are known exactly."""

import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep import Region, Sweep, Trajectory, measure
from sonosweep.core.uncertainty import Uncertainty
from sonosweep.outlining.find import from_drawn
from sonosweep.volume.labels.labels import cut_outline

SHAPE, PIXEL_MM = (100, 120), 0.25
CENTRE = np.array([15.0, 12.0, 12.0])
DARK, BRIGHT = 80, 200


def posed(z_mm, tilt_deg=0.0, yaw_deg=0.0, x_mm=0.0):
    """Frames at these elevations, turned about the point that lies over CENTRE."""
    z_mm, tilt, yaw, x_mm = np.broadcast_arrays(z_mm, tilt_deg, yaw_deg, x_mm)
    turns = Rotation.from_euler("xy", np.column_stack([tilt, yaw]), degrees=True)
    pivot = np.array([*CENTRE[:2], 0])
    poses = np.tile(np.eye(4), (len(z_mm), 1, 1))
    poses[:, :3, :3] = turns.as_matrix()
    poses[:, :3, 3] = pivot - turns.apply(pivot) + np.column_stack([x_mm, 0 * z_mm, z_mm])
    return poses


def ellipsoid(radii, centre=CENTRE):
    return lambda points: (((points - centre) / radii) ** 2).sum(axis=-1) < 1


def millilitres(radii):
    return 4 / 3 * np.pi * np.prod(np.broadcast_to(radii, 3)) / 1000


def sampled(solid, poses, shape=SHAPE, spacing=(PIXEL_MM, PIXEL_MM), shear=0.0):
    """The value of a function of the world at each pixel of each frame."""
    rows, cols = np.indices(shape)
    flat = np.stack([cols * spacing[0] + rows * shear, rows * spacing[1]], axis=-1)
    return np.array([solid(flat @ pose[:3, :2].T + pose[:3, 3]) for pose in poses])


def scanned(frames, poses, spacing=PIXEL_MM, shear=0.0, mask=None, **facts):
    """A sweep and its trajectory. Frames of True and False become bright and dark."""
    if frames.dtype == bool:
        frames = np.where(frames, BRIGHT, DARK)
    sweep = Sweep(frames.astype(np.uint8), spacing, shear_mm=shear)
    mask = np.ones(sweep.shape, bool) if mask is None else mask
    region = Region(mask=mask, mm_from_px=sweep.mm_from_px)
    return sweep, Trajectory(poses=poses, region=region, **facts)


def even(level, poses, **facts):
    return scanned(np.full((len(poses), *SHAPE), level), poses, **facts)


def followed(scan, frames, masks):
    """The outlines that follow from masks on some frames. An empty one bounds the structure."""
    given = sorted(zip(map(int, frames), masks, strict=True), key=lambda pair: pair[0])
    outlines = [cut_outline(mask > 0, frame, (0, 0)) for frame, mask in given if mask.any()]
    return from_drawn(scan, outlines, np.array([n for n, mask in given if not mask.any()], int))


def scale_error(poses, share, step_sd_mm=0.0):
    """The uncertainty of an elevation scale, and of each step along z."""
    modes, steps = np.zeros((1, len(poses), 6)), np.zeros((len(poses), 6, 6))
    modes[0, :, 5] = share * poses[:, 2, 3]
    steps[1:, 5, 5] = step_sd_mm**2
    return Uncertainty(step_covariances=steps, modes=modes, scale_sd=share)


def places_mm(image, chosen):
    """Where the chosen voxels lie in the world."""
    index = np.argwhere(chosen)[:, ::-1]
    return index @ image.world_from_index[:3, :3].T + image.world_from_index[:3, 3]


def value_at(image, point_mm):
    index = np.linalg.solve(image.world_from_index, [*point_mm, 1])[:3]
    return image.array[tuple(index.round().astype(int)[::-1])]


def lobed(rng, roughness=0.0):
    """A random solid of merged lobes round CENTRE, with ripples, and its millilitres."""
    centres = CENTRE + rng.uniform(-4, 4, (rng.integers(1, 6), 3))
    shapes = [
        Rotation.random(rng=rng).as_matrix() / rng.uniform(2.5, 6.5, 3) for _ in range(len(centres))
    ]
    waves = rng.normal(0, 0.8, (3, 5))

    def solid(points):
        level = np.exp(roughness * np.sin(points @ waves).sum(-1)) if roughness else 1
        lobes = zip(centres, shapes, strict=True)
        return sum(np.exp(2 - 2 * (((points - c) @ s) ** 2).sum(-1)) for c, s in lobes) > level

    lattice = np.stack(np.meshgrid(*[np.arange(-12, 12, 0.4)] * 3), axis=-1)
    return solid, solid(CENTRE + lattice).sum() * 0.4**3 / 1000


def outlined(solid, poses, every, first=0, **pixels):
    """Labels with the solid drawn on only some of the frames."""
    some = sampled(solid, poses[first::every], **pixels)
    labels = np.zeros((len(poses), *some.shape[1:]), np.uint8)
    labels[first::every] = some
    return labels


def interval_trial(shapes, everies, seed):
    """Measure random rippled solids from exact outlines on every so many frames.

    For each spacing, a row a solid: outlines, relative error, truth in the interval, half width.
    """
    rng, rows = np.random.default_rng(seed), {every: [] for every in everies}
    for _ in range(shapes):
        solid, true_ml = lobed(rng, roughness=0.4)
        poses = posed(np.linspace(-2, 26, 110), np.linspace(0, rng.uniform(-15, 15), 110))
        for every in everies:
            labels = outlined(solid, poses, every, rng.integers(every))
            found = measure(*even(90, poses), labels, outline_sd_mm=0).labels[0]
            error, (low, high) = abs(found.volume_ml / true_ml - 1), found.interval_ml
            half = (high - low) / 2 / true_ml
            rows[every].append((found.outlined_frames, error, low < true_ml < high, half))
    return {every: np.array(values) for every, values in rows.items()}


if __name__ == "__main__":
    for trial in interval_trial(200, (2, 6, 12), seed=2024).values():
        line = "{:.0f} outlines: error {:.1%}, held {:.1%}, half width {:.1%}"
        print(line.format(*trial.mean(axis=0)))  # noqa: T201
