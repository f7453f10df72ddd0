"""Where each frame of a sweep lay."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sonosweep.core.arrays import Bools, Bytes, Floats, Ints
from sonosweep.core.display import ArrayBacked, Displayed, with_sd
from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, select_findings
from sonosweep.core.fingerprint import Fingerprint
from sonosweep.core.geometry import point_jacobian, transform_points
from sonosweep.core.region import Region
from sonosweep.core.status import FrameStatus, Placement
from sonosweep.core.uncertainty import Uncertainty

PLACED_SUFFIX = "+reference"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Trajectory(ArrayBacked, Displayed):
    """Where each frame of a sweep lay.

    `np.asarray(trajectory)` gives the poses. A slice gives a `Trajectory` in the same world, with
    the same errors; any other index gives an array. `plot()` shows the shift and the turn along
    the sweep.

    Parameters
    ----------
    poses
        (frames, 4, 4), each from frame space to the world, in millimetres.
    times_s
        The time of each frame.
    status
        A `FrameStatus` for each frame; by default "ok".
    uncertainty
        None for poses that count as exact, and for a method that states none.
    mirror_settled
        False while the sweep may equally have gone the other way.
    findings
        What is doubtful about the poses.
    region
        The scanned region, where it is known.
    method
        The source of the poses.
    reference
        "placed" or "not_placed", if the poses were to be placed in a reference volume.
    fingerprint
        A few grey levels, by which the poses know their own clip.
    world
        A mark that the poses of sweeps share if they were solved together. Their errors then have
        the same modes.

    Raises
    ------
    InputError
        If the poses are not finite 4 x 4 matrices, or the statuses do not match them.

    Examples
    --------
    >>> poses = np.tile(np.eye(4), (21, 1, 1))
    >>> poses[:, 2, 3] = np.arange(21) * 0.5
    >>> Trajectory(poses=poses)[4:11]
    <Trajectory: 7 poses over 3.0 mm>
    """

    poses: Floats
    times_s: Floats | None = None
    status: tuple[str, ...] = ()
    uncertainty: Uncertainty | None = None
    mirror_settled: bool = True
    findings: tuple[Finding, ...] = ()
    region: Region | None = None
    method: str = "supplied"
    reference: Placement | None = None
    fingerprint: Fingerprint | None = None
    world: str | None = None

    def __post_init__(self) -> None:
        poses = np.asarray(self.poses, dtype=float)
        if poses.shape[1:] != (4, 4) or not len(poses) or not np.isfinite(poses).all():
            raise InputError(f"Poses must be finite, of shape (frames, 4, 4); got {poses.shape}.")
        object.__setattr__(self, "poses", poses)
        try:
            status = tuple(map(FrameStatus, self.status)) or (FrameStatus.OK,) * len(poses)
        except ValueError as error:
            raise InputError(f"{error}.", f"Use {', '.join(FrameStatus)}.") from error
        object.__setattr__(self, "status", status)
        if len(self.status) != len(poses):
            raise InputError(f"There are {len(self.status)} statuses for {len(poses)} poses.")

    @overload
    def __getitem__(self, index: slice) -> "Trajectory": ...
    @overload
    def __getitem__(self, index: SupportsIndex | tuple[Any, ...] | ArrayLike) -> NDArray[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.select(np.array(self._chosen(index)))
        return self.poses[index]

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `poses`: (frames, 4, 4)."""
        return self.poses.shape

    @property
    def is_estimate(self) -> bool:
        """Whether the poses were found from pixels, and not given by a tracker or a simulation."""
        return self.method not in ("supplied", "simulated")

    @property
    def stored_method(self) -> str:
        """`method` as poses.json and summary.json give it, which also tells placed poses."""
        return self.method + PLACED_SUFFIX * (self.reference == Placement.PLACED)

    @property
    def usable(self) -> Bools:
        """The frames that belong in a volume: in contact, placed and not repeats."""
        return ~np.isin(
            self.status, (FrameStatus.REPEATED, FrameStatus.NO_CONTACT, FrameStatus.NO_POSE)
        )

    @property
    def centres_mm(self) -> Floats:
        """The path of the scanned region's centre through the world: (frames, 3)."""
        return transform_points(self.poses, self._points_mm.mean(axis=0, keepdims=True))[:, 0]

    @property
    def length_mm(self) -> float:
        """The distance between the centres of the first and last frames that are no repeats."""
        return self.distance_mm(*self._ends)[0]

    @property
    def length_sd_mm(self) -> float | None:
        """The standard deviation of `length_mm`."""
        return self.distance_mm(*self._ends)[1]

    @property
    def _ends(self) -> tuple[int, int]:
        fresh = np.flatnonzero(np.array(self.status) != FrameStatus.REPEATED).tolist()
        return (fresh[0], fresh[-1]) if fresh else (0, len(self) - 1)

    @cached_property
    def covariances(self) -> Floats | None:
        """The covariance of each pose's error as a twist on the right: (frames, 6, 6)."""
        return self.uncertainty.covariances(self.poses) if self.uncertainty else None

    @cached_property
    def sd_mm(self) -> Floats | None:
        """For each frame, the expected RMS position error over the scanned region."""
        return self.uncertainty.sd_mm(self.poses, self._points_mm) if self.uncertainty else None

    def distance_mm(
        self,
        frame_a: int,
        frame_b: int,
        point_a_mm: ArrayLike | None = None,
        point_b_mm: ArrayLike | None = None,
    ) -> tuple[float, float | None]:
        """The distance between a point of one frame and a point of another.

        Parameters
        ----------
        frame_a, frame_b
            The frames' numbers.
        point_a_mm, point_b_mm
            (x, y) in frame space; by default the centre of the scanned region.

        Returns
        -------
        tuple
            The distance, and its standard deviation or None.
        """
        centre = self._points_mm.mean(axis=0)
        points = [
            centre if point is None else np.append(np.asarray(point, float), 0.0)
            for point in (point_a_mm, point_b_mm)
        ]
        ends = list(zip((frame_a, frame_b), points, strict=True))
        start, end = (transform_points(self.poses[frame], [point])[0] for frame, point in ends)
        distance = float(np.linalg.norm(end - start))
        if self.uncertainty is None:
            return distance, None
        along = (end - start) / distance if distance else self.poses[frame_a, :3, 2]
        gradients = np.zeros((len(self), 6))
        for sign, (frame, point) in zip((-1, 1), ends, strict=True):
            gradients[frame] += sign * along @ self.poses[frame, :3, :3] @ point_jacobian(point)
        return distance, self.uncertainty.variance(self.poses, gradients) ** 0.5

    def select(self, rows: Ints) -> "Trajectory":
        """Some rising rows, in the same world and with the same errors."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self,
            poses=self.poses[rows],
            times_s=None if self.times_s is None else self.times_s[rows],
            status=tuple(self.status[row] for row in rows),
            uncertainty=self.uncertainty and self.uncertainty.select(self.poses, rows),
            findings=select_findings(self.findings, rows.tolist()),
            fingerprint=self.fingerprint and self.fingerprint.select(rows),
        )

    def require_frames(self, frames: Bytes, name: str = "The poses") -> None:
        """Refuse frames that are not the ones which these poses belong to."""
        if len(frames) != len(self):
            raise InputError(
                f"There are {len(self)} poses for {len(frames)} frames.",
                hint="Give one pose for each frame.",
            )
        if self.fingerprint and not self.fingerprint.fits(frames):
            raise InputError(
                f"{name} belong to another clip, or to other frames of this one.",
                hint="Give this clip's own poses, and choose the frames that they were made for.",
            )

    @property
    def _points_mm(self) -> Floats:
        return self.region.points_mm if self.region else np.zeros((1, 3))

    @property
    def _values(self) -> Floats:
        return self.poses

    def _brief(self) -> str:
        placed = ", in the reference's space" * (self.reference == Placement.PLACED)
        return f"{len(self)} poses over {with_sd(*self.distance_mm(0, len(self) - 1))}{placed}"

    def _rows(self) -> list[tuple[str, object]]:
        counts = Counter(self.status).items()
        worst = "not stated" if self.sd_mm is None else f"up to {self.sd_mm.max():.2g} mm RMS"
        return [
            ("Method", self.method),
            ("Frames", ", ".join(f"{count} {word}" for word, count in counts)),
            ("Position error", worst),
            ("Direction", "known" if self.mirror_settled else "may be mirrored"),
        ]
