"""Only one clear place is called found."""

import numpy as np
import pytest
from analytic import error_mm, picture, rigid, tissue
from hypothesis import given
from hypothesis import strategies as st

from sonosweep import Image, locate
from sonosweep.registration.evidence import ENOUGH, Evidence
from sonosweep.registration.inputs import as_grid
from sonosweep.registration.modality import Modality
from sonosweep.registration.search.global_search import Proposer, _with_copies
from sonosweep.registration.search.problem import RegistrationProblem
from sonosweep.registration.search.refine import RigidRefiner
from sonosweep.registration.verdict import paired_t

POSE = rigid((0, 0, 40), (20, -25, 0))


@given(st.integers(1, 10_000), st.sampled_from([{}, {"max_shift_mm": 4, "max_angle_deg": 4}]))
def test_an_unrelated_picture_is_not_found_however_few_its_rivals(plane, seed, bounds):
    part = picture((70, 70), field=lambda p: tissue(p, seed))

    assert locate(part, plane, **bounds).verdict == "not_found"


@pytest.mark.parametrize("size", [(32, 32, 32), (56, 56)])
def test_an_unrelated_part_is_not_found_in_a_volume(block, size):
    assert locate(picture(size, field=lambda p: tissue(p, 1)), block).verdict == "not_found"


def test_a_part_that_fits_twice_is_ambiguous_and_both_places_are_given(twins):
    part, other = picture((70, 60), POSE), rigid((0, 0, 180), (200, 0, 0)) @ POSE

    location = locate(part, twins)

    assert location.verdict == "ambiguous"
    for pose in (POSE, other):
        assert min(error_mm(p.matrix, pose, part) for p in (location, location.rivals[0])) < 0.5


@pytest.mark.parametrize("bounds", [{"max_angle_deg": 60}, {"max_shift_mm": 50}])
def test_a_bound_settles_it(twins, bounds):
    part = picture((70, 60), POSE)

    location = locate(part, twins, **bounds)

    assert location.verdict == "found"
    assert error_mm(location.matrix, POSE, part) < 0.3


def test_a_mask_on_the_full_image_settles_it(twins):
    part, left = picture((70, 60), POSE), np.indices(twins.array.shape)[1] < 200

    location = locate(part, twins, full_mask=Image(left, twins.world_from_index))

    assert location.verdict == "found"
    assert error_mm(location.matrix, POSE, part) < 0.3


@pytest.mark.parametrize("seed", range(2))
def test_a_twin_at_any_angle_is_noticed_in_a_volume(seed):
    turn = rigid(np.random.default_rng(seed).uniform(-100, 100, 3))[:3, :3]
    middle = np.array([26.0, 0, 0])

    def field(points):
        return tissue(np.where(points[..., :1] < 0, points + middle, (points - middle) @ turn))

    location = locate(picture((28, 28, 28)), picture((104, 52, 52), field=field))

    assert location.verdict == "ambiguous"


@pytest.mark.parametrize(
    "field",
    [
        lambda p: tissue(p % 30),
        lambda p: tissue(p * [1, 0, 0]),
        lambda p: tissue(np.linalg.norm(p, axis=-1, keepdims=True) * [1, 0, 0]),
    ],
    ids=["tiles", "stripes", "rings"],
)
def test_a_pattern_that_repeats_or_slides_is_ambiguous(field):
    part, full = picture((70, 60), POSE, field=field), picture((200, 180), field=field)

    assert locate(part, full).verdict == "ambiguous"


def test_a_mirrored_part_is_not_found_on_the_other_side_of_a_body():
    def body(points):
        return tissue(np.abs(points[..., :1]) * [1, 0, 0] + points * [0, 1, 1]) + 0.4 * tissue(
            points, 1
        )

    full, pose = picture((200, 180), field=body), rigid((0, 0, 40), (50, 0, 0))
    part = picture((64, 64), pose, field=body)

    location = locate(Image(part.array[:, ::-1], part.world_from_index), full)

    assert (location.verdict, location.findings[0].code) == ("not_found", "mirrored")
    assert locate(part, full).verdict == "found"


def test_faint_tissue_decides_between_places_along_a_bright_ring():
    def skull(points):
        return 30 * np.sin(np.linalg.norm(points, axis=-1).clip(55, 80) / 2)

    def inside(points):
        return tissue(points) * (np.linalg.norm(points, axis=-1) < 55)

    pose, noise = rigid((0, 0, 70), (55, 0, 0)), np.random.default_rng(0).normal(0, 1, (64, 64))
    part = picture((64, 64), pose, field=lambda p: skull(p) - inside(p) + noise)

    full = picture((200, 200), field=lambda p: skull(p) + inside(p))
    grids = (as_grid(image, None, "it", zero_is_unknown=False) for image in (part, full))
    problem, slid = RegistrationProblem(*grids, np.zeros(3)), rigid((0, 0, 100)) @ pose

    assert error_mm(locate(part, full).matrix, pose, part) < 1.5
    refiner = RigidRefiner(problem, Modality.DIFFERENT)
    assert refiner.evidence(refiner.assess(np.array([pose, slid]))).by_edges > 3


@pytest.mark.parametrize(("shift_mm", "angle_deg"), [(10, 180), (100, 10), (0, 0)])
def test_a_place_beyond_the_bounds_is_not_found_and_the_answer_keeps_them(
    plane, shift_mm, angle_deg
):
    location = locate(
        picture((70, 60), POSE), plane, max_shift_mm=shift_mm, max_angle_deg=angle_deg
    )

    assert location.verdict != "found"
    assert np.linalg.norm(location.matrix[:2, 2]) <= shift_mm + 1e-6
    assert location.matrix[0, 0] >= np.cos(np.radians(angle_deg)) - 1e-6


def test_swapped_images_are_named_as_the_cause(plane):
    location = locate(plane, picture((70, 60), POSE))

    assert (location.verdict, location.findings[0].code) == ("not_found", "part_too_large")


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_sliver_with_room_for_no_rival_is_not_found(seed):
    part = picture((30, 9), field=lambda p: tissue(p, seed))

    assert locate(part, picture((40, 8))).verdict != "found"


def test_a_mask_of_scattered_pixels_is_not_found(plane):
    part, scattered = picture((90, 90), POSE), np.random.default_rng(0).random((90, 90)) < 0.02

    assert locate(part, plane, Image(scattered, part.world_from_index)).verdict == "not_found"


def test_a_lead_counts_when_it_is_spread_over_the_part():
    wrong = np.random.default_rng(0).normal(1, 0.3, (2, 40))
    lucky = wrong[0] + 10 * (np.arange(40) < 2)

    assert paired_t(np.array([wrong[0] + 0.5, wrong[1]])) > 5
    assert paired_t(np.array([lucky, wrong[1]])) < 2


@pytest.mark.parametrize(
    ("by_fit", "by_edges", "lead", "proven"),
    [(4, 4, 1.5, True), (9, 0, 1.5, False), (0, 9, 1.5, False), (9, 9, 1.02, False)],
)
def test_both_measures_must_prefer_the_best_place(by_fit, by_edges, lead, proven):
    evidence = Evidence(*np.array([[9, by_fit], [9, by_edges], [2, lead]]), np.ones(2, bool))

    assert evidence.reaches(ENOUGH[Modality.SAME]) == proven


def test_one_lucky_hit_on_a_repeating_pattern_reveals_the_others():
    images = (
        picture(*view, field=lambda p: tissue(p % 30)) for view in (((50, 50), POSE), ((150, 150),))
    )
    problem = RegistrationProblem(
        *(as_grid(image, None, "it", zero_is_unknown=False) for image in images), np.zeros(3)
    )
    refiner = RigidRefiner(problem, Modality.SAME)

    proposer = Proposer(problem, Modality.SAME)
    fits = _with_copies(proposer, refiner, refiner.assess(POSE[None], refine=True))

    assert refiner.judge(fits).verdict == "ambiguous"
