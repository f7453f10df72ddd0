"""Solves the newest stretch of a stream, and joins it to the poses found before."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sonosweep.core.arrays import Bytes, Floats
from sonosweep.core.geometry import adjoint, invert, pose_from_rotvec_translation, steps_between
from sonosweep.core.region import Region
from sonosweep.core.status import FrameStatus
from sonosweep.probe.model import SpeckleModel
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.tracking.evidence import Evidence, band_of
from sonosweep.tracking.options import Priors
from sonosweep.tracking.posterior import solve_sweep

_NODES = 48  # in a window, at least
_KEYS = 10  # and keys, so that it reaches across a pause and can tell which way the probe goes on
_SETTLING_NODES = 20  # the newest, whose poses the next window may still correct
_MAX_NODES = 112  # in a window; beyond that, a pause is thinned out
_MAX_MEASURED = 4096  # nodes, after which the correlator starts anew and so frees its memory
_MIN_LINKS = 3
_USUAL_SWEEP_MM = 40.0  # the travel that a stream is expected to reach
_UNDER_WAY = 0.5  # share of the farthest measurable distance


@dataclass(frozen=True, eq=False)
class Placed:
    """A node's pose and its errors so far, which are twists in the world.

    `walk` is the covariance of the independent errors. The columns of `shared` are errors that are
    taken to persist through the stream: six of measured steps, and six of bridged ones.
    """

    pose: Floats = field(default_factory=lambda: np.eye(4))
    along_mm: float = 0.0
    status: str = FrameStatus.NO_CONTACT
    walk: Floats = field(default_factory=lambda: np.zeros((6, 6)))
    shared: Floats = field(default_factory=lambda: np.zeros((6, 12)))

    @property
    def covariance(self) -> Floats:
        """The covariance of the pose's error as a twist on the right."""
        back = adjoint(invert(self.pose))
        return np.asarray(back @ (self.walk + self.shared @ self.shared.T) @ back.T)


@dataclass(eq=False)
class Node:
    """A distinct frame, and the latest word on where it lay."""

    number: int
    time_s: float
    pixels: Bytes
    key: bool = False
    placed: Placed | None = None


class Window:
    """The last few dozen distinct frames, measured and solved as a sweep of their own.

    The first motion goes towards +z, or towards -z if `forward` is False.
    """

    def __init__(
        self, region: Region, model: SpeckleModel, forward: bool | None, persistence: float = 0.0
    ) -> None:
        self.nodes: list[Node] = []
        self._forward, self._sense = forward, -1 if forward is False else 1
        self._under_way = False
        self.restart(region, model, persistence)

    def restart(self, region: Region, model: SpeckleModel, persistence: float) -> None:
        """Measure afresh, from the last keys and the nodes that are still settling."""
        self._correlator = replace(band_of(model, region), persistence=persistence).correlator()
        self.region, self._model, self.persistence = region, model, persistence
        older, newest = self.nodes[: -_SETTLING_NODES - 1], self.nodes[-_SETTLING_NODES - 1 :]
        self.nodes = []
        self.add([node for node in older if node.key][-_KEYS:] + newest)

    def add(self, nodes: Sequence[Node]) -> None:
        """Measure more frames."""
        if nodes:
            self._correlator.add([node.pixels for node in nodes], [node.number for node in nodes])
            self.nodes += nodes

    def solve(self) -> None:
        """Place the new nodes, and correct those that are still settling."""
        if self.nodes[-1].placed:
            return
        if len(self.nodes) > _MAX_NODES or len(self._correlator) > _MAX_MEASURED:
            self.restart(self.region, self._model, self.persistence)
        keys = [index for index, node in enumerate(self.nodes) if node.key][-_KEYS:]
        start = max(min([len(self.nodes) - _NODES, *keys]), 0)
        measured = self._correlator.measurements(len(self._correlator) - len(self.nodes) + start)
        self.nodes = self.nodes[-len(measured) :]
        for node, key in zip(self.nodes, measured.keys, strict=True):
            node.key = bool(key)
        known = sum(node.placed is not None for node in self.nodes)
        if measured.linked.sum() < min(_MIN_LINKS, max(len(measured) - 1, 2)):
            self._hold(known)
        else:
            anchor = max(min(known - 1, len(self.nodes) - 1 - _SETTLING_NODES), 0)
            self._place(measured, anchor)

    def _evidence(self, measured: PairMeasurements) -> Evidence:
        """A window's net travel comes out as +z; the stretch solved before gives its true sense."""
        lapses = np.diff([node.time_s for node in self.nodes]).clip(1e-6)
        evidence = Evidence.of_band(measured, self._model, lapses)
        before_mm = np.diff([node.placed.along_mm for node in self.nodes if node.placed])
        # Until the probe has truly moved, what was solved before is noise and has no sense.
        self._under_way |= abs(before_mm.sum()) > _UNDER_WAY * self._model.curve.range_mm()[1]
        if self._under_way and (agreement := before_mm @ evidence.lead.steps[: len(before_mm), 5]):
            self._sense = 1 if agreement > 0 else -1
        return evidence

    def _place(self, measured: PairMeasurements, anchor: int) -> None:
        evidence, status = self._evidence(measured), measured.status
        # With no direction given, the stream's +z is taken to be the calibration's way.
        forward = (self._sense > 0) == (
            self._forward is not None or self._model.corrections.forward
        )
        known = Priors(forward=forward, expected_mm=_USUAL_SWEEP_MM)
        found = solve_sweep(evidence, self.region, known)
        found = found if self._sense > 0 else found.mirrored()
        last = self.nodes[anchor].placed or Placed()
        if self.nodes[anchor].placed is None:
            self.nodes[anchor].placed = replace(last, status=status[anchor])
        poses = last.pose @ invert(found.poses[anchor]) @ found.poses
        along_mm = (steps_between(poses) @ np.append(self.region.centre_mm, 1))[:, 2]

        # What the modes add in each step, in the world. Its steady part persists; the rest walks.
        added = np.diff(adjoint(poses) @ found.uncertainty.modes.transpose(1, 2, 0), axis=0)
        at_centre = adjoint(
            poses[1:] @ pose_from_rotvec_translation([0, 0, 0, *self.region.centre_mm])
        )
        added = np.asarray(np.linalg.solve(at_centre, added))
        seen_mm = along_mm * measured.linked
        steady = np.tensordot(seen_mm, added, 1) / (seen_mm @ seen_mm + 1e-12)
        walk = found.graph.step_variances
        for step in range(anchor, len(along_mm)):
            forth, linked = at_centre[step], measured.linked[step]
            own = steady * along_mm[step] if linked else added[step]
            shared = forth * np.linalg.norm(own, axis=1)
            last = self.nodes[step + 1].placed = Placed(
                pose=poses[step + 1],
                along_mm=last.along_mm + along_mm[step],
                status=status[step + 1],
                walk=last.walk + (forth * walk[step]) @ forth.T,
                shared=last.shared
                + np.hstack([shared * np.sign(seen_mm[step]), shared * (not linked)]),
            )

    def _hold(self, known: int) -> None:
        """With nothing to follow, the pose stays, and each frame may be a whole range farther."""
        last = self.nodes[known - 1].placed if known else None
        last = last or Placed()
        doubt = np.zeros((6, 12))
        if self._under_way:
            doubt[3:, -1] = last.pose[:3, 2] * self._model.curve.range_mm()[1]
        for node in self.nodes[known:]:
            last = node.placed = replace(
                last, status=FrameStatus.NO_CONTACT, shared=last.shared + doubt
            )
