"""The groups of flags that several commands share.

A field is named as its keyword in Python, and its flag drops the unit.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sonosweep.core.errors import InputError
from sonosweep.core.spelling import flag_name

if TYPE_CHECKING:
    from sonosweep.core.sweep import Sweep
    from sonosweep.core.trajectory import Trajectory
    from sonosweep.volume.compounder import Blending

_NUMBER_FLAGS = ("--length", "--length-sd", "--fan", "--fan-sd")


def _group(title: str) -> Parameter:
    return Parameter(name="*", group=title, name_transform=flag_name)


@_group("Reading the sweep")
@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    spacing_mm: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None
    "The pixel size in millimetres: one number, or x and y."
    depth_mm: float | None = None
    "The imaging depth shown on the screen, in millimetres. It gives the pixel size."
    depth_rows: tuple[float, float] | None = None
    "TOP BOTTOM. The pixel rows that --depth spans (default: the scanned region's)."
    frames: str | None = None
    "START:STOP[:STEP]. Use only these frames; the first is 0, and STOP is left out."
    crop: tuple[int, int, int, int] | None = None
    "LEFT TOP RIGHT BOTTOM in pixels. Look for the scanned region only in this box."
    pane: int | None = None
    "The pane of a split screen, from 1. `sonosweep info` lists them."
    mask: Path | None = None
    "A picture of a frame's size, white on the scanned region. It replaces the search for it."
    config: Path | None = None
    "The calibration of a tracked file: PLUS's XML or TUS-REC's CSV."
    dataset: str | None = None
    "The array that holds the frames, in an HDF5, MATLAB or .npz file with several."

    def keywords(self) -> dict[str, Any]:
        """The options as keyword arguments of `sonosweep.read_sweep`."""
        return vars(self) | {"frames": None if self.frames is None else _frame_range(self.frames)}

    def read(self, path: Path) -> "Sweep":
        """Read a sweep with these options."""
        from sonosweep.io.sweeps.read import read_sweep

        return read_sweep(path, **self.keywords())

    def read_views(self, paths: list[Path] | None) -> list["Sweep"] | None:
        """Read crossing views with these options."""
        from sonosweep.workflows.inputs import read_view

        return [read_view(path, self.keywords()) for path in paths] if paths else None


@_group("Known poses")
@dataclass(frozen=True, kw_only=True)
class PoseFlags:
    poses: Path | None = None
    "A file of poses: poses.csv, rows of 4 x 4 matrices, a PLUS sequence or a TUS-REC scan."
    image_to_probe: Path | None = None
    "The matrix from the image to the sensor that the poses describe: text, XML or TUS-REC's CSV."
    time_offset_s: float | None = None
    "Seconds to add to the times of the poses to bring them to the clock of the frames."

    def read(self, sweep: "Sweep") -> "Trajectory | None":
        """One pose for each frame of the sweep, or None without --poses."""
        from sonosweep.io.poses.read import read_poses

        if self.poses is None:
            if self.image_to_probe or self.time_offset_s is not None:
                raise InputError(
                    "--image-to-probe and --time-offset apply to --poses, which is missing.",
                    hint="For poses inside the sweep's own file, give the calibration as --config.",
                )
            return None
        return read_poses(
            self.poses, sweep, image_to_probe=self.image_to_probe, time_offset_s=self.time_offset_s
        )


@_group("Scale")
@dataclass(frozen=True, kw_only=True)
class TrackingFlags:
    probe: Path | None = None
    "The probe file that `sonosweep calibrate` wrote."
    length_mm: list[float] | None = None
    "Millimetres between the centres of the first and last frames. One for each sweep."
    length_sd_mm: list[float] | None = None
    "How well the length is known, in millimetres (default: 5% of it)."
    fan_deg: list[float] | None = None
    "The net tilt in degrees, positive where the frames spread with depth; 0 for a slide."
    fan_sd_deg: list[float] | None = None
    "How well the fan is known, in degrees (default: 2, or a tenth of it if that is more)."
    direction: list[Literal["forward", "backward"]] | None = None
    "Whether the probe went towards +z or -z. Without it the result may be mirrored."
    method: Literal["joint", "psd", "sr", "nn"] = "joint"
    "The tracking method; psd, sr and nn are those of Laporte and Arbel (2007)."
    same_settings: bool = False
    "Use the probe file although the transducer, frame size or pixel size is not its own."

    def keywords(self) -> dict[str, Any]:
        """The options as keyword arguments of `sonosweep.track`."""
        return {
            name: value[0] if isinstance(value, list) and len(value) == 1 else value
            for name, value in vars(self).items()
        }


@_group("Scale")
@dataclass(frozen=True, kw_only=True)
class EvidenceFlags(TrackingFlags):
    cross: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None
    "Clips or stills of the same anatomy with the probe turned a quarter round, for the scale."
    orientation: list[Path] | None = None
    "The log of an orientation sensor on the probe: quaternions, gyroscope rates or Clarius's own."
    sensor_axes: str | None = None
    "The sensor's axes along the frame's x, y and z, as in --sensor-axes=y,-z,-x."
    reference: Path | None = None
    "An MRI, CT or ultrasound volume to place the sweep in. It corrects scale, drift and mirror."

    def read(self, reading: ReadFlags) -> dict[str, Any]:
        """The keywords, with the crossing views read."""
        return self.keywords() | {"cross": reading.read_views(self.cross)}


@_group("Blending the frames")
@dataclass(frozen=True, kw_only=True)
class BlendFlags:
    mode: Literal["mean", "maximum", "latest"] = "mean"
    "What a voxel keeps of the frames that reach it."
    interpolation: Literal["linear", "nearest"] = "linear"
    "Blend neighbouring pixels and frames, or take the nearest."
    max_gap_mm: float | None = None
    "The widest gap between neighbouring frames to fill, in millimetres (default: 4)."
    unweighted: bool = False
    "Give all frames the same weight, however well their poses are known."

    def blending(self, position_sd: bool = False) -> "Blending":
        """The options as the library takes them."""
        from sonosweep.volume.compounder import Blending

        blending = Blending(
            mode=self.mode,
            interpolation=self.interpolation,
            weighted=not self.unweighted,
            position_sd=position_sd,
        )
        return (
            blending if self.max_gap_mm is None else replace(blending, max_gap_mm=self.max_gap_mm)
        )


@_group("The volume")
@dataclass(frozen=True, kw_only=True)
class VolumeFlags:
    voxel_mm: float | None = None
    "The side of a voxel in millimetres (default: a pixel, or coarser for a large sweep)."
    format: Literal["nrrd", "nii.gz", "mha"] = "nrrd"
    "The file format of the volume."
    world_axes: bool = False
    "Align the box with the world's axes, not with the frames."
    coverage: bool = False
    "Also write a mask of the scanned voxels."
    position_sd: bool = False
    "Also write a volume of each voxel's position error, in millimetres."
    blend: BlendFlags = BlendFlags()

    def keywords(self) -> dict[str, Any]:
        """The options as keyword arguments of `reconstruct`."""
        own = {
            name: value
            for name, value in vars(self).items()
            if name not in ("blend", "position_sd")
        }
        return own | {"blending": self.blend.blending(self.position_sd)}


@_group("Known poses")
@dataclass(frozen=True, kw_only=True)
class ManyPoseFlags(PoseFlags):
    poses: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None  # type: ignore[assignment]
    "A file of poses for each sweep: poses.csv, 4 x 4 matrices, a PLUS sequence or a TUS-REC scan."

    def read_each(self, sweeps: list["Sweep"]) -> list["Trajectory | None"]:
        """The poses of each sweep, or None for each without --poses."""
        paths: list[Path | None] = [*self.poses] if self.poses else [None] * len(sweeps)
        if len(paths) != len(sweeps):
            raise InputError(
                f"There are {len(sweeps)} sweeps and {len(paths)} files of poses.",
                hint="Name the sweeps first, then one file for each after --poses.",
            )
        return [
            PoseFlags(**{**vars(self), "poses": path}).read(sweep)
            for path, sweep in zip(paths, sweeps, strict=True)
        ]


def one_flag_a_number(words: list[str]) -> list[str]:
    """Numbers for several sweeps may follow one flag, and yet a clip's name may follow them.

    >>> one_flag_a_number(["--fan", "10", "-5", "a.dcm"])
    ['--fan', '10', '--fan', '-5', 'a.dcm']
    """
    spread: list[str] = []
    for word in words:
        is_number = re.fullmatch(r"-?[\d.]+", word) and not Path(word).exists()
        if is_number and spread[-2:-1] and spread[-2] in _NUMBER_FLAGS:
            spread.append(spread[-2])
        spread.append(word)
    return spread


def _frame_range(text: str) -> slice:
    parts = text.split(":")
    if len(parts) not in (2, 3) or not all(part.isdecimal() for part in parts if part):
        raise InputError(
            f"--frames {text} is not a range.", hint="Write it as START:STOP, such as 20:180."
        )
    return slice(*(int(part) if part else None for part in parts))
