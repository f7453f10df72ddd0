"""The adaptive random search of Han et al. (2005), Table 1, in two and three dimensions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.geometry import move, pose_from_twist, twist_from_pose
from sonosweep.registration.location import Generation
from sonosweep.registration.measures import MEASURES, Measure
from sonosweep.registration.samples import Samples
from sonosweep.registration.scene import MIN_OVERLAP, Scene
from sonosweep.registration.similarity import values_at

MAX_POINTS = 1_000_000
_SAMPLES = 3000
_SCALE = 1 / 8  # of the scene's step
_BATCH = 500  # poses sampled at a time
_RELATIVE_DELTA = 1e-4


@dataclass(frozen=True, kw_only=True)
class RandomSearch:
    """The parameters of the search; the defaults are the paper's.

    `starts` (the paper's a) points are spread evenly, and the best `kept` (b) form the list. In
    each round every point of the list draws one more, with deviations `sd_px` and `sd_deg`, and
    then the covariance is multiplied by `contraction` (gamma). The search stops when the list's
    similarities differ by less than `delta`, or after `max_rounds`. By default `delta` is a
    ten-thousandth of the gap between the best and the median start.

    `similarity` is "ssd", "correlation", "mi", "lc2", or a function of the part's and the full
    image's values at the same points that is higher for a better match. By default it is
    "correlation" within a modality and "mi" across modalities.
    """

    similarity: str | Measure | None = None
    starts: int = 1000
    kept: int = 20
    contraction: float = 0.7
    sd_px: float = 5.0
    sd_deg: float = 5.0
    delta: float | None = None
    max_rounds: int = 60
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.similarity, str) and self.similarity not in (*MEASURES, "lc2"):
            raise InputError(
                f"There is no similarity called {self.similarity!r}.",
                hint=f"Choose {', '.join(MEASURES)} or lc2.",
            )
        if not 2 <= self.kept < self.starts <= MAX_POINTS:
            raise InputError(
                f"Cannot keep {self.kept} of {self.starts} starts.",
                hint=f"Keep at least 2 and fewer than all, of at most {MAX_POINTS:,}.",
            )
        if not 0 < self.contraction < 1:
            raise InputError(f"The contraction must be between 0 and 1; got {self.contraction}.")
        if self.seed < 0:
            raise InputError(f"The seed must not be negative; got {self.seed}.")
        for name in ("sd_px", "sd_deg", "max_rounds", "delta"):
            if (value := getattr(self, name)) is not None:
                require_positive(value, name)


def random_search(
    scene: Scene, settings: RandomSearch, same_modality: bool
) -> tuple[Floats, tuple[Generation, ...]]:
    """Return the best pose, and the starts followed by the list after each round."""
    rng = np.random.default_rng(settings.seed)
    similarity = objective(scene, settings.similarity or ("correlation" if same_modality else "mi"))
    deviations = np.repeat([math.radians(settings.sd_deg), settings.sd_px * scene.voxel_mm], 3)
    deviations *= [0, 0, 1, 1, 1, 0] if scene.full.grid.is_flat else 1

    def ranked(twists: Floats, values: Floats) -> tuple[Floats, Floats]:
        order = np.argsort(-values, kind="stable")
        return twists[order], values[order]

    starts = uniform_poses(scene, settings.starts, rng)
    twists, values = ranked(twist_from_pose(starts), similarity(starts))
    history, valid = [(twists, values)], values[np.isfinite(values)]
    gap = float(valid[0] - np.median(valid)) if len(valid) else math.inf
    delta = settings.delta or _RELATIVE_DELTA * gap
    twists, values = twists[: settings.kept], values[: settings.kept]
    while len(history) <= settings.max_rounds and not values[-1] > values[0] - delta:
        drawn = scene.bounds.clamp(pose_from_twist(rng.normal(twists, deviations)))
        twists, values = ranked(
            np.vstack([twists, twist_from_pose(drawn)]), np.append(values, similarity(drawn))
        )
        twists, values = twists[: settings.kept], values[: settings.kept]
        history.append((twists, values))
        deviations *= math.sqrt(settings.contraction)
    centroid_mm = -scene.centred_from_part[:3, 3]
    return pose_from_twist(twists[0]), tuple(
        Generation(shifts_mm=t[:, 3:] - centroid_mm, turns_deg=np.degrees(t[:, :3]), similarities=v)
        for t, v in history
    )


def objective(scene: Scene, similarity: str | Measure) -> Callable[[Floats], Floats]:
    """The similarity of each of (poses, 4, 4); minus infinity where too little overlaps."""
    scale_mm = scene.scale_mm(_SCALE)
    if similarity == "lc2":

        def lc2(poses: Floats) -> Floats:
            fits = scene.refine(poses, scene.scale_mm(2 * _SCALE), _SAMPLES, 0, same=False)
            return np.where(fits.overlaps >= MIN_OVERLAP, fits.scores, -np.inf)

        return lc2
    measure = MEASURES[similarity] if isinstance(similarity, str) else similarity
    samples, full = Samples.of(scene.part.at(scale_mm), _SAMPLES), scene.full.at(scale_mm)
    part = samples.values.astype(float)

    def one(read: Floats) -> float:
        known = ~np.isnan(read)
        if np.count_nonzero(known) < max(MIN_OVERLAP * len(read), 1):
            return -math.inf
        value = float(measure(part[known], read[known]))
        return value if math.isfinite(value) else -math.inf

    def each(poses: Floats) -> Floats:
        batches = (poses[first : first + _BATCH] for first in range(0, len(poses), _BATCH))
        reads = (values_at(full, samples.points_mm, batch).astype(float) for batch in batches)
        return np.array([one(read) for batch in reads for read in batch])

    return each


def uniform_poses(scene: Scene, count: int, rng: np.random.Generator) -> Floats:
    """Poses spread evenly within the bounds; with no bound on the shift, over the full image."""
    full, bounds = scene.full.grid, scene.bounds
    if full.is_flat:
        turns = np.outer(rng.uniform(-bounds.angle_rad, bounds.angle_rad, count), [0, 0, 1])
    else:  # among all rotations, the share that turn by less than a is (a - sin a) / pi
        angles = np.linspace(0, bounds.angle_rad, 200)
        shares = angles - np.sin(angles)
        drawn = np.interp(rng.uniform(0, shares[-1], count), shares, angles)
        turns = _directions(count, 3, rng) * drawn[:, None]
    if math.isinf(bounds.shift_mm):
        places = move(full.world_from_index, rng.uniform(0, full.size - 1, (count, 3)))
        return pose_from_twist(np.hstack([turns, places]))
    rank = 2 if full.is_flat else 3
    lengths = bounds.shift_mm * rng.uniform(size=(count, 1)) ** (1 / rank)
    return bounds.poses(turns, _directions(count, rank, rng) * lengths)


def _directions(count: int, rank: int, rng: np.random.Generator) -> Floats:
    vectors = rng.normal(size=(count, 3)) * (np.arange(3) < rank)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
