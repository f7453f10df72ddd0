"""The compiled filters against SciPy's."""

import numpy as np
import pytest
from scipy import ndimage

from sonosweep.registration.images.filters import blurred, resampled
from sonosweep.registration.images.gradients import gradient_magnitude
from sonosweep.registration.images.resampling import SampledImage


@pytest.mark.parametrize("shape", [(1, 31, 17), (9, 3, 40), (20, 21, 22)])
@pytest.mark.parametrize("sigma", [0.5, 1.25, 3.6])
def test_a_blur_is_the_gaussian_mean_of_the_nodes_that_exist(shape, sigma):
    values = np.random.default_rng(0).random(shape, np.float32)

    total, weight = (
        ndimage.gaussian_filter(v, sigma, mode="constant") for v in (values, values**0)
    )

    assert blurred(values, np.full(3, sigma)) == pytest.approx(total / weight, abs=0.02)


def test_a_ramp_is_resampled_at_the_new_nodes():
    ramp = np.tensordot([1, 2, 3], np.indices((31, 41, 51)), 1).astype(np.float32)

    coarse = resampled(ramp, np.array([11, 9, 7]), np.full(3, 2.5), np.full(3, 1.25))

    nodes = (np.indices((7, 9, 11)).T - [3, 4, 5]) * 2.5 + [15, 20, 25]
    assert coarse == pytest.approx((nodes @ [1, 2, 3]).T, abs=0.05)


@pytest.mark.parametrize("shape", [(1, 31, 17), (9, 3, 40), (5, 1, 7), (6, 4, 1)])
def test_the_gradient_of_a_ramp_is_its_slope_beside_edges_and_unknown_nodes_too(shape):
    slope, spacing = np.array([0.5, -2, 3]) * (np.array(shape[::-1]) > 1), np.array([1, 1.2, 1.5])
    values = np.tensordot((slope * spacing)[::-1], np.indices(shape), 1).astype(np.float32)
    values[0, 0, 0] = np.nan

    found = gradient_magnitude(SampledImage(values, np.diag([*spacing, 1])))

    inner = tuple(np.s_[1:-1] if side > 1 else np.s_[:] for side in shape)
    assert found[inner] == pytest.approx(np.linalg.norm(slope), rel=1e-4)
    assert np.array_equal(np.isnan(found), np.isnan(values))
    assert np.nanmax(found) <= 1.001 * np.linalg.norm(slope)
