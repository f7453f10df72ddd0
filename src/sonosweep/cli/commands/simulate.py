"""`sonosweep simulate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from sonosweep.core.errors import InputError

if TYPE_CHECKING:
    from numpy.random import Generator

    from sonosweep.core.arrays import Floats
    from sonosweep.simulation import Scanner, Simulation


@Parameter(name="*", group="The path")
@dataclass(frozen=True, kw_only=True)
class PathOptions:
    stepped: bool = False
    "Parallel frames at equal steps, as from a motor stage, instead of a hand's path."
    frames: int = 120
    "The number of frames."
    step: float = 0.15
    "Millimetres from frame to frame, on average for a hand."
    fan: float = 0.0
    "Degrees by which the hand tilts the probe over the sweep."
    pause: tuple[int, int] | None = None
    "FIRST LAST. The hand rests between these frames."
    reversal: tuple[int, int] | None = None
    "FIRST LAST. The hand goes back between these frames."
    passes: int = 1
    "How often the hand covers the ground: 2 is out and back."
    rock: float = 0.0
    "Degrees by which the hand tilts the probe to and fro, once in 30 frames."
    stray: bool = False
    "The hand slides sideways by 15 to 40% of its travel and turns by 5 to 12 degrees."
    poses: Path | None = None
    "A file of poses to follow instead."

    def path(self, scanner: "Scanner", rng: "Generator") -> "Floats":
        """The pose of each frame."""
        from sonosweep.io.poses.read import read_poses
        from sonosweep.simulation import fast_path, hand_steps, handheld_path, stepped_path

        if self.poses is not None:
            if self != PathOptions(poses=self.poses):
                raise InputError("--poses is the whole path.", "Leave out the other path options.")
            return read_poses(self.poses).poses
        if self.stepped:
            if self != PathOptions(stepped=True, frames=self.frames, step=self.step):
                raise InputError("--stepped has no hand.", "Give it only --frames and --step.")
            return stepped_path(self.frames, self.step)
        steps = hand_steps(
            self.frames,
            self.step,
            rng=rng,
            pause=self.pause,
            reversal=self.reversal,
            passes=self.passes,
        )
        hand = fast_path if self.stray else handheld_path
        return hand(steps, rng=rng, pivot_mm=scanner.face_mm, fan_deg=self.fan, rock_deg=self.rock)


@Parameter(name="*", group="The scanner")
@dataclass(frozen=True, kw_only=True)
class ScannerOptions:
    scanner: Literal["linear", "convex", "sector"] = "linear"
    "The kind of probe. It sets the defaults of the frame and the beam."
    preset: Literal["clinical", "small-animal"] | None = None
    "Settings like a clinic's or like a scanner's for mice. The options below overrule them."
    size: tuple[int, int] | None = None
    "WIDTH HEIGHT of a frame in pixels."
    pixel: float | None = None
    "The pixel size in millimetres."
    frequency: float | None = None
    "In megahertz."
    aperture: float | None = None
    "The height of the elements across the scan plane, in millimetres."
    focus: float | None = None
    "The focal length across the scan plane, in millimetres."
    gain: float | None = None
    "In decibels; 0 without a preset."
    dynamic_range: float | None = None
    "The decibels that log compression spreads over the grey levels; 60 without a preset."
    noise: float | None = None
    "Electronic noise in decibels, relative to even speckle; -30 without a preset."
    persistence: float | None = None
    "Frame averaging: the share of each picture that comes from the one before."
    smoothing: float | None = None
    "The scanner's blur, as a standard deviation in millimetres."
    attenuation: float | None = None
    "Decibels by which echoes fade with each millimetre of depth."
    clutter: float | None = None
    "A haze that moves with the probe, in decibels relative to even speckle."
    reverberation: float | None = None
    "Lines under the probe's face, in decibels relative to even speckle."
    compounding: float | None = None
    "Degrees by which two further looks are steered, up to 20."
    speckle_reduction: float | None = None
    "The strength of the filter that smooths speckle but keeps edges, from 0 to 1."

    def build(self) -> "Scanner":
        """The options as the library takes them."""
        from sonosweep.simulation import CLINICAL, SMALL_ANIMAL, Scanner

        settings = {
            "shape": self.size and self.size[::-1],
            "pixel_mm": self.pixel,
            "frequency_mhz": self.frequency,
            "aperture_mm": self.aperture,
            "focus_mm": self.focus,
            "gain_db": self.gain,
            "range_db": self.dynamic_range,
            "noise_db": self.noise,
            "persistence": self.persistence,
            "smoothing_mm": self.smoothing,
            "attenuation_db_per_mm": self.attenuation,
            "clutter_db": self.clutter,
            "reverberation_db": self.reverberation,
            "compounding_deg": self.compounding,
            "speckle_reduction": self.speckle_reduction,
        }
        given = {name: value for name, value in settings.items() if value is not None}
        preset = {None: {}, "clinical": CLINICAL, "small-animal": SMALL_ANIMAL}[self.preset]
        return Scanner.of(self.scanner, **{**preset, **given})


@Parameter(name="*", group="The recording")
@dataclass(frozen=True, kw_only=True)
class RecorderOptions:
    blend: float | None = None
    "Convert the 30 frames a second to this rate by blending."
    interlace: bool = False
    "Weave each two frames into one."
    loop: int | None = None
    "Play the clip round and round, and record this many frames."

    def record(self, scan: "Simulation") -> "Simulation":
        """The clip as the recorder stores it."""
        from sonosweep.simulation import blended, interlaced, looped

        if self.blend is not None:
            scan = blended(scan, self.blend)
        if self.interlace:
            scan = interlaced(scan)
        return scan if self.loop is None else looped(scan, self.loop)


def simulate(
    *,
    output: Annotated[Path, Parameter(name=("--output", "-o"))],
    phantom: Literal["speckle", "tissue", "artery", "limb"] = "speckle",
    pressure: float = 0.0,
    breathing: Literal["slow", "mouse"] | None = None,
    in_air: tuple[int, int] | None = None,
    second: Literal["across", "still", "beside"] | None = None,
    seed: int = 0,
    path: PathOptions = PathOptions(),
    settings: ScannerOptions = ScannerOptions(),
    recorder: RecorderOptions = RecorderOptions(),
    overwrite: bool = False,
) -> None:
    """Simulate a sweep, with its true poses and labels.

    Parameters
    ----------
    output
        The folder to write into.
    phantom
        Even speckle, uneven tissue with a nodule of known size, that with a pulsing artery, or a
        limb with layers, fibres and a bone.
    pressure
        How much the probe's pressure varies, as a strain such as 0.01.
    breathing
        The tissue moves with a person's breath, or with a mouse's gasps.
    in_air
        FIRST LAST. The probe is off the skin in these frames.
    second
        Also a second view of the same anatomy: a sweep or a still across the first, or a pass
        beside it that overlaps by 40%.
    seed
        Another seed gives another phantom and another hand.
    overwrite
        Replace earlier results in that folder.
    """
    import numpy as np

    from sonosweep.io.atomic import whole_outputs
    from sonosweep.simulation import MOUSE_BREATHING, Breathing, second_view
    from sonosweep.simulation import simulate as run
    from sonosweep.workflows.simulate import (
        SECOND_FILES,
        SIMULATION_FILES,
        write_second,
        write_simulation,
    )

    if seed < 0:
        raise InputError(f"--seed must not be negative; got {seed}.")
    rng, scanner = np.random.default_rng(seed), settings.build()
    breath = {None: None, "slow": Breathing(), "mouse": MOUSE_BREATHING}[breathing]
    poses = path.path(scanner, rng)
    if in_air and not 0 <= in_air[0] <= in_air[1] < len(poses):
        raise InputError(f"Frames {in_air[0]} to {in_air[1]} are no stretch of {len(poses)}.")
    lifted = range(in_air[0], in_air[1] + 1) if in_air else ()
    names = (*SIMULATION_FILES, *(SECOND_FILES if second else ()))
    with whole_outputs(output, names, overwrite, SECOND_FILES) as scratch:
        done = run(
            poses, scanner, phantom, pressure=pressure, breathing=breath, in_air=lifted, rng=rng
        )
        if second:
            again = np.eye(4)[None] if second == "still" else path.path(scanner, rng)
            turn_deg, shift_mm = rng.normal(0, 4), rng.normal(0, 0.03 * scanner.size_mm[0])
            if second == "beside":
                shift_mm += 0.6 * scanner.size_mm[0]
            else:
                turn_deg += rng.choice([-90, 90])
            other = second_view(
                done, again, turn_deg=turn_deg, shift_mm=shift_mm, pressure=pressure, rng=rng
            )
            write_second(other if second == "still" else recorder.record(other), scratch)
        done = recorder.record(done)
        write_simulation(done, scratch)
    print(f"{len(done.sweep)} frames over {done.truth.length_mm:.2f} mm: {output / 'sweep.nrrd'}")
    print(f"Their true poses: {output / 'truth.csv'}")
    if second:
        print(f"The second view: {output / 'sweep-2.nrrd'}, with {output / 'truth-2.csv'}")
    for label, volume_ml in done.volumes_ml.items():
        print(f"The nodule holds {volume_ml:.3f} mL: label {label} of {output / 'labels.nrrd'}")
