"""The search of Han et al. (2005)."""

import numpy as np
import pytest
from analytic import error_mm, picture, rigid, tissue

from sonosweep import Image, InputError, RandomSearch, locate

POSE = rigid((0, 0, 17), (9, -12, 0))
BOUNDS = {"max_shift_mm": 20, "max_angle_deg": 25}


@pytest.fixture(scope="module")
def part():
    return picture((80, 80), POSE)


@pytest.mark.parametrize(
    "similarity", ["ssd", "correlation", "mi", "lc2", lambda a, b: -np.abs(a - b).mean()]
)
def test_every_similarity_leads_to_the_place(part, plane, similarity):
    location = locate(part, plane, method=RandomSearch(similarity=similarity), **BOUNDS)

    assert location.verdict == "found"
    assert error_mm(location.matrix, POSE, part) < 0.5


def test_it_works_across_modalities_and_in_three_dimensions(block):
    pose = rigid((6, -5, 4), (3, -2, 3))
    part = picture((36, 36, 36), pose, field=lambda p: -tissue(p))

    location = locate(part, block, method="random", max_shift_mm=6, max_angle_deg=12)

    assert location.verdict == "found"
    assert error_mm(location.matrix, pose, part) < 1.5


def test_the_default_similarity_allows_for_another_gain(part, plane):
    brighter = Image(3 * part.array + 100, part.world_from_index)

    assert locate(brighter, plane, method="random", **BOUNDS).verdict == "found"


def test_the_seed_fixes_the_result(part, plane):
    a, b, c = (locate(part, plane, method=RandomSearch(seed=n), **BOUNDS).matrix for n in (1, 1, 2))

    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


def test_the_list_only_improves_and_the_search_stops_once_it_agrees(part, plane):
    settings = RandomSearch(starts=400, kept=10, delta=0.01)

    start, *rounds = locate(part, plane, method=settings, **BOUNDS).history

    lists = np.array([generation.similarities for generation in rounds])
    assert (len(start.similarities), lists.shape[1]) == (400, 10)
    assert (np.diff(lists, axis=0) >= 0).all()
    assert np.ptp(lists[-1]) < 0.01 <= np.ptp(lists[:-1], axis=1).min()


def test_the_starts_are_uniform_within_the_bounds(plane):
    start = locate(picture((50, 50), POSE), plane, method="random", **BOUNDS).history[0]

    radii, angles = np.linalg.norm(start.shifts_mm, axis=1), start.turns_deg[:, 2]
    assert np.quantile(radii, [0.25, 1]) == pytest.approx([10, 20], abs=0.5)
    assert np.quantile(angles, [0, 0.25, 1]) == pytest.approx([-25, -12.5, 25], abs=0.5)


def test_a_search_that_ends_in_the_wrong_place_says_so(part, plane):
    location = locate(part, plane, method=RandomSearch(starts=3, kept=2, max_rounds=1))

    assert (location.verdict, location.findings[0].code) == ("not_found", "missed")
    assert error_mm(location.rivals[0].matrix, POSE, part) < 0.3


@pytest.mark.parametrize(
    "settings",
    [{"similarity": "ncc"}, {"kept": 1000}, {"starts": 10**9}, {"contraction": 1}, {"sd_px": 0}],
)
def test_senseless_parameters_are_refused(settings):
    with pytest.raises(InputError):
        RandomSearch(**settings)
