"""Finds a sweep of uncertain shape and handedness in a reference, or finds that it cannot."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np
from scipy.spatial.transform import Rotation

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import move, pose_from_twist
from sonosweep.core.progress import announce, counted
from sonosweep.registration.grids import Grid
from sonosweep.registration.refinement import Refiner
from sonosweep.registration.scene import Pyramid, Scene
from sonosweep.registration.search import MAX_PLACES, Proposer
from sonosweep.registration.similarity import LocalSimilarity
from sonosweep.tracking.anchor_bending import Bending
from sonosweep.tracking.anchor_fit import Fitter, Guess, near
from sonosweep.tracking.anchor_matches import Blocks, compounded
from sonosweep.tracking.anchor_verdict import Answer, Place, Verdict, distinct, judge
from sonosweep.volume.grid import mean_axes, pixel_mm
from sonosweep.volume.scan import Scan

_STRETCHES = (0.77, 1.3)  # a rigid search forgives about an eighth either way
_MOST_STRETCH = 2.5
_CHALLENGES, _GAIN = 3, 1.03  # a leader is challenged anew if it is this much stronger
_MOST_PIECES = 9
_VOXELS_ACROSS = 50
_PLACES_PER_EFFORT = 60_000
_COPIES = 3
_KEPT = 2  # places from each rigid search
_LEVELS = ((0.5, 5000), (0.25, 20_000))  # shares of the step, and samples


class Search:
    """Rigid searches propose places; each is bent to fit, and only then are they compared.

    `step_mm`, about an eighth of the sweep's side, is the unit of every scale.
    """

    def __init__(self, scan: Scan, bending: Bending, reference: Grid) -> None:
        self.scan, self.bending, self.reference = scan, bending, Pyramid(reference)
        self._side_mm = float(np.sqrt(12 * scan.region.points_mm[:, :2].std(axis=0).prod()))
        self._voxel_mm = max(self._side_mm / _VOXELS_ACROSS, pixel_mm(scan.region))
        self._volume = Pyramid(compounded(scan, scan.trajectory.poses, self._voxel_mm))
        whole = Scene(self._volume.grid, reference, np.zeros(3))
        self.step_mm = min(whole.step_mm, max(self._side_mm / 5, whole.voxel_mm))
        self._scales_mm = [max(share * self.step_mm, whole.voxel_mm) for share, _ in _LEVELS]
        self._margin_mm = 0.4 * whole.shape.radius_mm + self.step_mm
        self._blocks: dict[tuple[float, bool], Blocks] = {}
        self._found: dict[bool, list[Place]] = {True: [], False: []}  # by `same` modality
        self._challenged: dict[bool, list[Place]] = {True: [], False: []}
        self._coarse = self.reference.at(self._scales_mm[-1])

    def run(self) -> Answer:
        """Widen the search until one place is far ahead, or nothing is left to try."""
        attempts = list(self._attempts())
        for attempt in counted(attempts, "Locating", len(attempts)):
            parts = [(self._scene(*each), *each) for each in attempt]
            for same, found in self._found.items():
                found += [place for part in parts for place in self._places(*part, same)]
                self._challenge(same)
                if self._judge(same).is_clear:
                    announce("Locating", len(attempts), len(attempts))
                    return self._agreed()
        for same in self._found:
            self._challenge(same)
        return self._agreed()

    def _attempts(self) -> Iterator[list[tuple[Floats, slice]]]:
        """The sweep as it is, then stretched, then in pieces, which drift and stick out less."""
        as_tracked = self.bending.stretched(1.0)
        yield [(as_tracked, slice(None))]
        if not self.bending.is_rigid:
            yield [(self.bending.stretched(factor), slice(None)) for factor in _STRETCHES]
        usable = np.flatnonzero(self.scan.trajectory.usable)
        corners = move(self.scan.usable_poses, self.scan.region.points_mm[::20])
        reach_mm = np.maximum.accumulate(np.linalg.norm(corners - corners[0], axis=2).mean(axis=1))
        count = int(np.clip(2 * reach_mm[-1] / self._side_mm - 1, 3, _MOST_PIECES))
        ends = usable[np.searchsorted(reach_mm, np.linspace(0, reach_mm[-1], count + 2))]
        pieces = [slice(int(a), int(b) + 1) for a, b in zip(ends, ends[2:], strict=False) if b > a]
        if reach_mm[-1] > 0.5 * self._side_mm:
            yield [(as_tracked, piece) for piece in pieces]

    def _scene(self, amounts: Floats, frames: slice) -> Scene:
        part = self._volume.grid
        if amounts.any() or frames != slice(None):
            part = compounded(self.scan, self.bending.poses(amounts), self._voxel_mm, frames)
        return Scene(part, self._coarse, np.zeros(3))

    def _places(self, scene: Scene, amounts: Floats, frames: slice, same: bool) -> Iterator[Place]:
        shifts = np.prod(self._coarse.size * self._coarse.spacing_mm / scene.step_mm)
        if shifts > MAX_PLACES:
            raise InputError(
                "The sweep is too small for so large a reference.",
                hint="Check both pixel sizes, or crop the reference to the organ.",
            )
        effort = max((shifts / _PLACES_PER_EFFORT) ** 0.5, 1) * (1 if same else 2)
        refiner = Refiner(scene, same)
        proposer = Proposer(scene, scene.step_mm, by_direction=not same, detail=1 if same else 2)
        for turns in (proposer.turns, -proposer.turns):  # the second are mirror images
            count = round(effort * refiner.stages[0].candidates)
            starts, _ = proposer.propose(count, turns)
            for pose in refiner.narrow(starts, effort).poses[:_KEPT]:
                yield self._bent(Guess(pose @ scene.centred_from_part, amounts), frames, same)

    def _bent(self, guess: Guess, frames: slice, same: bool) -> Place:
        """Fit the frames that were located, then ever more of their neighbours."""
        count = len(self.scan.trajectory)
        for scale_mm, (_, samples) in zip(self._scales_mm, _LEVELS, strict=True):
            poses = self.bending.poses(guess.amounts)
            outline = move(poses, self.scan.region.points_mm[::10]).reshape(-1, 3)
            cut = near(self.reference.at(scale_mm), guess, outline, self._margin_mm)
            similarity = LocalSimilarity.to(cut, scale_mm, same_modality=same)
            if (scale_mm, same) not in self._blocks:
                chosen = similarity.sample(self._volume.at(scale_mm), samples)
                self._blocks[scale_mm, same] = Blocks.of(
                    self.scan, self.scan.trajectory.poses, chosen
                )
            blocks = self._blocks[scale_mm, same]
            fitter = Fitter(self.bending, blocks, similarity, self.bending.widths())
            first, last, _ = frames.indices(count)
            growth = (last - first) // 2 + 1
            while last - first < count:
                guess = fitter.climb(guess, 3, slice(first, last))
                first, last = max(first - growth, 0), min(last + growth, count)
            guess, frames = fitter.climb(guess, 6), slice(None)
        points = blocks.points_mm(self.bending.poses(guess.amounts))
        marks = move(guess.placement, blocks.means(points))
        explained = blocks.explained(similarity, guess.placement, points)
        return Place(guess, fitter.score(guess), marks, explained)

    def _ranked(self, same: bool) -> list[Place]:
        centre_mm = self.scan.region.centre_mm
        plausible = [
            place
            for place in self._found[same]
            if 1 / _MOST_STRETCH
            < self.bending.stretch(place.guess.amounts, centre_mm)
            < _MOST_STRETCH
        ]
        return distinct(plausible, self.step_mm)

    def _challenge(self, same: bool) -> None:
        """Try the other measure's best places, and the leader flipped and turned about.

        Organs are nearly symmetric, so these are the likeliest rivals, and no search may miss them.
        """
        found = self._found[same]
        found += [
            self._bent(place.guess, slice(None), same) for place in self._ranked(not same)[:_KEPT]
        ]
        tried = self._challenged[same]
        for _ in range(_CHALLENGES):
            leader = next(iter(self._ranked(same)), None)
            if leader is None or any(leader.strength < _GAIN * old.strength for old in tried[-1:]):
                return
            starts = [] if self._judge(same).is_clear else list(self._nudged(leader))
            if not any(leader.is_like(old, self.step_mm) for old in tried):
                starts += [*self._twins(leader), *self._copies(leader, same)]
            tried.append(leader)
            found += [self._bent(start, slice(None), same) for start in starts]

    def _nudged(self, place: Place) -> Iterator[Guess]:
        """Starts all round a place, since a weak match has false summits nearby."""
        guess, usable = place.guess, self.scan.trajectory.usable
        stretch = self.bending.stretch(guess.amounts, self.scan.region.centre_mm)
        points = self.scan.region.points_mm[::40]
        target = move(self.bending.poses(guess.amounts)[usable], points).reshape(-1, 3)
        for factor in (0.88, 1.0, 1.14):
            amounts = self.bending.stretched(stretch * factor)
            source = move(self.bending.poses(amounts)[usable], points).reshape(-1, 3)
            yield Guess(guess.placement @ _rigid_fit(source, target), amounts)
        for shift in np.vstack([np.eye(3), -np.eye(3)]) * self.step_mm / 2:
            yield replace(guess, placement=pose_from_twist([0, 0, 0, *shift]) @ guess.placement)

    def _twins(self, place: Place) -> Iterator[Guess]:
        guess = place.guess
        poses = self.bending.poses(guess.amounts)[self.scan.trajectory.usable]
        axes = guess.placement[:3, :3] @ mean_axes(poses)
        middle_mm = place.marks_mm[np.isfinite(place.explained)].mean(axis=0)
        for signs in list(product((1, -1), repeat=3))[1:]:
            flip = np.eye(4)
            flip[:3, :3] = (axes * signs) @ axes.T
            flip[:3, 3] = middle_mm - flip[:3, :3] @ middle_mm
            yield replace(guess, placement=flip @ guess.placement)

    def _copies(self, place: Place, same: bool) -> Iterator[Guess]:
        """The best shifts of a place with its shape and rotation: it may be one of many repeats."""
        guess = place.guess
        scene = self._scene(guess.amounts, slice(None))
        proposer = Proposer(scene, scene.step_mm, by_direction=not same, detail=3)
        for pose in proposer.propose(_COPIES, guess.placement[None, :3, :3])[0]:
            yield replace(guess, placement=pose @ scene.centred_from_part)

    def _judge(self, same: bool) -> Answer:
        return judge(self._ranked(same), same, self.scan.trajectory.mirror_settled)

    def _agreed(self) -> Answer:
        """The firmest answer, unless the two measures each find a different place."""
        answers = [self._judge(same) for same in self._found]
        found = [each.place for each in answers if each.verdict == "found" and each.place]
        if len(found) == 2:
            a, b = (self._bent(place.guess, slice(None), True) for place in found)
            if not a.is_like(b, self.step_mm):
                return Answer("ambiguous", True)
        return min(answers, key=lambda answer: get_args(Verdict).index(answer.verdict))


def _rigid_fit(source: Floats, target: Floats) -> Floats:
    """The rigid motion that lays some points best on others."""
    start, end = source.mean(axis=0), target.mean(axis=0)
    turn = Rotation.align_vectors(target - end, source - start)[0]
    return pose_from_twist([*turn.as_rotvec(), *(end - turn.apply(start))])
