"""Views of one anatomy, solved together and held against the simulator's truth."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hands import by_hand, calibrated, codes, crossing_pair, drift, usual, with_frames

import sonosweep
from sonosweep import InputError
from sonosweep.core.geometry import mirror, pose_from_rotvec_translation, transform_points
from sonosweep.evaluation.errors import frame_errors_mm, net_fan_deg
from sonosweep.simulation import second_view
from sonosweep.tracking.options import TrackingOptions
from sonosweep.tracking.views.link import Failure, Place, judged, places, settled
from sonosweep.tracking.views.member import Member, measured_view
from sonosweep.workflows.inputs import as_scans
from sonosweep.workflows.options import MotionEvidence
from sonosweep.workflows.track import track_sweeps


def together(*sweeps, **evidence):
    return [scan.trajectory for scan in track_sweeps(list(sweeps), MotionEvidence(**evidence))]


def assert_near(found, true_poses, limit_mm=0.8):
    errors = frame_errors_mm(found.poses, true_poses, found.region.points_mm)
    assert errors.mean() < limit_mm
    assert errors @ errors < 2.5**2 * (found.sd_mm @ found.sd_mm)


@cache
def solved():
    return together(*(each.sweep for each in crossing_pair()))


def test_two_crossing_sweeps_need_no_other_scale():
    for found, scan in zip(solved(), crossing_pair(), strict=True):
        assert found.length_mm == pytest.approx(scan.truth.length_mm, rel=0.035)
        assert net_fan_deg(found.poses) == pytest.approx(net_fan_deg(scan.truth.poses), abs=3.5)
        assert_near(found, scan.truth.poses)
        assert 0.01 < found.length_sd_mm / found.length_mm < 0.04
        assert codes(found) == {"mirror"}


def test_the_second_sweep_may_go_back_and_the_first_ones_direction_settles_both():
    first, second = crossing_pair()
    back = with_frames(second.sweep, second.sweep.frames[::-1])

    found = together(first.sweep, back, direction="backward")

    assert all(each.mirror_settled for each in found)
    assert_near(found[1], mirror(second.truth.poses[::-1]))


def test_directions_that_the_crossing_rules_out_are_refused():
    with pytest.raises(InputError, match="directions"):
        together(*(each.sweep for each in crossing_pair()), direction=["forward", "backward"])


def test_a_still_that_was_pressed_flatter_gives_the_length_less_surely():
    first, second = crossing_pair()
    still = second.sweep.frames[30]
    still = cv2.warpAffine(
        still, np.diag([1, 0.96, 0])[:2], still.shape[::-1], None, 1, cv2.BORDER_REFLECT
    )
    frozen = with_frames(second.sweep, np.stack([still] * 9))

    found = sonosweep.track(first.sweep, cross=frozen)

    assert abs(found.length_mm - first.truth.length_mm) < 2.5 * found.length_sd_mm
    assert solved()[0].length_sd_mm < found.length_sd_mm < 0.08 * found.length_mm


def test_other_anatomy_gives_no_scale_and_leaves_a_known_length_alone():
    first, stranger = crossing_pair()[0], usual(3).sweep[60:61]

    with pytest.raises(InputError, match=r"crossing view .* gives no scale"):
        sonosweep.track(first.sweep, cross=stranger)
    found = sonosweep.track(first.sweep, cross=stranger, length_mm=25)

    assert "not_crossed" in codes(found)
    assert found.poses == pytest.approx(sonosweep.track(first.sweep, length_mm=25).poses)


def test_even_speckle_has_no_landmarks():
    first = by_hand(0, np.full(59, 0.3), phantom="speckle", shape=(140, 140))

    with pytest.raises(InputError, match="no anatomy"):
        sonosweep.track(first.sweep, cross=second_view(first, [np.eye(4)], rng=1).sweep)


def test_a_crossing_overrules_a_wrong_length_and_says_so():
    first, second = crossing_pair()

    found = sonosweep.track(first.sweep, cross=second.sweep, length_mm=1.3 * first.truth.length_mm)

    assert found.length_mm == pytest.approx(first.truth.length_mm, rel=0.05)
    assert "length_disagrees" in codes(found)


def test_a_length_that_is_refuted_does_not_pull():
    first, second = crossing_pair()

    found = sonosweep.track(first.sweep, cross=second.sweep, length_mm=12)

    assert found.length_mm == pytest.approx(solved()[0].length_mm, rel=0.02)


@pytest.mark.parametrize("zoom", [0.85, 1.07, 1.18])
def test_a_wrong_pixel_size_is_refused_or_in_the_uncertainty(zoom):
    first, second = crossing_pair()
    wrong = sonosweep.Sweep(second.sweep.frames, 0.19 * zoom)

    if zoom == 1.07:
        found = sonosweep.track(first.sweep, cross=wrong)
        assert abs(found.length_mm - first.truth.length_mm) < 2 * found.length_sd_mm
    else:
        with pytest.raises(InputError, match="another size"):
            sonosweep.track(first.sweep, cross=wrong)


def test_a_short_sweep_is_no_surer_than_the_beam_is_thin():
    first, second = crossing_pair()

    found = sonosweep.track(first.sweep[10:34], cross=second.sweep)

    assert abs(found.length_mm - first.truth[10:34].length_mm) < 2 * found.length_sd_mm


def test_a_clip_cannot_be_its_own_evidence():
    first = crossing_pair()[0].sweep

    with pytest.raises(InputError, match="the same clip"):
        sonosweep.track(first, cross=with_frames(first, first.frames.copy()), length_mm=25)


def test_a_crossing_overrules_a_wrong_calibration():
    (first, second), probe = crossing_pair(), calibrated()
    wrong = replace(probe, model=replace(probe.model, curve=probe.model.curve.scaled(1.6)))

    found = sonosweep.track(first.sweep, wrong, cross=second.sweep, same_settings=True)

    assert found.length_mm == pytest.approx(first.truth.length_mm, rel=0.05)
    assert "assumed_probe" not in codes(found)


def test_passes_side_by_side_share_a_world_but_give_no_scale():
    first, second = crossing_pair(1, 178, 12, 0)

    found = together(first.sweep, second.sweep, length_mm=first.truth.length_mm, length_sd_mm=0.2)

    assert_near(found[1], second.truth.poses, 1.2)
    with pytest.raises(InputError, match="beside"):
        together(first.sweep, second.sweep)


def test_a_crossing_calibrates_a_probe_for_other_sweeps():
    first, second = crossing_pair()
    other = crossing_pair(1, 178, 12, 0)[0]

    probe = sonosweep.calibrate(first.sweep, cross=second.sweep)

    found = sonosweep.track(other.sweep, probe)
    assert found.length_mm == pytest.approx(other.truth.length_mm, rel=0.06)
    assert drift(found, other.truth.poses) < 0.05
    assert "level" not in codes(probe)


def test_a_view_that_cannot_be_tracked_is_named():
    first, second = crossing_pair()
    noise = np.random.default_rng(0).integers(20, 200, second.sweep.frames.shape, np.uint8)

    with pytest.raises(InputError, match=r"^In sweep 2: "):
        together(first.sweep, with_frames(second.sweep, noise))
    with pytest.raises(InputError, match="3 values of length_mm"):
        together(first.sweep, second.sweep, length_mm=[20, 21, 22])


def test_real_passes_over_one_limb_give_each_other_their_lengths(data):
    paths = [data / "tracked" / name for name in ("limb-slow", "limb-long")]

    found = together(*(sonosweep.read_sweep(path.with_suffix(".nrrd")) for path in paths))

    for each, path in zip(found, paths, strict=True):
        true_poses = sonosweep.read_poses(path.with_suffix(".poses.csv")).poses[[0, -1]]
        true_mm = np.linalg.norm(
            np.diff(transform_points(true_poses, [each.region.centre_mm]), axis=0)
        )
        assert abs(each.length_mm - true_mm) < min(2 * each.length_sd_mm, 0.2 * true_mm)


def test_a_clip_that_fits_only_as_well_as_strangers_do_is_not_tied():
    def place(is_still):
        found = SimpleNamespace(
            numbers=np.zeros(15), moving=SimpleNamespace(is_still=is_still), is_crossing=True
        )
        return Place(found, SimpleNamespace(score=11.7, landmark_score=10.2))

    assert judged([place(is_still=False)], only_helps=True) is Failure.UNLIKE
    assert len(judged([place(is_still=True)], only_helps=True)) == 1


def test_a_fit_that_stopped_short_of_the_best_place_is_no_rival():
    first, second = crossing_pair()
    options = TrackingOptions(has_other_views=True)
    fixed, still = (
        Member.of(measured_view(sweep, options, True), 27, "").view
        for sweep in (first.sweep, second.sweep[30:31])
    )

    best = next(places(fixed, still))[0]
    longer = replace(best.arrangement, numbers=best.arrangement.numbers + 0.15 * np.eye(15)[0])
    rivals = [best, Place(longer, best.seen)]

    assert judged(rivals, only_helps=True) is Failure.AMBIGUOUS
    assert len(judged(settled(rivals), only_helps=True)) == 1


def test_text_that_flashes_up_is_no_anatomy_in_a_clip_whose_probe_rests():
    still = crossing_pair()[1].sweep[30:31]
    noise = np.random.default_rng(0).normal(0, 4, (41, *still.shape))
    frames = (still.frames + noise).clip(1, 255).astype(np.uint8)
    cv2.putText(frames[20], "ROE 1961", (20, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 0)
    clip = sonosweep.Sweep(frames, still.spacing_mm, mask=np.ones(still.shape))

    source = measured_view(clip, TrackingOptions(has_other_views=True), may_be_still=True)

    assert source.numbers.tolist() == [20]
    assert not source.region.mask[75, 30:90].any()
    assert source.region.mask[100:].all()


def test_a_sweep_with_poses_shares_no_world_with_one_that_has_none():
    first, second = crossing_pair()

    with pytest.raises(InputError, match="Sweep 2 has no poses"):
        sonosweep.compound([first.sweep, second.sweep], [first.truth, None])
    with pytest.raises(InputError, match="Sweep 1 has no poses"):
        as_scans([(first.sweep, None), (replace(second.sweep, tracked=second.truth), None)])


def test_sweeps_that_were_solved_together_land_in_a_reference():
    scans = crossing_pair()
    room = pose_from_rotvec_translation([0.9, -1.7, 0.4, 60, -35, 110])
    volume = sonosweep.compound([each.sweep for each in scans], [each.truth for each in scans], 0.5)
    reference = sonosweep.Image(volume.array, room @ volume.world_from_index)

    found = as_scans([(each.sweep, None) for each in scans], MotionEvidence(reference=reference))

    for placed, scan in zip(found, scans, strict=True):
        assert (placed.trajectory.reference, placed.trajectory.mirror_settled) == ("placed", True)
        assert_near(placed.trajectory, room @ scan.truth.poses, 0.4)
