"""The scan over all shifts misses no place, whichever half of a byte holds it."""

import numpy as np
import pytest

from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.search.exhaustive import ExhaustiveSearch
from sonosweep.registration.search.features import LEVELS, Pattern, SparseTemplate
from sonosweep.registration.search.rotations import Bounds


@pytest.mark.parametrize("shape", [(1, 31, 40), (1, 34, 27), (19, 22, 25), (22, 17, 20)], ids=str)
def test_a_template_that_is_cut_from_the_pattern_peaks_where_it_was_cut(shape):
    rng = np.random.default_rng(0)
    levels = rng.choice([-LEVELS, LEVELS], shape).astype(np.int8)  # sums as large as they come
    pattern = Pattern(levels[None], np.eye(1, 3), SampledImage(np.float32(levels), np.eye(4)))
    reach = np.minimum(np.array(shape) - 1, 4)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    for _ in range(40):
        centre = 2 * rng.integers(reach // 2, (shape - reach + 1) // 2)
        values = levels[tuple((centre + offsets).T)]
        high, low = (rng.permutation(offsets[sign * values > 0])[:24] for sign in (1, -1))
        points = np.stack([high, low], axis=1).reshape(-1, 3)[:, ::-1].astype(float)
        template = SparseTemplate(points, 0 * points)
        search = ExhaustiveSearch(template, pattern, Bounds(np.zeros(3), np.zeros(3)), 3.0)

        (pose,), (score,) = search.best(np.eye(3)[None], 1)

        assert pose[2::-1, 3].tolist() == centre.tolist()
        assert score == pytest.approx(1.5 * 48 * LEVELS, abs=1)
