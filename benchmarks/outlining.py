"""Errors and interval coverage of found outlines, on simulated sweeps with true poses.

Usage: python -m benchmarks.outlining [--first SEED] [--count N]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

import sonosweep
from benchmarks.tables import print_table
from sonosweep.core.geometry import transform_points
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.find import from_drawn, from_seed
from sonosweep.outlining.outlines import Outlines
from sonosweep.simulation import (
    CLINICAL,
    Ellipsoid,
    Scanner,
    hand_steps,
    handheld_path,
    tissue,
    vessel,
)
from sonosweep.volume.labels.labels import cut_outline
from sonosweep.workflows.outline import measure_outlines

CLINIC = {**CLINICAL, "shape": (200, 200), "attenuation_db_per_mm": 0.3}
# The scanner, the echoes in dB, the radius in mm, and the shape.
KINDS = {
    "Cyst, -25 dB": (Scanner(), -25, 6, "round"),
    "Small cyst, -25 dB": (Scanner(), -25, 3, "round"),
    "Dark nodule, -12 dB": (Scanner(), -12, 6, "round"),
    "Faint nodule, -7 dB": (Scanner(), -7, 6, "round"),
    "Bright nodule, +10 dB": (Scanner(), 10, 6, "round"),
    "Bent chain of lobes, -15 dB": (Scanner(), -15, 3.2, "bent"),
    "Vessel, -20 dB": (Scanner(), -20, 3, "vessel"),
    "Clinical preset, -12 dB": (Scanner.of("linear", **CLINIC), -12, 6, "round"),
    "Convex probe, -15 dB": (Scanner.of("convex"), -15, 10, "round"),
}


@dataclass(frozen=True)
class Case:
    scan: TrackedSweep
    inside: np.ndarray
    true_ml: float
    shapes: tuple[Ellipsoid, ...]


def simulated(kind: str, seed: int) -> Case:
    """A structure in uneven tissue, among layers, cysts and a stone that may touch it."""
    scanner, echo_db, radius_mm, shape = KINDS[kind]
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    steps = hand_steps(90, max(radius_mm, 6) / 24, rng=rng)
    path = handheld_path(steps, rng=rng, pivot_mm=scanner.face_mm)
    centre = (path[45] @ [*scanner.region.centre_mm, 1])[:3]
    around = tissue(centre, (*scanner.size_mm, steps.sum()), rng=rng)
    if shape == "vessel":
        parts = [vessel(tuple(centre), radius_mm, turn_deg=tuple(rng.uniform(-20, 20, 3)))]
    elif shape == "bent":
        angles = np.linspace(-1.7, 1.7, 6)
        arc = 5.5 * np.column_stack([np.sin(angles), 0 * angles, np.cos(angles) - 0.4])
        parts = [Ellipsoid(tuple(centre + at), (radius_mm,) * 3) for at in arc]
    else:
        radii, turn = radius_mm * rng.uniform(0.75, 1.25, 3), rng.uniform(-60, 60, 3)
        parts = [Ellipsoid(tuple(centre), tuple(radii), turn_deg=tuple(turn))]
    behind = 0.01 * echo_db * (shape == "round")  # dark structures brighten what is behind
    parts = [replace(p, echo_db=echo_db, label=1, shadow_db_per_mm=behind) for p in parts]
    phantom = replace(around, shapes=(*around.shapes[:-1], *parts))
    made = sonosweep.simulate(path, scanner, phantom, rng=rng)
    inside = made.labels > 0
    scan = TrackedSweep(made.sweep, made.truth, scanner.region)
    if shape == "round":
        return Case(scan, inside, parts[0].volume_ml, phantom.shapes)
    true_ml = sonosweep.measure(made.sweep, made.truth, inside).labels[0].volume_ml
    return Case(scan, inside, true_ml, phantom.shapes)


def clicked(case: Case, rng: np.random.Generator) -> Outlines:
    """From a point in the inner part of a section, in the middle third of the structure."""
    frames = np.flatnonzero(case.inside.any(axis=(1, 2)))
    frame = frames[int(len(frames) * rng.uniform(1 / 3, 2 / 3))]
    depth = ndimage.distance_transform_edt(case.inside[frame])
    row, col = rng.choice(np.argwhere(depth > depth.max() / 2))
    return from_seed(case.scan, (frame, col, row))


def followed(case: Case, rng: np.random.Generator) -> Outlines:
    """From true outlines at about 30, 50 and 70% of the way through the structure."""
    frames = np.flatnonzero(case.inside.any(axis=(1, 2)))
    drawn = frames[(len(frames) * rng.uniform([0.25, 0.45, 0.65], [0.35, 0.55, 0.75])).astype(int)]
    outlines = [cut_outline(case.inside[frame], int(frame), (0, 0)) for frame in drawn]
    return from_drawn(case.scan, outlines, np.zeros(0, int))


def missed(case: Case, rng: np.random.Generator) -> Outlines:
    """From a point in plain tissue. One in a cyst or a layer would rightly outline that."""
    frame, region = rng.integers(10, len(case.inside) - 10), case.scan.region
    around = region.mask & ~case.inside[frame - 8 : frame + 8].any(axis=0)
    pixels = np.argwhere(ndimage.binary_erosion(around, iterations=15))
    in_frame = np.pad(pixels[:, ::-1] @ region.mm_from_px.T, [(0, 0), (0, 1)])
    places = transform_points(case.scan.trajectory.poses[frame], in_frame)
    in_balls = [transform_points(shape.ball_from_world, places) for shape in case.shapes]
    row, col = rng.choice(pixels[np.linalg.norm(in_balls, axis=-1).min(axis=0) > 1])
    return from_seed(case.scan, (frame, col, row))


@dataclass(frozen=True)
class Trial:
    error: float
    half_width: float
    holds: bool
    is_doubted: bool


def trial(search: Callable[..., Outlines], case: Case, seed: int) -> Trial | None:
    """None for a refusal."""
    try:
        outlines = search(case, np.random.default_rng(seed))
        found = measure_outlines(case.scan, outlines)
    except sonosweep.InputError:
        return None
    low, high = np.divide(found.interval_ml, case.true_ml)
    error = found.volume_ml / case.true_ml - 1
    return Trial(error, (high - low) / 2, low <= 1 <= high, bool(outlines.findings))


def summary(trials: list[Trial | None]) -> list[str]:
    found = [each for each in trials if each]
    sure = [each for each in found if not each.is_doubted]
    counts = [str(len(trials) - len(found)), str(len(found) - len(sure)), str(len(sure))]
    if not sure:
        return [*counts, "", "", "", f"{sum(each.holds for each in found)} of {len(found)}"]
    errors = [each.error for each in sure]
    return [
        *counts,
        f"{np.mean(errors):+.1%}",
        f"{max(errors, key=abs):+.1%}",
        f"{np.mean([each.half_width for each in sure]):.0%}",
        f"{sum(each.holds for each in found)} of {len(found)}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=500, help="lower seeds guided the design")
    parser.add_argument("--count", type=int, default=10)
    options = parser.parse_args()
    trials = {search: {kind: [] for kind in KINDS} for search in (clicked, followed, missed)}
    for kind in KINDS:
        for seed in range(options.first, options.first + options.count):
            case = simulated(kind, seed)
            for search, of_kind in trials.items():
                of_kind[kind].append(trial(search, case, seed))
    counts = ["Refused", "With a finding", "Without"]
    figures = ["Mean error", "Worst error", "Half width", "Intervals that hold"]
    for search, title in ((clicked, "One seed"), (followed, "Three outlines")):
        rows = [[kind, *summary(each)] for kind, each in trials[search].items()]
        print_table([title, *counts, *figures], rows)
    beside = [one for each in trials[missed].values() for one in each]
    print_table(["A seed", *counts], [["In plain tissue", *summary(beside)[:3]]])


if __name__ == "__main__":
    main()
