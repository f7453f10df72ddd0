"""poses.csv, and the JSON file beside it that keeps what a table cannot."""

import csv
import math
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding
from sonosweep.core.geometry import twist_from_pose
from sonosweep.core.region import Region
from sonosweep.core.trajectory import NO_POSE, Trajectory
from sonosweep.core.uncertainty import Uncertainty
from sonosweep.io.faults import reading
from sonosweep.io.nrrd import write_sweep
from sonosweep.io.pose_table import POSE_COLUMNS

__all__ = ["FORMAT_VERSION", "read_details", "write_poses", "write_sweep"]

FORMAT, FORMAT_VERSION = "sonosweep-poses", 1
_MAX_VALUES = 250_000_000


class _Array(msgspec.Struct):
    """Little-endian float64 or bytes, compressed with zlib; JSON holds them as base64."""

    shape: list[int]
    zlib: bytes

    @classmethod
    def of(cls, array: NDArray[Any], dtype: str = "<f8") -> "_Array":
        return cls(list(array.shape), zlib.compress(array.astype(dtype).tobytes(), 1))

    def values(self, dtype: str = "<f8") -> NDArray[Any]:
        if not 0 <= (size := math.prod(self.shape)) <= _MAX_VALUES:
            raise ValueError("an array is too large")
        data = zlib.decompressobj().decompress(self.zlib, 8 * size + 1)
        if not np.isfinite(array := np.frombuffer(data, dtype).reshape(self.shape)).all():
            raise ValueError("an array is not finite")
        return array.copy()


class _Region(msgspec.Struct):
    shape: str
    apex_mm: tuple[float, float] | None
    mm_from_px: tuple[tuple[float, float], tuple[float, float]]
    mask: _Array


class _Uncertainty(msgspec.Struct):
    scale_sd: float
    step_covariances: _Array
    modes: _Array


class _Version(msgspec.Struct):
    format: str
    format_version: int


class _Details(_Version):
    method: str
    mirror_settled: bool
    findings: tuple[Finding, ...]
    poses: _Array
    region: _Region | None
    uncertainty: _Uncertainty | None
    covariances: list[list[float]] | None  # for other programs; we derive them again


def write_poses(trajectory: Trajectory, csv_path: Path) -> None:
    """Write the table, and beside it a JSON file of the same stem."""
    csv_path = Path(csv_path)
    if csv_path.suffix.lower() == ".json":
        raise InputError(f"The poses are a table, not {csv_path.name}.", "End the name in .csv.")
    twists, times, sd = twist_from_pose(trajectory.poses), trajectory.times_s, trajectory.sd_mm
    values = np.c_[twists[:, 3:], np.degrees(twists[:, :3])].round(6) + 0.0  # no "-0.000000"
    with csv_path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["frame", "time_s", *POSE_COLUMNS, "sd_mm", "status"])
        for n, pose in enumerate(values):
            time, error = ("" if part is None else f"{part[n]:.6f}" for part in (times, sd))
            table.writerow([n, time, *(f"{v:.6f}" for v in pose), error, trajectory.status[n]])
    details = _details(trajectory)
    fields = (
        b' "%b": %b' % (name.encode(), msgspec.json.encode(getattr(details, name), enc_hook=_plain))
        for name in details.__struct_fields__
    )
    csv_path.with_suffix(".json").write_bytes(b"{\n" + b",\n".join(fields) + b"\n}\n")


def _plain(value: Any) -> Any:
    return value.tolist()  # NumPy's numbers and arrays


def _details(trajectory: Trajectory) -> _Details:
    region, model, covariances = trajectory.region, trajectory.uncertainty, trajectory.covariances
    return _Details(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        method=trajectory.method,
        mirror_settled=trajectory.mirror_settled,
        findings=trajectory.findings,
        poses=_Array.of(trajectory.poses),
        region=None
        if region is None
        else _Region(
            region.shape, region.apex_mm, region.mm_from_px.tolist(), _Array.of(region.mask, "?")
        ),
        uncertainty=None
        if model is None
        else _Uncertainty(
            model.scale_sd, _Array.of(model.step_covariances), _Array.of(model.modes)
        ),
        covariances=None
        if covariances is None
        else [[float(f"{value:.5g}") for value in each.flat] for each in covariances],
    )


def read_details(table: Trajectory, csv_path: Path) -> Trajectory | None:
    """Complete a table's poses from the JSON file beside it; None if we wrote no such file."""
    path = csv_path.with_suffix(".json")
    with reading(path, "the JSON file that was written with the poses"):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if f'"{FORMAT}"'.encode() not in (start := file.read(4096)):
                return None
            text = start + file.read()
        if (version := msgspec.json.decode(text, type=_Version).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}; this program reads up to {FORMAT_VERSION}.",
                hint="Upgrade sonosweep.",
            )
        return _completed(table, msgspec.json.decode(text, type=_Details))


def _completed(table: Trajectory, details: _Details) -> Trajectory:
    poses, placed = details.poses.values(), np.array(table.status) != NO_POSE
    if poses.shape != table.poses.shape or not np.allclose(
        poses[placed], table.poses[placed], rtol=0, atol=1e-3
    ):
        message = "The JSON file beside the poses describes other poses, so these count as exact."
        advice = "If you edited the table, intervals now leave out the error of tracking."
        return replace(table, findings=(Finding("details_not_used", message, advice),))
    region = uncertainty = None
    if details.region:
        region = Region(
            mask=details.region.mask.values("u1") > 0,
            mm_from_px=np.array(details.region.mm_from_px),
            shape=details.region.shape,
            apex_mm=details.region.apex_mm,
        )
        if region.mask.ndim != 2 or not region.mask.any():
            raise ValueError("the region is empty")
    if model := details.uncertainty:
        uncertainty = Uncertainty(
            step_covariances=model.step_covariances.values().reshape(len(poses), 6, 6),
            modes=model.modes.values().reshape(-1, len(poses), 6),
            scale_sd=model.scale_sd,
        )
    return replace(
        table,
        poses=poses,
        uncertainty=uncertainty,
        mirror_settled=details.mirror_settled,
        findings=details.findings,
        region=region,
        method=details.method,
    )
