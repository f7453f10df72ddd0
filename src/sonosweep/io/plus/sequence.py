"""PLUS sequences: the fields that turn a MetaImage or NRRD file into a tracked sweep.

A plain file is a sequence without those fields, so it is read here too.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import RAS_FROM_LPS
from sonosweep.core.sweep import Source, Sweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.io.containers.stream import RawFrames
from sonosweep.io.plus.config import Config, Transforms, chain, probe_from_image, read_config
from sonosweep.io.poses.matrices import check_matrices, with_scale
from sonosweep.io.poses.synchronize import PoseRecord, with_tracked
from sonosweep.io.sweeps.loading import (
    MAX_FRAMES,
    Picture,
    Pictures,
    ReadOptions,
    load,
    noted,
    with_spacing,
    with_times,
)

if TYPE_CHECKING:  # it loads Numba, which reading does not need
    from sonosweep.core.sharing import Shareable

MAX_RECORDS = 10 * MAX_FRAMES
MIRROR_FIELD = "SonosweepMayBeMirrored"
_SPACE_FIELD = "SonosweepReferenceSpace"
_RF_TYPES = ("RF_REAL", "RF_IQ_LINE", "RF_I_LINE_Q_LINE")
_NO_REFERENCE = Finding(
    FindingCode.NO_REFERENCE,
    "The reference sensor was never seen, so the poses are in the tracker's space.",
)


def read_sequence(raw: RawFrames, name: str, options: ReadOptions) -> Sweep:
    """Read the frames in orientation MF, with the pixel size, times and poses that are known."""
    records, config = _records(raw.fields), read_config(options.config)
    general = {key.replace(" ", "").lower(): value.upper() for key, value in raw.fields.items()}
    kind = general.get("ultrasoundimagetype", "")
    orientation = general.get("ultrasoundimageorientation", "MF")[:2]
    if not re.fullmatch("[MU][FN]|[FN][MU]", orientation):
        raise InputError(
            f"{raw.path} has the image orientation {orientation!r}, which is not one of PLUS's.",
            hint="Set UltrasoundImageOrientation to MF, MN, UF or UN.",
        )
    count, shape, is_rf = raw.shape[0], raw.shape[1:], kind in _RF_TYPES
    if is_rf and config.rf_is_curved:
        raise InputError(
            f"{raw.path} holds the RF lines of a curved probe, which are not a flat picture.",
            hint="Scan-convert them first, as PLUS's RfProcessor does.",
        )
    if is_rf and len(shape) != 2:
        raise ValueError("RF data with colours")
    rows, cols = shape[0] // (1 + (kind == _RF_TYPES[2])), shape[1] // (1 + (kind == _RF_TYPES[1]))
    shape = (cols, rows, *shape[2:]) if is_rf or orientation[0] in "FN" else shape

    def pictures(numbers: range) -> Pictures:
        yield from map(partial(_upright, kind=kind, orientation=orientation), raw.pictures(numbers))

    numbers = options.numbers(count)
    tracked = any(key.endswith("Transform") for key in records)
    source = Source(
        format=f"PLUS {name}" if tracked or kind else name,
        numbers=numbers,
        count=count,
        header_from_index=raw.world_from_index if shape[:2] == raw.shape[1:3] else None,
        orientation=orientation,
    )
    sweep = load(pictures, source, shape, is_rf=is_rf)
    times = _stamps(records, numbers)
    if times is None and raw.times_s is not None:
        times = np.append(raw.times_s, np.full(count, np.nan))[numbers]
    if times is not None:
        sweep = with_times(sweep, times)
    if raw.mm_from_px is not None:
        sweep = with_scale(
            sweep, raw.mm_from_px[:, :: -1 if is_rf or orientation[0] in "FN" else 1]
        )
    if is_rf:  # a calibration describes the scan-converted picture, not these lines
        if config.rf_extent_mm:
            sweep = with_spacing(sweep, np.divide(config.rf_extent_mm, shape[::-1]))
        return sweep

    matrices, findings = _world_from_image(raw.path, raw.fields, records, numbers, config)
    if (calibration := probe_from_image(config)) is not None:
        sweep = replace(with_scale(sweep, calibration), window_px=config.clip_px)
    if matrices is None:
        needs_config = tracked and options.config is None
        sweep = replace(sweep, source=replace(sweep.source or source, needs_config=needs_config))
        if tracked and not needs_config:
            message = "No valid transforms lead from Image to the tracker, so there are no poses."
            sweep = noted(
                sweep, [Finding(FindingCode.NO_POSE, message, "Check the names in --config.")]
            )
        return sweep
    record = PoseRecord(path=raw.path, matrices=matrices)
    if (scale := record.trajectory()[1]) is not None:
        sweep = with_scale(sweep, scale)
    sweep = with_tracked(noted(sweep, findings), record)
    if sweep.tracked and MIRROR_FIELD in raw.fields:
        sweep = replace(sweep, tracked=replace(sweep.tracked, mirror_settled=False))
    return sweep


def read_sequence_poses(path: Path, fields: dict[str, str], config: Config) -> PoseRecord:
    """The poses of a sequence, which need not have pictures."""
    records = _records(fields)
    count = 1 + max((max(values) for values in records.values()), default=-1)
    matrices, _ = _world_from_image(path, fields, records, range(count), config)
    if matrices is None:
        raise InputError(
            f"No valid transforms in {path} lead from the image to the tracker.",
            hint="Give the probe's calibration, PLUS's XML or a matrix, with --image-to-probe.",
        )
    return PoseRecord(path=path, matrices=matrices, times_s=_stamps(records, range(count)))


def write_sequence(sweep: Sweep, trajectory: Trajectory, shown: "Shareable", path: Path) -> None:
    """Write a MetaImage sequence with an ImageToReference transform, from pixels, for each frame.

    The reference is RAS, which 3D Slicer assumes. Only the `shown` pixels are kept. Without times,
    the frames are a thirtieth of a second apart.
    """
    mm_from_px = np.eye(4)
    mm_from_px[:2, :2] = sweep.mm_from_px
    mm_from_px[2, 2] = mm_from_px[0, 0]
    times = sweep.times_s if sweep.times_s is not None else trajectory.times_s
    fields = {
        "ObjectType": "Image",
        "NDims": "3",
        "BinaryData": "True",
        "BinaryDataByteOrderMSB": "False",
        "CompressedData": "False",
        "DimSize": f"{sweep.shape[1]} {sweep.shape[0]} {len(sweep)}",
        "Kinds": "domain domain list",
        "ElementSpacing": "1 1 1",
        "ElementType": "MET_UCHAR",
        "Offset": "0 0 0",
        "TransformMatrix": "1 0 0 0 1 0 0 0 1",
        "UltrasoundImageOrientation": "MF",
        "UltrasoundImageType": "BRIGHTNESS",
        _SPACE_FIELD: "RAS",
    } | ({} if trajectory.mirror_settled else {MIRROR_FIELD: "True"})
    for n, (matrix, usable) in enumerate(
        zip(RAS_FROM_LPS @ trajectory.poses @ mm_from_px, trajectory.usable, strict=True)
    ):
        frame = f"Seq_Frame{n:04d}_"
        fields[f"{frame}ImageToReferenceTransform"] = " ".join(f"{v:.10g}" for v in matrix.flat)
        fields[f"{frame}ImageToReferenceTransformStatus"] = "OK" if usable else "INVALID"
        fields[f"{frame}Timestamp"] = f"{n / 30 if times is None else times[n]:.6f}"
        fields[f"{frame}ImageStatus"] = "OK"
    fields["ElementDataFile"] = "LOCAL"
    with path.open("wb") as file:
        file.write("".join(f"{key} = {value}\n" for key, value in fields.items()).encode())
        for picture in shown.pictures():
            file.write(picture.data)


Records = dict[str, dict[int, str]]  # a field's name: its value for each frame that has it


def _records(fields: dict[str, str]) -> Records:
    records: Records = {}
    for key, value in fields.items():
        if found := re.fullmatch(r"Seq_Frame(\d{1,9})_(\w+)", key, re.ASCII):
            records.setdefault(found[2], {})[int(found[1])] = value
    return records


def _stamps(records: Records, numbers: range) -> Floats | None:
    stamps = records.get("Timestamp")
    return np.array([stamps.get(number, "nan") for number in numbers], float) if stamps else None


def _upright(picture: Picture, kind: str, orientation: str) -> Picture:
    """Pair any I and Q samples, and turn the picture so that x is marked and y is far."""
    if kind == "RF_IQ_LINE":
        picture = picture[:, :-1:2] + np.complex64(1j) * picture[:, 1::2]
    elif kind == "RF_I_LINE_Q_LINE":
        picture = picture[:-1:2] + np.complex64(1j) * picture[1::2]
    if kind in _RF_TYPES or orientation[0] in "FN":
        picture = picture.swapaxes(0, 1)
    return picture[:: -1 if "N" in orientation else 1, :: -1 if "U" in orientation else 1]


def _world_from_image(
    path: Path, fields: dict[str, str], records: Records, numbers: range, config: Config
) -> tuple[Floats | None, list[Finding]]:
    """For each frame the matrix from image to the world in LPS, NaN where a link is not OK."""

    def is_ok(field: str, number: int) -> bool:
        return records.get(field, {}).get(number, "OK").upper() == "OK"

    if len(numbers) * sum(name.endswith("Transform") for name in records) > MAX_RECORDS:
        raise InputError(
            f"{path} has more transforms than the limit of {MAX_RECORDS:,}.",
            hint="Save a shorter stretch, or only the probe's and the reference's transforms.",
        )
    moving: Transforms = {}
    unseen = set()
    for name, values in records.items():
        if not (found := re.fullmatch(r"(.+?)To([A-Z].*)Transform", name)):
            continue
        matrices = np.full((len(numbers), 4, 4), np.nan)
        for matrix, n in zip(matrices, numbers, strict=True):
            if n in values and is_ok(f"{name}Status", n) and is_ok("ImageStatus", n):
                matrix[:] = np.array(values[n].split(), float).reshape(4, 4)
        matrices[~np.isfinite(matrices).all(axis=(1, 2))] = np.nan
        if np.isnan(matrices).all():
            unseen.add(found[1])
        else:
            moving[found[1], found[2]] = check_matrices(matrices, path)
    if any("Image" in ends for ends in config.transforms):  # the user's calibration is the newer
        moving = {ends: m for ends, m in moving.items() if "Image" not in ends} or moving
    for world in (config.world, "Reference", "Tracker", "World", "Ras", "RAS"):
        found_way = chain(moving | config.transforms, world)
        if found_way is not None and found_way.ndim == 3 and np.isfinite(found_way).any():
            space = fields.get(_SPACE_FIELD, world) if world == "Reference" else world
            findings = [_NO_REFERENCE] if world == "Tracker" and config.world in unseen else []
            return RAS_FROM_LPS @ found_way if space.upper() == "RAS" else found_way, findings
    return None, []
