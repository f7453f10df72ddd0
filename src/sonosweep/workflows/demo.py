"""The whole job on simulated scans, so that the result can be held against the truth."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sonosweep.core.arguments import PathName
from sonosweep.core.errors import InputError
from sonosweep.evaluation.comparison import Evaluation
from sonosweep.io.atomic import whole_outputs
from sonosweep.io.containers.nrrd import write_sweep
from sonosweep.io.probe import write_probe
from sonosweep.report.calibration import probe_picture
from sonosweep.simulation import (
    Scanner,
    Simulation,
    hand_steps,
    handheld_path,
    second_view,
    simulate,
    stepped_path,
)
from sonosweep.volume.volumetry.measure import LabelVolume
from sonosweep.workflows.calibrate import calibrate
from sonosweep.workflows.evaluate import evaluate
from sonosweep.workflows.measure import measure
from sonosweep.workflows.options import MotionEvidence, VolumeOptions
from sonosweep.workflows.reconstruct import STALE, Reconstruction, output_names, write_scans
from sonosweep.workflows.simulate import (
    SECOND_FILES,
    SIMULATION_FILES,
    write_second,
    write_simulation,
)
from sonosweep.workflows.track import track_sweeps

_STEP_MM = 0.1
_SCANNER = Scanner(shape=(240, 280))
_OWN_FILES = ("phantom.nrrd", "probe.json", "probe.png", "errors.png")


@dataclass(frozen=True, kw_only=True, eq=False)
class Demo:
    """What was found from the pixels alone, and the truth to compare it with."""

    reconstruction: Reconstruction
    evaluation: Evaluation
    nodule: LabelVolume
    true_volume_ml: float


def demo_clips(seed: int = 0) -> tuple[Simulation, Simulation]:
    """Two freehand sweeps over a nodule: across it, and then along it with more gain."""
    if seed < 0:
        raise InputError(f"The seed must not be negative; got {seed}.")
    rng, pivot_mm = np.random.default_rng(seed), _SCANNER.face_mm
    first = handheld_path(hand_steps(200, 0.15, rng=rng), rng=rng, pivot_mm=pivot_mm, fan_deg=8)
    second = handheld_path(hand_steps(140, 0.25, rng=rng), rng=rng, pivot_mm=pivot_mm)
    across = simulate(first, _SCANNER, "tissue", rng=rng)
    brighter = replace(_SCANNER, gain_db=2)
    return across, second_view(across, second, brighter, turn_deg=84, shift_mm=1.5, rng=rng)


def demo(output: PathName = "sonosweep-demo", *, seed: int = 0, overwrite: bool = False) -> Demo:
    """From two crossing sweeps to a nodule's millilitres, with no calibration.

    The folder gets what `reconstruct` and `simulate` write. To try calibration with, it also gets
    a stepped scan of even speckle and its probe file.
    """
    results = output_names(VolumeOptions(), ("poses", "poses-2"))
    names = (*results, *SIMULATION_FILES, *SECOND_FILES, *_OWN_FILES)
    with whole_outputs(Path(output), names, overwrite, STALE) as folder:
        across, along = demo_clips(seed)
        write_simulation(across, folder)
        write_second(along, folder)
        scans = track_sweeps([across.sweep, along.sweep], MotionEvidence(direction="forward"))
        trajectory = scans[0].trajectory

        stepped = simulate(stepped_path(160, _STEP_MM), _SCANNER, "speckle", rng=seed).sweep
        probe = calibrate(stepped, step_mm=_STEP_MM)
        write_sweep(stepped, folder / "phantom.nrrd")
        write_probe(probe, folder / "probe.json")
        (folder / "probe.png").write_bytes(probe_picture(probe))
        return Demo(
            reconstruction=write_scans(scans, folder, VolumeOptions()),
            evaluation=evaluate(trajectory, across.truth, plot=folder / "errors.png"),
            nodule=measure(across.sweep, trajectory, seeds=[_click(across)]).labels[0],
            true_volume_ml=across.volumes_ml[1],
        )


def _click(scan: Simulation) -> tuple[int, float, float]:
    """The middle of the picture half-way along the sweep, where the nodule lies."""
    rows, cols = scan.sweep.shape
    return len(scan.sweep) // 2, cols / 2, rows / 2
