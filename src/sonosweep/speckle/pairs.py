"""Chooses the pairs of frames to compare, and compares them, a frame or a block at a time."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sonosweep.core.arrays import Bytes, Floats, Ints, Singles
from sonosweep.core.errors import InputError
from sonosweep.core.progress import counted
from sonosweep.core.threads import thread_count, thread_map
from sonosweep.speckle.correlation import Match, chance_correlation, match, search
from sonosweep.speckle.filtering import Texture
from sonosweep.speckle.measurements import PairMeasurements
from sonosweep.speckle.outliers import screened
from sonosweep.speckle.patches import MIN_PATCHES, PatchGrid

_MIN_VALID = 0.1  # share of the patches; a frame with fewer is compared with nothing
_FRAMES_A_THREAD = 16


@dataclass(frozen=True)
class PairSelection:
    """A frame is compared with the keys `lags` back, until one correlates below `stop_below`.

    It becomes a key itself unless it correlates above `key_below` with the last one. So the work a
    frame does not grow as the probe slows, and the pairs reach across a pause of any length.
    """

    lags: Sequence[int] = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
    key_below: float = 0.92
    stop_below: float = 0.3
    min_pairs: int = 1  # whatever they correlate
    own_peaks: bool = False  # see `match`


@dataclass(frozen=True, eq=False)
class _Key:
    node: int
    texture: Texture
    offset: Floats  # the motions summed from the first frame


@dataclass(eq=False)
class _Node:
    number: int
    features: Singles
    key: bool = False
    matches: list[tuple[int, Match]] = field(default_factory=list)


class PairCorrelator:
    """Collects the measurements of a sweep whose distinct frames arrive in order.

    `texture_of(frame, previous)` makes the picture that is correlated. `persistence` is given for
    speckle textures, which have that frame averaging undone and whose patches are screened.
    """

    def __init__(
        self,
        grid: PatchGrid,
        texture_of: Callable[[Bytes, Bytes], Texture],
        selection: PairSelection,
        persistence: float | None = None,
    ) -> None:
        if len(grid.corners) < MIN_PATCHES:
            rows, cols = grid.mask.shape
            raise InputError(
                f"The scanned region, {cols} x {rows} pixels, has too little speckle to track.",
                hint="Use the clip at its full size, or check the region with `sonosweep info`.",
            )
        self._persistence = persistence
        self._grid, self._texture_of, self._selection = grid, texture_of, selection
        self._keys: deque[_Key] = deque(maxlen=max(selection.lags))
        self._nodes: list[_Node] = []
        self._offset = np.zeros((2, 3))
        self._previous: Bytes | None = None

    def __len__(self) -> int:
        return len(self._nodes)

    def add(self, frames: Sequence[Bytes], numbers: Sequence[int]) -> None:
        """Measure more frames. The result does not depend on how the sweep is split."""
        before = [frames[0] if self._previous is None else self._previous, *frames[:-1]]
        textures = thread_map(lambda two: self._texture_of(*two), zip(frames, before, strict=True))
        self._previous = frames[-1]
        jobs = [self._chain(*each) for each in zip(textures, numbers, strict=True)]
        thread_map(lambda job: job(), [job for job in jobs if job])

    def read(self, frames: Bytes, numbers: Ints) -> PairMeasurements:
        """Measure the frames with these numbers, and return all that has been measured."""
        size = _FRAMES_A_THREAD * thread_count()
        blocks = [numbers[start : start + size].tolist() for start in range(0, len(numbers), size)]
        for block in counted(blocks, "Measuring speckle", len(blocks)):
            self.add([frames[number] for number in block], block)
        return self.measurements()

    def measurements(self, start: int = 0) -> PairMeasurements:
        """All that has been measured from the last key at or before node `start` on."""
        while start and not self._nodes[start].key:
            start -= 1
        nodes, centres_mm = self._nodes[start:], self._grid.centres_mm
        rows = [
            ((older - start, newer), found)
            for newer, node in enumerate(nodes)
            for older, found in node.matches
            if older >= start
        ]
        correlations = np.array([found.correlations for _, found in rows], np.float32)
        motions = np.array([found.motion for _, found in rows]).reshape(-1, 2, 3)
        slides, strains = self._in_mm(motions)
        measured = PairMeasurements(
            numbers=np.array([node.number for node in nodes]),
            keys=np.array([node.key for node in nodes]),
            features=np.array([node.features for node in nodes]),
            pairs=np.array([pair for pair, _ in rows], int).reshape(-1, 2),
            correlations=correlations.reshape(-1, len(centres_mm)),
            typical=np.array([found.typical for _, found in rows]),
            slides=slides,
            strains=strains,
            off_grid=np.sin(np.float32(np.pi) * self._shifts(motions)) ** 2,
            centres_mm=centres_mm,
            chance=chance_correlation(self._grid),
            persistence=self._persistence or 0.0,
        )
        return measured if self._persistence is None else screened(measured)

    def _chain(self, texture: Texture, number: int) -> Callable[[], None] | None:
        """Match a frame with the last key, and return the job that matches it with older ones."""
        node = _Node(number, texture.features)
        self._nodes.append(node)
        if np.isfinite(texture.features[:, 0]).mean() < _MIN_VALID:
            return None
        older = [self._keys[-lag] for lag in self._selection.lags if lag <= len(self._keys)]
        node.key = True
        if older:
            guess = self._offset - older[0].offset
            found = search(texture, older[0].texture, self._grid, guess, self._selection.own_peaks)
            node.matches.append((older[0].node, found))
            node.key = found.typical < self._selection.key_below
            self._offset = older[0].offset + found.motion
        if node.key:
            self._keys.append(_Key(len(self._nodes) - 1, texture, self._offset))
        return partial(self._match_older, node, texture, self._offset, older[1:])

    def _match_older(self, node: _Node, texture: Texture, offset: Floats, keys: list[_Key]) -> None:
        for key in keys:
            enough = len(node.matches) >= self._selection.min_pairs
            if enough and node.matches[-1][1].typical < self._selection.stop_below:
                break
            guess, own_peaks = offset - key.offset, self._selection.own_peaks
            node.matches.append(
                (key.node, match(texture, key.texture, self._grid, guess, own_peaks))
            )

    def _shifts(self, motions: Floats) -> Singles:
        """Each patch's shift in working pixels under affine motions: (pairs, patches, 2)."""
        terms = self._grid.affine_terms
        return np.asarray(terms.astype(np.float32) @ motions.mT.astype(np.float32))

    def _in_mm(self, motions: Floats) -> tuple[Floats, Floats]:
        """The shifts and the strains of affine motions, in frame space."""
        to_mm = self._grid.mm_from_working
        return motions[:, :, 0] @ to_mm.T, to_mm @ motions[:, :, 1:] @ np.linalg.inv(to_mm)
