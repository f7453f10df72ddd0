"""The simulated inputs on which the features are timed."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import sonosweep
from benchmarks.reading import write_video
from sonosweep.simulation import Scanner, hand_steps, handheld_path, stepped_path
from sonosweep.workflows.simulate import write_simulation

STEP_MM = 0.1
_SCREEN = (1080, 1920)


@dataclass(frozen=True)
class Size:
    """With `video`, the frames are enlarged and recorded from a 1080p screen."""

    frames: int
    side_px: int
    video: bool = False

    @property
    def scanner(self) -> Scanner:
        return Scanner(shape=(self.side_px,) * 2, pixel_mm=0.15 if self.side_px < 300 else 0.1)

    def __str__(self) -> str:
        return f"{self.frames:,} x {'1080p video' if self.video else f'{self.side_px}²'}"


SIZES = {
    "small": Size(60, 200),
    "usual": Size(240, 480),
    "tenfold": Size(2400, 480),
    "video": Size(240, 480, video=True),
    "long": Size(10_000, 200),
}


@dataclass(frozen=True)
class Inputs:
    """The files of one size. `spacing_mm` is None where the clip records it. `seed` is the
    frame, column and row of the nodule's middle."""

    size: Size
    folder: Path
    sweep: Path
    phantom: Path
    spacing_mm: float | None
    length_mm: float
    seed: tuple[int, int, int]


def make_inputs(size: Size, folder: Path) -> Inputs:
    """Simulate a stepped phantom and a freehand sweep over tissue; calibrate and track."""
    rng, scanner = np.random.default_rng(0), size.scanner
    folder.mkdir()
    steps_mm = hand_steps(size.frames, min(0.15, 400 / size.frames), rng=rng)
    path = handheld_path(steps_mm, rng=rng, pivot_mm=scanner.face_mm)
    scan = sonosweep.simulate(path, scanner, "tissue", rng=rng)
    stepped = sonosweep.simulate(stepped_path(150, STEP_MM), scanner, rng=rng).sweep
    write_simulation(scan, folder)
    sweep, phantom, spacing_mm = folder / "sweep.nrrd", folder / "phantom.nrrd", None
    sonosweep.write_sweep(stepped, phantom)
    if size.video:
        sweep, phantom, spacing_mm = (
            folder / "sweep.mp4",
            folder / "phantom.mp4",
            scanner.pixel_mm / 2,
        )
        write_video(sweep, _on_screen(scan.sweep.frames))
        write_video(phantom, _on_screen(stepped.frames))
    else:  # as people outline: a dozen frames or so
        labels = scan.labels.copy()
        labels[np.arange(size.frames) % (size.frames // 20) > 0] = 0
        sonosweep.write_sweep(sonosweep.Sweep(labels, scanner.pixel_mm), folder / "labels.nrrd")
        for outline in labels[:: size.frames // 20]:  # a tube along the whole sweep
            outline[:] = np.hypot(*np.indices(outline.shape) - size.side_px / 2) < size.side_px / 16
        sonosweep.write_sweep(sonosweep.Sweep(labels, scanner.pixel_mm), folder / "vessel.nrrd")
    probe = sonosweep.calibrate(
        sonosweep.read_sweep(phantom, spacing_mm=spacing_mm), step_mm=STEP_MM
    )
    sonosweep.write_probe(probe, folder / "probe.json")
    tracked = sonosweep.track(sonosweep.read_sweep(sweep, spacing_mm=spacing_mm), probe)
    sonosweep.write_poses(tracked, folder / "poses.csv")
    sonosweep.write_image(
        sonosweep.compound(scan.sweep, scan.truth, 0.3), folder / "reference.nrrd"
    )
    widest = int(np.argmax([np.count_nonzero(frame) for frame in scan.labels]))
    row, col = np.argwhere(scan.labels[widest]).mean(axis=0).astype(int).tolist()
    seed = widest, col, row
    return Inputs(size, folder, sweep, phantom, spacing_mm, scan.truth.length_mm, seed)


def _on_screen(frames: np.ndarray) -> np.ndarray:
    screens, side = np.zeros((len(frames), *_SCREEN), np.uint8), 2 * frames.shape[1]
    for screen, frame in zip(screens, frames, strict=True):
        screen[60 : 60 + side, 480 : 480 + side] = cv2.resize(frame, (side, side))
    return screens
