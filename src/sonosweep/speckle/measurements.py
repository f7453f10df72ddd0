"""What the pixels say about pairs of frames. The solvers see only this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sonosweep.core.arrays import Bools, Floats, Ints, Singles
from sonosweep.core.status import FrameStatus
from sonosweep.speckle.filtering import ANATOMY, BRIGHTNESS, CONTRAST

# With no speckle in common, anatomy still leaves this share of a sweep's usual correlation.
_ANATOMY_ALONE = 0.25
_DARK_CONTRASTS = 8.0  # a frame this far below the usual brightness has lost its echoes
_EVEN_ANATOMY_SD = 0.22  # even speckle has 0.1 to 0.16, tissue about twice that


@dataclass(frozen=True, kw_only=True, eq=False)
class PairMeasurements:
    """Pair measurements among a sweep's distinct frames, here called nodes.

    - `numbers`, (nodes,): each node's number in the sweep.
    - `keys`, (nodes,): whether later nodes were compared with it.
    - `features`, (nodes, patches, features): see `filtering`.
    - `pairs`, (pairs, 2): the older and the newer node, ordered by the newer, nearest older first.
    - `correlations`, (pairs, patches), NaN where there is none, and each pair's `typical` one.
    - `slides`, (pairs, 2): how far the newer frame's content lay from there in the older one, in
      millimetres at the patches' centroid, and `strains`, (pairs, 2, 2), that shift's gradient.
    - `off_grid`, (pairs, patches, 2): how far each patch's shift along x and y lies from a whole
      pixel, from 0 to 1. Speckle that the pixels barely resolve loses correlation in proportion.
    - `centres_mm`, (patches, 2): the patches' centres in frame space.
    - `chance`: the most that unrelated frames reach as their typical correlation.
    - `persistence`: the frame averaging that was undone.
    - `static_share`: the share of the textures' power that stayed with the probe and was removed.
    """

    numbers: Ints
    keys: Bools
    features: Singles
    pairs: Ints
    correlations: Singles
    typical: Floats
    slides: Floats
    strains: Floats
    off_grid: Singles
    centres_mm: Floats
    chance: float
    persistence: float = 0.0
    static_share: float = 0.0

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def valid(self) -> Bools:
        """Whether each node's patches hold anything to correlate: (nodes, patches)."""
        return np.asarray(np.isfinite(self.features[..., 0]))

    @property
    def brightness(self) -> Singles:
        """Each node's mean grey level, with black for the patches that hold nothing."""
        return np.asarray(np.nan_to_num(self.features[..., BRIGHTNESS]).mean(axis=1))

    @cached_property
    def is_even_speckle(self) -> bool:
        """Whether the frames look alike everywhere, as a phantom's do."""
        anatomy = self.features[..., ANATOMY][self.valid]
        return bool(anatomy.size and anatomy.std() < _EVEN_ANATOMY_SD)

    @cached_property
    def nearest(self) -> Bools:
        """For each pair, whether it joins its newer node to the last key before it."""
        return np.asarray(np.diff(self.pairs[:, 1], prepend=-1) > 0)

    @cached_property
    def measurable(self) -> Bools:
        """For each pair, whether it says more than that its frames are far apart."""
        usual = np.median(self.typical[self.nearest]) if len(self.pairs) else 0.0
        anatomy = 0.0 if self.is_even_speckle else _ANATOMY_ALONE * usual
        return np.asarray(self.typical > max(self.chance, anatomy))

    @cached_property
    def closeness(self) -> Floats:
        """For each step, the typical correlation of the node that it reaches with the last key."""
        typical = np.zeros(len(self))
        typical[self.pairs[self.nearest, 1]] = self.typical[self.nearest]
        return typical[1:]

    @cached_property
    def linked(self) -> Bools:
        """For each step from one node to the next, whether a measurable pair spans it."""
        older, newer = self.pairs[self.nearest & self.measurable].T
        opened, closed = (np.bincount(ends, minlength=len(self)) for ends in (older, newer))
        return np.asarray(np.cumsum(opened - closed)[:-1] > 0)

    @property
    def linked_share(self) -> float:
        """The share of the steps that are linked, among frames that show anything."""
        return float(self.linked.sum() / max(self.valid.any(axis=1).sum() - 1, 1))

    @cached_property
    def usual_closeness(self) -> float:
        """The median `closeness` of the linked steps."""
        return float(np.median(self.closeness[self.linked])) if self.linked.any() else 0.0

    @cached_property
    def status(self) -> tuple[str, ...]:
        """Each node's word: out of contact, too far from the one before, or fine."""
        valid = self.valid
        compared = self.keys.copy()
        compared[self.pairs[:, 1]] = True
        reached = np.concatenate([[True], self.linked])
        isolated = ~np.append(self.linked, False) & ~np.concatenate([[False], self.linked])
        brightness = self.brightness
        lost = ~compared
        if (good := compared & ~isolated).any():
            contrast = np.exp(np.median(self.features[good][valid[good]][:, CONTRAST]))
            usual = np.median(brightness[good])
            lost |= isolated & (brightness < max(usual - _DARK_CONTRASTS * contrast, usual / 2))
        just_back = np.concatenate([[False], lost[:-1]])
        followed = np.where(reached | just_back, FrameStatus.OK, FrameStatus.TOO_FAST)
        return tuple(np.where(lost, FrameStatus.NO_CONTACT, followed).tolist())
