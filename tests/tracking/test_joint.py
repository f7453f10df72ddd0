from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hands import by_hand, calibrated, codes, drift, error_over_sd, errors_mm, usual, with_frames

import sonosweep
from sonosweep.core.geometry import (
    mirror,
    pose_from_rotvec_translation,
    rotvec_translation_from_pose,
)
from sonosweep.simulation import Scanner, hand_steps, stepped_path


def track(sweep, kind="linear", **options):
    return sonosweep.track(sweep, calibrated(kind), **options)


@pytest.mark.parametrize("kind", ["linear", "convex", "sector"])
def test_a_hand_over_tissue_is_followed(kind):
    scan = usual(1, kind=kind)
    assert drift(track(scan.sweep, kind), scan.truth.poses) < 0.025


def test_the_stated_uncertainty_matches_the_errors_once_the_fan_is_stated():
    ratios = [
        error_over_sd(track(scan.sweep, fan_deg=0), scan.truth.poses)
        for scan in map(usual, (1, 2, 3))
    ]
    assert 0.4 < np.sqrt(np.mean(np.square(ratios))) < 2


def test_distances_between_frames_are_as_good_as_stated():
    scores = []
    for seed in (1, 2, 3):
        found, truth = track(usual(seed).sweep, fan_deg=0), usual(seed).truth
        for first, last in ((10, 14), (30, 60), (0, 119)):
            distance_mm, sd_mm = found.distance_mm(first, last)
            scores.append((distance_mm - truth.distance_mm(first, last)[0]) / sd_mm)
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 2.5


@pytest.mark.parametrize(
    "change",
    [
        {"gain_db": -10},
        {"range_db": 45},
        {"noise_db": -18},
        {"persistence": 0.5},
        {"smoothing_mm": 0.15},
        {"pressure": 0.01},
        {"phantom": "artery"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_scanners_and_patients_do_is_not_travel(change):
    scan = by_hand(1, **change)
    found = track(scan.sweep)
    assert found.length_mm == pytest.approx(scan.truth.length_mm, rel=0.06)
    assert error_over_sd(found, scan.truth.poses) < 2.5


def test_a_colour_overlay_and_a_change_of_gain_midway_are_ignored():
    scan = usual(1)
    frames = scan.sweep.frames.copy()
    frames[60:] = frames[60:].clip(25) - 25
    for number, frame in enumerate(frames):  # readers blank colour, which flickers
        cv2.circle(frame, (60, 120), 10 + number % 9, 0, -1)
    assert drift(track(with_frames(scan.sweep, frames)), scan.truth.poses) < 0.025


def test_a_slide_in_the_plane_is_not_travel():
    slides = np.outer(np.arange(60), [0, 0, 0.001, 0.055, 0.02, 0.1])
    scan = sonosweep.simulate(pose_from_rotvec_translation(slides), rng=4)
    assert errors_mm(track(scan.sweep), scan.truth.poses).max() < 0.2


def test_a_motor_gets_no_sway():
    scan = sonosweep.simulate(stepped_path(100, 0.2), rng=5)
    found = track(scan.sweep)
    assert abs(np.degrees(rotvec_translation_from_pose(found.poses)[:, :3])).max() < 0.1
    assert found.length_mm == pytest.approx(19.8, rel=0.015)


@pytest.mark.parametrize("step_mm", [0.02, 0.4, 0.5, 8 / 11])
def test_speed_does_not_change_the_scale(step_mm):
    """Nor is it taken for noise, which lowers the correlation too."""
    scan = sonosweep.simulate(stepped_path(round(8 / step_mm) + 1, step_mm), rng=6)
    assert track(scan.sweep).length_mm == pytest.approx(8, rel=0.03)


@pytest.mark.parametrize("manoeuvre", [{"pause": (40, 80)}, {"reversal": (50, 75)}])
def test_pauses_and_reversals_are_followed(manoeuvre):
    scan = by_hand(2, hand_steps(130, 0.15, rng=np.random.default_rng(2), **manoeuvre))
    assert drift(track(scan.sweep), scan.truth.poses) < 0.025


def test_a_lasting_way_back_after_a_long_pause_is_followed():
    steps_mm = np.r_[np.full(70, 0.15), np.zeros(60), np.full(35, -0.15)]
    scan = sonosweep.simulate(stepped_path(len(steps_mm) + 1, steps_mm), rng=7)
    assert errors_mm(track(scan.sweep), scan.truth.poses).max() < 0.4


def test_a_fan_is_found_within_its_stated_uncertainty():
    scan = by_hand(1, hand_steps(140, 0.1, rng=np.random.default_rng(1)), fan_deg=20)
    found = track(scan.sweep)
    assert 12 < np.degrees(rotvec_translation_from_pose(found.poses[-1])[0]) < 35
    assert error_over_sd(found, scan.truth.poses) < 2


def test_frames_that_cross_are_followed():
    turns = np.outer(np.linspace(0, 1, 70), [0, np.radians(8), 0, 0, 0, 1.0])
    about_middle = pose_from_rotvec_translation([0, 0, 0, 15, 15, 0])
    scan = sonosweep.simulate(
        about_middle @ pose_from_rotvec_translation(turns) @ np.linalg.inv(about_middle), rng=8
    )
    assert errors_mm(track(scan.sweep), scan.truth.poses).max() < 0.3


@pytest.mark.parametrize("noise", [0, 2])
def test_a_frozen_scanner_adds_no_length(noise):
    sweep = usual(1).sweep
    frozen = sweep.frames[60] + np.random.default_rng(0).normal(0, noise, (40, *sweep.shape))
    frames = np.concatenate([sweep.frames[:61], frozen.round().clip(0, 255), sweep.frames[61:]])
    found = track(with_frames(sweep, frames.astype(np.uint8)))
    assert found.length_mm == pytest.approx(track(sweep).length_mm, abs=0.2)
    assert noise or found.status[61:101] == ("repeated",) * 40


def test_dropped_frames_lose_no_length():
    scan = usual(1)
    kept = np.flatnonzero(np.random.default_rng(0).random(120) > 0.3)
    found = track(with_frames(scan.sweep, scan.sweep.frames[kept]))
    assert drift(found, scan.truth.poses[kept]) < 0.025


def test_a_stretch_that_is_too_fast_is_named_and_doubted():
    steps_mm = np.r_[np.full(40, 0.15), np.full(6, 2.0), np.full(40, 0.15)]
    scan = sonosweep.simulate(stepped_path(87, steps_mm), rng=9)
    found = track(scan.sweep)
    assert [n for n, word in enumerate(found.status) if word != "ok"] == list(range(41, 47))
    assert (41, 46) in [finding.frames for finding in found.findings]
    assert found.sd_mm[47] > 10 * found.sd_mm[40]
    assert abs(found.length_mm - 24) < 2 * found.length_sd_mm

    told = track(scan.sweep, length_mm=24, length_sd_mm=0.1)
    assert told.distance_mm(40, 46)[0] == pytest.approx(12, abs=0.5)
    assert told.distance_mm(0, 40)[0] == pytest.approx(6, abs=0.15)


@pytest.mark.parametrize("level", [0, 12])
def test_lost_contact_is_bridged_without_a_chance_match(level):
    scan = usual(1)
    frames = scan.sweep.frames[:, :128, :128].copy()
    frames[50:62] = np.random.default_rng(0).poisson(level, frames[50:62].shape)
    found = track(with_frames(scan.sweep, frames), same_settings=True)
    assert set(found.status[50:62]) == {"no_contact"}
    assert not found.usable[50:62].any()
    assert (errors_mm(found, scan.truth.poses)[62:] < 3 * found.sd_mm[62:]).all()


def test_a_black_ending_is_bridged_and_not_taken_for_rest():
    scan = usual(1)
    frames = scan.sweep.frames.copy()
    frames[-15:] = 0
    found = sonosweep.track(with_frames(scan.sweep, frames), length_mm=scan.truth.length_mm)
    assert drift(found, scan.truth.poses) < 0.03


def test_a_side_off_the_skin_invents_no_fan():
    scan = usual(1)
    frames = scan.sweep.frames.copy()
    frames[30:90, :, :70] = np.random.default_rng(0).poisson(20, (60, 200, 70))
    assert drift(track(with_frames(scan.sweep, frames)), scan.truth.poses) < 0.035


def test_averaged_and_smoothed_frames_do_not_hide_speed():
    display = {"persistence": 0.5, "smoothing_mm": 0.15}
    stepped = sonosweep.simulate(stepped_path(100, 0.1), Scanner(**display), rng=0)
    probe = sonosweep.calibrate(stepped.sweep, step_mm=0.1)
    slow, fast = by_hand(2, **display), by_hand(1, np.full(30, 1.5), **display)
    assert sonosweep.track(slow.sweep, probe).length_mm == pytest.approx(
        slow.truth.length_mm, rel=0.06
    )
    hasty = sonosweep.track(fast.sweep, probe)
    assert "barely_measurable" in codes(hasty)
    assert abs(hasty.length_mm - fast.truth.length_mm) < 2 * hasty.length_sd_mm


def test_a_sweep_at_the_advised_speed_is_accurate_and_a_faster_one_is_doubted():
    advised, hasty = (
        by_hand(3, np.full(50, times * calibrated().max_step_mm)) for times in (1, 2.5)
    )
    assert track(advised.sweep).length_mm == pytest.approx(advised.truth.length_mm, rel=0.04)
    assert "barely_measurable" not in codes(track(advised.sweep))
    found = track(hasty.sweep)
    assert "barely_measurable" in codes(found)
    assert abs(found.length_mm - hasty.truth.length_mm) < 2 * found.length_sd_mm


def test_a_true_length_agrees_with_the_calibration():
    for scan in map(usual, (1, 2, 3)):
        found = track(scan.sweep, length_mm=scan.truth.length_mm, length_sd_mm=0.05, fan_deg=0)
        assert codes(found) == {"mirror"}


def test_shifts_between_pixels_are_not_tilt():
    """Pressure shifts the deeper rows more, and coarse pixels lose correlation off their grid."""
    scan = by_hand(11, hand_steps(160, 0.15, rng=np.random.default_rng(11)), pressure=0.01)
    assert drift(track(scan.sweep), scan.truth.poses) < 0.025


def test_a_length_in_centimetres_is_refused():
    with pytest.raises(sonosweep.InputError, match="millimetres"):
        sonosweep.track(usual(1).sweep, length_mm=1.8)


def test_a_probe_at_rest_is_named():
    scan = sonosweep.simulate(stepped_path(30, 1e-4), Scanner(noise_db=-10), rng=0)
    assert "no_travel" in codes(track(scan.sweep))
    short = sonosweep.simulate(stepped_path(15, 0.1), rng=0)
    assert "no_travel" not in codes(track(short.sweep))


def test_a_length_alone_gives_a_usable_result():
    scan = usual(1)
    found = sonosweep.track(scan.sweep, length_mm=scan.truth.length_mm)
    assert drift(found, scan.truth.poses) < 0.02
    assert found.length_sd_mm == pytest.approx(0.05 * found.length_mm, rel=0.1)
    assert "level" in codes(found)


def test_a_length_overrules_a_calibration_that_disagrees_and_says_so():
    found = track(usual(1).sweep, length_mm=30, length_sd_mm=0.2)
    assert found.length_mm == pytest.approx(30, abs=0.2)
    assert "length_disagrees" in codes(found)


def test_the_direction_mirrors_the_path_and_settles_it():
    unsettled, backward = (track(usual(1).sweep, direction=way) for way in (None, "backward"))
    assert not unsettled.mirror_settled
    assert backward.mirror_settled
    assert backward.poses == pytest.approx(mirror(unsettled.poses), abs=1e-9)
    assert backward.sd_mm == pytest.approx(unsettled.sd_mm)


def test_results_depend_neither_on_threads_nor_on_what_ran_before(monkeypatch):
    sweeps = [usual(seed).sweep for seed in (1, 2, 1)]
    with ThreadPoolExecutor(3) as pool:
        first, _, again = pool.map(track, sweeps)
    monkeypatch.setenv("SONOSWEEP_THREADS", "1")
    assert np.array_equal(first.poses, again.poses)
    assert np.array_equal(first.poses, track(sweeps[0]).poses)


def test_a_margin_moves_nothing_but_the_origin():
    scan = usual(1)
    padded = with_frames(scan.sweep, np.pad(scan.sweep.frames, ((0, 0), (40, 10), (20, 30))))
    with pytest.raises(sonosweep.InputError, match="calibrated with 200 x 200"):
        track(padded)
    assert track(padded, same_settings=True).length_mm == pytest.approx(
        track(scan.sweep).length_mm, rel=0.01
    )


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (np.random.default_rng(0).integers(1, 255, (30, 200, 200)), "no usable speckle"),
        (np.zeros((30, 200, 200)), "blank|black"),
        (np.random.default_rng(0).integers(1, 255, (2, 200, 200)), "at least 3 frames"),
        (
            np.add.outer(4 * np.arange(30), np.indices((200, 200)).sum(axis=0) // 4 + 1),
            "speckle|echo",
        ),
    ],
    ids=["noise", "black", "two frames", "smooth"],
)
def test_a_clip_with_nothing_to_track_is_refused(frames, cause):
    with pytest.raises(sonosweep.InputError, match=cause):
        track(sonosweep.Sweep(frames.astype(np.uint8), 0.15))


def test_no_scale_names_the_ways_to_give_one():
    with pytest.raises(sonosweep.InputError, match=r"probe=.*length_mm=.*poses="):
        sonosweep.track(usual(1).sweep)


@pytest.mark.parametrize(("name", "most"), [("brain-phantom", 0.03), ("leg", 0.075)])
def test_half_a_real_sweep_calibrates_the_other(data, name, most):
    path = data / "tracked" / f"{name}.nrrd"
    truth = sonosweep.read_poses(path.with_suffix(".poses.csv")).poses
    middle = len(truth) // 2
    known = sonosweep.Trajectory(poses=truth[:middle])
    probe = sonosweep.calibrate(sonosweep.read_sweep(path, frames=(0, middle)), poses=known)
    sweep = sonosweep.read_sweep(path, frames=(middle, None))
    found = sonosweep.track(sweep, probe)
    assert drift(found, truth[middle:]) < most
    assert 1.5 * drift(found, truth[middle:]) < drift(
        sonosweep.track(sweep, probe, method="psd"), truth[middle:]
    )
    assert 0.15 < error_over_sd(found, truth[middle:]) < 2


def test_a_brief_way_back_does_not_fold_a_real_sweep(data):
    path = data / "tracked" / "leg.nrrd"
    found = sonosweep.track(path, length_mm=266)
    assert drift(found, sonosweep.read_poses(path.with_suffix(".poses.csv")).poses) < 0.09


def test_a_fan_is_never_shorter_than_a_pivot_on_the_skin_makes_it():
    scan = by_hand(2, np.full(99, 0.002), fan_deg=30)
    true_mm = scan.truth.length_mm

    right = sonosweep.track(scan.sweep, length_mm=true_mm, fan_deg=30)
    short = sonosweep.track(scan.sweep, length_mm=0.6 * true_mm, fan_deg=30)

    assert [right.length_mm, short.length_mm] == pytest.approx([true_mm] * 2, rel=0.1)
    assert "length_disagrees" in codes(short) - codes(right)
