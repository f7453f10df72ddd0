"""The parts of a match between views, each against geometry that is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, map_coordinates

from sonosweep.core.geometry import pose_from_rotvec_translation, transform_points
from sonosweep.tracking.factors.view_match import Meeting, ViewMatch
from sonosweep.tracking.graph.variables import State
from sonosweep.tracking.views.comparison import Comparison
from sonosweep.tracking.views.matches import Matcher
from sonosweep.tracking.views.stack import Stack
from sonosweep.tracking.views.view import arcs

seeds = st.integers(0, 2**31)
GRID = np.array([-15.0, -15.0, 1.0, 1.0])
QUARTER_TURN = pose_from_rotvec_translation([0, np.pi / 2, 0, 0, 0, 0])


@given(st.floats(5, 80), st.floats(0.05, 1.2), st.sampled_from([-1, 1]))
def test_an_arc_turns_about_one_line_above_a_fan_that_spreads(length_mm, fan, sign):
    poses = arcs(np.array([np.log(length_mm), sign * fan, 0, 0]), np.linspace(-0.5, 0.5, 201))
    pivot = [0, -sign * length_mm / fan, 0]

    assert transform_points(poses, [pivot])[:, 0] == pytest.approx(
        np.tile(pivot, (201, 1)), abs=1e-6
    )
    travel_mm = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).sum()
    assert travel_mm == pytest.approx(length_mm, rel=1e-4)


def random_match(rng, is_reflected, count=6):
    share = rng.random(count)
    return ViewMatch(
        meeting=Meeting(is_reflected=is_reflected, shared=np.arange(3), strain_sd=np.full(3, 0.02)),
        nodes=np.tile([0, 1, 2], (count, 1)),
        shares=np.column_stack([1 - share, share]),
        points_mm=np.column_stack([rng.normal(0, 9, (count, 2)), np.zeros(count), np.ones(count)]),
        roots=rng.normal(size=(count, 3, 3)),
        targets=rng.normal(size=(count, 3)),
    )


@given(seeds, st.booleans())
def test_a_match_has_the_gradient_of_its_cost(seed, is_reflected):
    rng = np.random.default_rng(seed)
    match = random_match(rng, is_reflected)
    state = State(pose_from_rotvec_translation(rng.normal(size=(3, 6))), np.zeros(3))

    def cost(change):
        first, (second,) = match.meeting.poses(state.moved(change[:18], change[18:]), [0, 1], [2])
        places = match.points_mm @ (np.linalg.inv(first) @ second).mT
        landed = np.einsum("nk,kni->ni", match.shares, places[..., :3])
        return ((np.einsum("nij,nj->ni", match.roots, landed) - match.targets) ** 2).sum() / 2

    found = match.linearize(state)
    slopes = [(cost(nudge) - cost(-nudge)) / 2e-6 for nudge in 1e-6 * np.eye(21)]
    assert [*found.gradient[0], *found.shared_gradient] == pytest.approx(slopes, rel=1e-4, abs=1e-3)


def test_parallel_frames_that_match_say_nothing_of_their_common_scale():
    match = random_match(np.random.default_rng(0), False, count=1)
    places_mm = [0, 2, 2 * match.shares[0, 1]]
    stretch = np.outer(places_mm, np.eye(6)[5])

    found = match.linearize(State(pose_from_rotvec_translation(stretch), np.zeros(3)))

    assert stretch.ravel() @ found.information[0] @ stretch.ravel() == pytest.approx(0, abs=1e-9)


def scanned(anatomy, poses, rng):
    """The slabs that these poses cut from a field, with as much noise of their own."""
    y, x = np.indices((31, 31)) - 15
    points = transform_points(poses, np.stack([x, y, 0 * x], axis=-1).reshape(-1, 3)) + 24
    values = map_coordinates(anatomy, points.T, order=3).T.reshape(-1, 31, 31)
    noise = gaussian_filter(rng.normal(size=values.shape), 0.9)
    values = (values / values.std() + noise / noise.std()) / np.sqrt(2)
    return Stack(values.astype(np.float32), np.arange(len(poses)), GRID)


def crossed(seed, smoothing):
    rng = np.random.default_rng(seed)
    anatomy = gaussian_filter(rng.normal(size=(49, 49, 49)), smoothing, mode="wrap")
    poses = arcs(np.array([np.log(28), 0, 0, 0]), np.linspace(-0.5, 0.5, 21))
    return scanned(anatomy, poses, rng), poses, scanned(anatomy, QUARTER_TURN @ poses, rng)


def test_the_pull_leads_back_to_the_true_place():
    fixed, poses, moving = crossed(0, 2)
    for shift_mm in np.eye(3):
        moved = pose_from_rotvec_translation([0, 0, 0, *shift_mm]) @ QUARTER_TURN @ poses

        pull = Comparison.of(fixed, poses, moving, moved, (1, 1)).pulls.sum(axis=0)

        assert -pull @ shift_mm > 0.85 * np.linalg.norm(pull)


def test_noise_draws_a_view_neither_in_nor_out():
    shrinking = []
    for seed in range(6):
        fixed, poses, moving = crossed(seed, 2)
        seen = Comparison.of(fixed, poses, moving, QUARTER_TURN @ poses, (1, 10))
        along_mm = poses[seen.keys[:, 0], 2, 3]
        shrinking.append(seen.pulls[:, 2] @ along_mm / (seen.information[:, 2, 2] @ along_mm**2))

    assert abs(np.mean(shrinking)) < 0.002


def test_fibres_give_no_information_along_themselves():
    fixed, poses, moving = crossed(1, (2, 2, 1000))

    matcher = Matcher.of(fixed, moving, poses, QUARTER_TURN @ poses)

    meeting = Meeting(is_reflected=False, shared=np.arange(3), strain_sd=np.full(3, 0.02))
    match, seen = matcher.factor((poses, QUARTER_TURN @ poses), meeting, (0, 21), False)
    across, down, along = np.diag((match.roots.mT @ match.roots).sum(axis=0))
    assert along < 0.02 * min(across, down)
    assert seen.score > 10
    assert abs(seen.landmark_score) < 4
