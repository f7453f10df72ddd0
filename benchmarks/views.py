"""Crossing and overlapping views against their truth. Prints the tables of docs/crossing.md."""

import argparse
import time
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

import sonosweep
from benchmarks.real import Recording
from benchmarks.tables import print_table
from sonosweep.evaluation.errors import frame_errors_mm, net_fan_deg
from sonosweep.simulation import CLINICAL, Scanner, hand_steps, handheld_path, second_view
from sonosweep.tracking.options import TrackingOptions
from sonosweep.tracking.views.link import Failure, judged, places
from sonosweep.tracking.views.member import Member, measured_view
from sonosweep.tracking.views.stack import side_mm
from sonosweep.workflows.options import MotionEvidence
from sonosweep.workflows.track import track_sweeps

PARTS = ("simulated", "unrelated", "real")
_SEEDS = range(100, 105)


@dataclass(frozen=True)
class Case:
    kind: str = "linear"
    phantom: str = "tissue"
    settings: dict[str, Any] = field(default_factory=dict)
    frames: int = 120
    step_mm: float = 0.22
    fan_deg: float = 0.0
    turn_deg: float = 90.0
    shift_mm: float = 0.0
    still: bool = False

    def views(self, seed: int) -> tuple["sonosweep.Simulation", "sonosweep.Simulation"]:
        """The second is turned and goes either way, with more gain and a changing pressure."""
        rng, scanner = np.random.default_rng(seed), Scanner.of(self.kind, **self.settings)

        def path(sense: int) -> np.ndarray:
            steps = sense * hand_steps(self.frames, self.step_mm, rng=rng)
            fan_deg = sense * (self.fan_deg + rng.normal(0, 4))
            return handheld_path(steps, rng=rng, pivot_mm=scanner.face_mm, fan_deg=fan_deg)

        first = sonosweep.simulate(path(1), scanner, self.phantom, rng=rng)
        return first, second_view(
            first,
            [np.eye(4)] if self.still else path(rng.choice([-1, 1])),
            replace(scanner, gain_db=scanner.gain_db + 3),
            turn_deg=rng.choice([-1, 1]) * self.turn_deg + rng.normal(0, 6),
            shift_mm=self.shift_mm + rng.normal(0, 1.5),
            pressure=0.005,
            rng=rng,
        )


_LIMB = Case(phantom="limb", settings=dict(CLINICAL), frames=70, step_mm=0.5)
CASES = {
    "Two slides over a nodule": Case(),
    "Turned by only 60 degrees": Case(turn_deg=60),
    "Two fans of 45 degrees, convex probe": Case("convex", step_mm=0.05, fan_deg=45),
    "Two slides over a limb, clinical settings": _LIMB,
    "A still of a nodule": Case(still=True),
    "A still of a limb": replace(_LIMB, still=True),
    "Side by side, with the first's length": Case(turn_deg=0, shift_mm=18),
}


def simulated() -> None:
    """Root mean squares over the first sweeps' lengths and fans, and over all sweeps' positions."""
    rows = []
    for name, case in CASES.items():
        scores = np.array([_score(case, *case.views(seed)) for seed in _SEEDS])
        solved = scores[np.isfinite(scores[:, 0])]
        length, fan, error, ratio = np.sqrt((solved**2).mean(axis=0))
        figures = f"{length:.1%}", f"{fan:.1f}", f"{error:.2f}", f"{ratio:.1f}"
        rows.append([name, f"{len(solved)} of {len(scores)}", *figures])
    print_table(["Views", "Solved", "Length", "Fan, degrees", "Position, mm", "Error / sd"], rows)


def _score(
    case: Case, first: "sonosweep.Simulation", second: "sonosweep.Simulation"
) -> list[float]:
    length_mm = first.truth.length_mm
    evidence = MotionEvidence(cross=second.sweep) if case.still else MotionEvidence()
    if case.turn_deg == 0:
        evidence = MotionEvidence(length_mm=length_mm, length_sd_mm=0.02 * length_mm)
    views = [first] if case.still else [first, second]
    try:
        found = [scan.trajectory for scan in track_sweeps([each.sweep for each in views], evidence)]
    except sonosweep.InputError:
        return [np.nan] * 4
    errors_mm = np.concatenate(
        [
            frame_errors_mm(a.poses, b.truth.poses, a.region.points_mm)
            for a, b in zip(found, views, strict=True)
        ]
    )
    sd_mm = np.concatenate([each.sd_mm for each in found])
    fan_deg = net_fan_deg(found[0].poses) - net_fan_deg(first.truth.poses)
    ratio = np.sqrt(errors_mm @ errors_mm / (sd_mm @ sd_mm))
    return [found[0].length_mm / length_mm - 1, fan_deg, errors_mm.mean(), ratio]


def unrelated(paths: list[Path]) -> None:
    """Each sweep against the next one and three of its frames, all brought to one size."""
    groups = {
        "Simulated, of one layout": [
            Case().views(seed)[seed % 2].sweep for seed in range(200, 208)
        ],
        "Real, of different scanners": [
            each.sweep[:120]
            for each in {Recording(path).scanner: Recording(path) for path in paths}.values()
        ],
    }
    rows = []
    for name, sweeps in groups.items():
        results = []
        for sweep, other in zip(sweeps, sweeps[1:] + sweeps[:1], strict=True):
            fixed = _member(sweep, None)
            stills = (other[number : number + 1] for number in len(other) * np.arange(1, 4) // 4)
            for view in (other, *stills):
                moving = _member(view, fixed.view.side_mm).view
                rounds = list(places(fixed.view, moving))
                tied = any(not isinstance(judged(each, True), Failure) for each in rounds)
                best = rounds[-1][:1]
                results += [(tied, each.seen.score, each.seen.landmark_score) for each in best]
        if results:
            tied, scores, landmarks = np.transpose(results)
            rows.append(
                [
                    name,
                    f"{tied.sum():.0f} of {len(tied)}",
                    f"{scores.max():.1f}",
                    f"{landmarks.max():.1f}",
                ]
            )
    print_table(["Unrelated views", "Wrongly tied", "Best score", "Best landmark score"], rows)


def _member(sweep: "sonosweep.Sweep", wanted_mm: float | None) -> Member:
    options = TrackingOptions(has_other_views=True)
    own_mm = side_mm(measured_view(sweep[:1], options, True).region)
    scale = (wanted_mm or own_mm) / own_mm
    resized = sonosweep.Sweep(sweep.frames, tuple(scale * np.array(sweep.spacing_mm)))
    return Member.of(measured_view(resized, options, True), scale * own_mm, "")


def real(paths: list[Path]) -> None:
    """Every two one-pass recordings of one scanner, in both orders, with no scale given."""
    recordings = [Recording(path) for path in paths]
    passes = [each for each in recordings if each.is_one_pass]
    passes += [
        Recording(each.path, n) for each in recordings if not each.is_one_pass for n in (0, 1)
    ]
    rows = []
    for first, second in permutations(passes, 2):
        if first.scanner != second.scanner:
            continue
        middles = [each.truth.poses[len(each.truth) // 2, :3, 2] for each in (first, second)]
        angle = f"{np.degrees(np.arccos(abs(middles[0] @ middles[1]))):.0f}"
        try:
            found = sonosweep.track(first.sweep, cross=second.sweep)
            true_mm = first.travel_mm[0]
            outcome = f"{found.length_mm / true_mm - 1:+.0%}, sd {found.length_sd_mm / true_mm:.0%}"
        except sonosweep.InputError as error:
            outcome = f"Refused: {error.message[:70]}"
        rows.append([str(first), str(second), angle, outcome])
    print_table(["Sweep", "Crossing view", "Degrees between them", "Error of the length"], rows)


def time_views() -> None:
    """Wall-clock seconds of `track --cross`, once its kernels are loaded."""
    case = Case(settings={"shape": (480, 480), "pixel_mm": 0.08}, frames=300, step_mm=0.12)
    (first, second), stranger = case.views(0), case.views(1)[1]
    views = {"": second, "A crossing sweep": second, "An unrelated sweep": stranger}
    views = {name: each.sweep for name, each in views.items()} | {"A still": second.sweep[120:121]}
    rows = []
    for name, view in views.items():
        start, outcome = time.perf_counter(), "solved"
        try:
            sonosweep.track(first.sweep, cross=view)
        except sonosweep.InputError:
            outcome = "refused"
        rows.append([name, outcome, f"{time.perf_counter() - start:.1f}"])
    print_table(["300 frames of 480 x 480, and", "Outcome", "Seconds"], rows[1:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.views", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--real", nargs="+", type=Path, default=[], metavar="SWEEP")
    options = parser.parse_args()
    if "simulated" in options.only:
        simulated()
    if "unrelated" in options.only:
        unrelated(options.real)
    if "real" in options.only and options.real:
        real(options.real)


if __name__ == "__main__":
    main()
