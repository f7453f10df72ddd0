"""The layout of poses.json, and the way from it to a `Trajectory` and back."""

import math
import zlib
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sonosweep.core.findings import FindingCode
from sonosweep.core.fingerprint import Fingerprint
from sonosweep.core.region import Region
from sonosweep.core.status import Placement
from sonosweep.core.trajectory import PLACED_SUFFIX, Trajectory
from sonosweep.core.uncertainty import Uncertainty
from sonosweep.io.schemas.findings import StoredFinding, pack_findings, unpack_findings

FORMAT, VERSION = "sonosweep-poses", 1
_MAX_VALUES = 250_000_000


class _Array(Struct):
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


class _Region(Struct):
    shape: str
    apex_mm: tuple[float, float] | None
    mm_from_px: tuple[tuple[float, float], tuple[float, float]]
    mask: _Array


class _Uncertainty(Struct):
    scale_sd: float
    step_covariances: _Array
    modes: _Array


class _Fingerprint(Struct):
    pixels: _Array
    levels: _Array


class PosesHeader(Struct):
    format: str
    format_version: int


class PosesFile(PosesHeader):
    method: str
    mirror_settled: bool
    findings: list[StoredFinding]
    poses: _Array
    region: _Region | None
    uncertainty: _Uncertainty | None
    covariances: list[list[float]] | None  # for other programs; we derive them again
    fingerprint: _Fingerprint | None = None
    world: str | None = None


def pack_poses(trajectory: Trajectory) -> PosesFile:
    region, model, covariances = trajectory.region, trajectory.uncertainty, trajectory.covariances
    marks = trajectory.fingerprint
    return PosesFile(
        format=FORMAT,
        format_version=VERSION,
        method=trajectory.stored_method,
        mirror_settled=trajectory.mirror_settled,
        findings=pack_findings(trajectory.findings),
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
        fingerprint=None
        if marks is None
        else _Fingerprint(_Array.of(marks.pixels), _Array.of(marks.levels, "u1")),
        world=trajectory.world,
    )


def unpack_poses(file: PosesFile) -> Trajectory:
    """All but the times and statuses, which the table holds."""
    poses, region, uncertainty = file.poses.values(), None, None
    if file.region:
        region = Region(
            mask=file.region.mask.values("u1") > 0,
            mm_from_px=np.array(file.region.mm_from_px),
            shape=file.region.shape,
            apex_mm=file.region.apex_mm,
        )
        if region.mask.ndim != 2 or not region.mask.any():
            raise ValueError("the region is empty")
    if model := file.uncertainty:
        uncertainty = Uncertainty(
            step_covariances=model.step_covariances.values().reshape(len(poses), 6, 6),
            modes=model.modes.values().reshape(-1, len(poses), 6),
            scale_sd=model.scale_sd,
        )
    fingerprint = None
    if marks := file.fingerprint:
        pixels = marks.pixels.values().reshape(-1, 2).clip(0, 1e9).astype(np.int64)
        fingerprint = Fingerprint(
            pixels, marks.levels.values("u1").reshape(len(poses), len(pixels))
        )
    return Trajectory(
        poses=poses,
        uncertainty=uncertainty,
        mirror_settled=file.mirror_settled,
        findings=unpack_findings(file.findings),
        region=region,
        method=file.method.removesuffix(PLACED_SUFFIX),
        reference=_placement(file),
        fingerprint=fingerprint,
        world=file.world,
    )


def _placement(file: PosesFile) -> Placement | None:
    if any(finding.code == FindingCode.NOT_PLACED for finding in file.findings):
        return Placement.NOT_PLACED
    return Placement.PLACED if file.method.endswith(PLACED_SUFFIX) else None
