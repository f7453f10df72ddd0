"""The figures of docs/locating.md. Run `python -m benchmarks.locating --help`."""

import argparse
import math
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage, stats

from benchmarks import locating_cases as cases
from sonosweep import Image, RandomSearch, locate, read_image
from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import (
    invert,
    pose_from_rotvec_translation,
    rotvec_translation_from_pose,
)
from sonosweep.registration.inputs import as_grid
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.search.random import objective, random_search, uniform_poses

WRONG_PX = 4
GEOMETRIES = {"picture": (2, 2), "slice": (2, 3), "volume": (3, 3)}


def paper_trials(head: Image, trials: int) -> None:
    """Han et al.'s experiment: a segmented brain against its head, by SSD, within 50 px and 45°."""
    head = Image(head.array, np.eye(3))
    solid = ndimage.binary_fill_holes(head.array > 0.15 * np.percentile(head.array, 99))
    brain = Image(ndimage.distance_transform_edt(solid) > 14, np.eye(3))
    part = as_grid(head, brain, "the brain", zero_is_unknown=False)
    full = as_grid(head, None, "the head", zero_is_unknown=False)
    problem = RegistrationProblem(part, full, full.centre_mm, 50, math.radians(45))
    ssd = objective(problem, "ssd", scale=0)

    def succeeded(pose: Floats) -> bool:
        turn_rad = rotvec_translation_from_pose(pose)[2]
        shift_px = np.abs(problem.bounds.shifts_mm(pose[None])).max()
        return bool(shift_px < 1 and abs(turn_rad) < math.radians(0.2))

    starts = uniform_poses(problem, trials, np.random.default_rng(0))
    descents = sum(succeeded(_descend(ssd, start, problem.shape.radius_mm)) for start in starts)
    settings = (RandomSearch(similarity="ssd", seed=seed) for seed in range(trials))
    searches = sum(succeeded(random_search(problem, each)[0]) for each in settings)
    print(
        f"{trials} trials: random search {searches / trials:.1%}, descent {descents / trials:.1%}"
    )


def _descend(similarity: Callable[[Floats], Floats], pose: Floats, radius_px: float) -> Floats:
    """Plain gradient steps, halved whenever one fails."""
    axes = np.diag([1, 1, 1 / radius_px, 1, 1, 1])[2:5]
    probes = pose_from_rotvec_translation(0.1 * axes)
    value, step_px = similarity(pose[None])[0], 2.0
    while step_px > 0.01:
        slope = similarity(pose @ probes) - similarity(pose @ invert(probes))
        if not 0 < (length := np.linalg.norm(slope)) < math.inf:
            break
        trial = pose @ pose_from_rotvec_translation(step_px * slope / length @ axes)
        if (reached := similarity(trial[None])[0]) > value:
            pose, value = trial, reached
        else:
            step_px /= 2
    return pose


def verdicts(geometry: str, subjects: Sequence[cases.Subject], count: int, seed: int) -> None:
    """Print a row for each kind of case, taking the subjects in turn; the last two are drawn."""
    print("| Part | Case | Found | Ambiguous | Not found | Wrongly found | Median error, px |")
    total = Counter[str]()
    for number, kind in enumerate(cases.KINDS):
        # A mirrored slice is the same slice turned over, and a second pass is no slice.
        if geometry == "slice" and kind in ("mirrored", "second pass"):
            continue
        tally, errors, people = Counter[str](), [], subjects[-2:] if "CT" in kind else subjects
        for n in range(count):
            subject, other = people[n % len(people)], people[(n + 1) % len(people)]
            rng = np.random.default_rng([seed, number, n])
            case = cases.make_case(kind, GEOMETRIES[geometry][0], subject, other, rng)
            location = locate(case.part, case.full, **case.options)
            error = math.inf if case.truth is None else cases.error_px(case, location.matrix)
            wrong = location.verdict == "found" and error > WRONG_PX
            tally["wrong" if wrong else location.verdict] += 1
            errors += [error] if location.verdict == "found" and not wrong else []
            if wrong:
                print(f"{kind} {n}: score {location.score:.2f}, {error:.1f} px", file=sys.stderr)
        counts = " | ".join(str(tally[key]) for key in ("found", "ambiguous", "not_found", "wrong"))
        median = f"{np.median(errors):.2f}" if errors else ""
        print(f"| {geometry} | {kind} | {counts} | {median} |", flush=True)
        total += tally
    upper = stats.beta.ppf(0.95, total["wrong"] + 1, total.total() - total["wrong"])
    print(
        f"{total['wrong']} of {total.total()} wrongly found: under {upper:.2%} with 95% confidence"
    )


def large_inputs() -> None:
    """Time a 4,000 x 4,000 picture and a 512 x 512 x 300 volume, with small and large parts."""
    rng = np.random.default_rng(0)
    for shape, sides in (((4000, 4000), (150, 1000)), ((300, 512, 512), (64, 160))):
        values = np.zeros(shape, np.float32)
        for grain in (2, 4, 10, 20, 50):  # detail on every scale, built without large temporaries
            noise = rng.standard_normal([n // grain + 1 for n in shape], np.float32)
            values += noise[np.ix_(*(np.arange(n) // grain for n in shape))]
        full = Image(ndimage.gaussian_filter(values, 1, output=values), np.eye(len(shape) + 1))
        for side, sign in ((side, sign) for side in sides for sign in (1, -1)):
            cut, truth, _ = cases.cut(full, side, len(shape), rng)
            case = cases.Case(Image(sign * cut, full.world_from_index), full, truth)
            start = time.process_time()
            location = locate(case.part, full)
            print(
                f"{cut.shape[::-1]} in {shape[::-1]}, {'same' if sign > 0 else 'inverted'}: "
                f"{location.verdict}, {cases.error_px(case, location.matrix):.2f} px off, "
                f"{time.process_time() - start:.1f} CPU s; the process has peaked at "
                f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB",
                flush=True,
            )


def main(arguments: Sequence[str] | None = None) -> None:
    names = ("paper", *GEOMETRIES, "large")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--trials", type=int, default=1000, help="of the paper's experiment")
    parser.add_argument("--count", type=int, default=20, help="cases of each kind")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--subject",
        nargs="+",
        action="append",
        default=[],
        help="co-registered images of one person, used beside two drawn heads; the first picture "
        "is the head of the paper's experiment",
    )
    options = parser.parse_args(arguments)
    given = [[read_image(path) for path in paths] for paths in options.subject]

    def subjects(dimensions: int) -> list[cases.Subject]:
        rng = np.random.default_rng(options.seed)
        drawn = [cases.draw_head(dimensions, rng) for _ in range(2)]
        return [*(images for images in given if images[0].array.ndim == dimensions), *drawn]

    for name in options.only:
        if name == "paper":
            paper_trials(subjects(2)[0][0], options.trials)
        elif name == "large":
            large_inputs()
        else:
            verdicts(name, subjects(GEOMETRIES[name][1]), options.count, options.seed)


if __name__ == "__main__":
    main()
