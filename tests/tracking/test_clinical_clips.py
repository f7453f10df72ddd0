"""What real scanners, recorders and hands do to a clip is followed, or named."""

from functools import cache

import numpy as np
import pytest
from hands import by_hand, calibrated, codes, drift, error_over_sd, errors_mm, usual, with_frames

import sonosweep
from sonosweep.core.geometry import mirror
from sonosweep.evaluation.errors import net_fan_deg
from sonosweep.simulation import (
    CLINICAL,
    MOUSE_BREATHING,
    SMALL_ANIMAL,
    Scanner,
    blended,
    doppler_box,
    fast_path,
    hand_steps,
    handheld_path,
    interlaced,
    looped,
    stepped_path,
    zoomed,
)


@cache
def limb(seed, step_mm, frames, passes=1):
    rng, scanner = np.random.default_rng(seed), Scanner.of("linear", **CLINICAL)
    path = fast_path(
        hand_steps(frames, step_mm, rng=rng, passes=passes), rng=rng, pivot_mm=scanner.face_mm
    )
    return sonosweep.simulate(path, scanner, "limb", rng=rng)


def with_length(scan):
    length_mm = scan.truth.length_mm
    return sonosweep.track(scan.sweep, length_mm=length_mm, length_sd_mm=0.02 * length_mm)


@pytest.mark.parametrize(("seed", "step_mm", "frames"), [(1, 1.1, 50), (2, 1.1, 50), (1, 2.5, 30)])
def test_a_fast_hand_over_a_limb_is_followed_far_better_than_by_constant_speed(
    seed, step_mm, frames
):
    scan = limb(seed, step_mm, frames)
    found = with_length(scan)
    scores = sonosweep.evaluate(found, scan.truth)
    assert scores.scores.drift_percent < min(8, 0.6 * scores.constant_speed.drift_percent)
    assert error_over_sd(found, scan.truth.poses) < 2.5


def test_a_fast_hand_that_goes_out_and_back_is_not_unrolled():
    known, scan = limb(9, 0.7, 70), limb(4, 1.0, 70, passes=2)
    found = sonosweep.track(scan.sweep, sonosweep.calibrate(known.sweep, poses=known.truth))
    assert "revisit" in codes(found)
    assert sonosweep.evaluate(found, scan.truth).scores.drift_percent < 6


def test_three_passes_lie_on_each_other():
    scan = by_hand(1, hand_steps(150, 0.25, rng=np.random.default_rng(1), passes=3))
    found = sonosweep.track(scan.sweep, calibrated())
    assert "revisit" in codes(found)
    assert drift(found, scan.truth.poses) < 0.01


def test_a_motor_over_a_breathing_mouse_is_followed():
    scanner = Scanner.of("linear", **SMALL_ANIMAL)
    scan = sonosweep.simulate(
        stepped_path(120, 0.06), scanner, "tissue", breathing=MOUSE_BREATHING, rng=1
    )
    assert drift(with_length(scan), scan.truth.poses) < 0.04


@pytest.mark.parametrize(
    "record",
    [
        lambda scan: blended(scan, 36),
        lambda scan: blended(scan, 50),
        interlaced,
        lambda scan: doppler_box(scan, (40, 60, 160, 160)),
    ],
    ids=["blended to 36", "blended to 50", "interlaced", "a Doppler box"],
)
def test_what_a_recorder_does_is_not_travel(record):
    scan = record(usual(1))
    found = sonosweep.track(scan.sweep, calibrated())
    assert found.length_mm == pytest.approx(scan.truth.length_mm, rel=0.045)
    assert error_over_sd(found, scan.truth.poses) < 2


@pytest.mark.parametrize(
    "change",
    [
        {"clutter_db": -6},
        {"noise_db": -10},
        {"noise_db": -20, "attenuation_db_per_mm": 0.6},
        {"persistence": 0.7},
    ],
    ids=["clutter", "noise", "fading", "averaging"],
)
def test_what_differs_from_the_calibration_is_estimated_in_the_clip(change):
    scan = by_hand(1, **change)
    assert sonosweep.track(scan.sweep, calibrated()).length_mm == pytest.approx(
        scan.truth.length_mm, rel=0.06
    )


def test_static_speckle_as_strong_as_clutter_is_removed_and_hides_no_tissue():
    scan = usual(1)
    power = 10 ** (scan.sweep.frames / 42.5)
    frames = (42.5 * np.log10(power + power[0, ::-1, ::-1] / 4)).round().clip(0, 255)
    found = sonosweep.track(with_frames(scan.sweep, frames.astype(np.uint8)), calibrated())
    assert found.region.mask.mean() > 0.6
    assert found.length_mm == pytest.approx(scan.truth.length_mm, rel=0.06)


def test_compounding_that_the_calibration_lacked_is_named_and_doubted():
    scan = by_hand(1, compounding_deg=10)
    found = sonosweep.track(scan.sweep, calibrated())
    assert "unlike_calibration" in codes(found)
    assert abs(found.length_mm - scan.truth.length_mm) < 3 * found.length_sd_mm


@pytest.mark.parametrize("start", [0, 40])
def test_a_replayed_loop_counts_once(start):
    scan = looped(usual(1), 300, start=start)
    found = sonosweep.track(scan.sweep, calibrated())
    assert "replayed" in codes(found)
    assert found.length_mm == pytest.approx(usual(1).truth.length_mm, rel=0.03)
    assert found.poses[130] == pytest.approx(found.poses[10])


@pytest.mark.parametrize("factor", [0.8, 1.08, 1.25])
def test_a_change_of_zoom_is_refused_with_its_frame(factor):
    with pytest.raises(sonosweep.InputError, match="changes at frame 30"):
        sonosweep.track(zoomed(usual(1), 30, factor).sweep, calibrated())


def test_frames_in_air_before_the_sweep_add_no_length():
    rng = np.random.default_rng(1)
    scan = sonosweep.simulate(
        handheld_path(hand_steps(120, 0.15, rng=rng), rng=rng),
        "linear",
        "tissue",
        in_air=range(20),
        rng=1,
    )
    found = sonosweep.track(scan.sweep, calibrated())
    first = int(np.argmax(found.usable))
    assert first >= 20
    assert found.distance_mm(first, 119)[0] == pytest.approx(
        scan.truth.distance_mm(first, 119)[0], rel=0.03
    )


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_slide_gets_no_fan(seed):
    assert abs(net_fan_deg(sonosweep.track(usual(seed).sweep, calibrated()).poses)) < 4


@pytest.mark.parametrize("angle_deg", [-15, 20])
def test_a_fan_that_is_not_stated_stays_in_the_uncertainty_and_one_that_is_is_used(angle_deg):
    scan = by_hand(4, hand_steps(140, 0.1, rng=np.random.default_rng(4)), fan_deg=angle_deg)
    hidden = with_length(scan)
    told = sonosweep.track(scan.sweep, length_mm=scan.truth.length_mm, fan_deg=angle_deg)
    assert "level" in codes(hidden) - codes(told)
    assert error_over_sd(hidden, scan.truth.poses) < 2.5
    assert errors_mm(told, scan.truth.poses).mean() < errors_mm(hidden, scan.truth.poses).mean() / 3


def test_a_stated_fan_spreads_the_frames_with_depth_in_either_direction():
    forward, backward = (
        sonosweep.track(usual(1).sweep, length_mm=18, fan_deg=20, direction=way)
        for way in ("forward", "backward")
    )
    top_mm, bottom_mm = (backward.distance_mm(0, 119, (15, y), (15, y))[0] for y in (0, 30))
    assert bottom_mm - top_mm == pytest.approx(30 * np.radians(20), rel=0.1)
    assert backward.poses == pytest.approx(mirror(forward.poses))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fan_deg": 400}, "not plausible"),
        ({"fan_deg": np.nan}, "fan"),
        ({"fan_sd_deg": 2}, "needs"),
        ({"fan_deg": 5, "method": "psd"}, "cannot use"),
    ],
)
def test_a_fan_that_cannot_be_used_is_refused(options, cause):
    with pytest.raises(sonosweep.InputError, match=cause):
        sonosweep.track(usual(1).sweep, calibrated(), **options)


def test_a_scale_that_rests_on_the_calibration_alone_says_so():
    assert "assumed_probe" in codes(sonosweep.track(usual(1).sweep, calibrated()))


def test_a_change_of_zoom_is_named_by_its_frame_in_the_file(tmp_path):
    sonosweep.write_sweep(zoomed(usual(1), 30, 1.25).sweep, tmp_path / "a.nrrd")
    with pytest.raises(sonosweep.InputError, match="changes at frame 30"):
        sonosweep.track(sonosweep.read_sweep(tmp_path / "a.nrrd", frames=(20, None)), calibrated())


def test_anatomy_that_changes_its_size_is_no_zoom(data):
    sweep = sonosweep.read_sweep(data / "tracked" / "limb-slow.nrrd", frames=slice(None, None, 3))
    assert sonosweep.track(sweep, length_mm=26).length_mm == pytest.approx(26, rel=0.05)


@cache
def out_and_back():
    return by_hand(1, np.repeat([0.2, -0.2], 50))


def test_a_direction_does_not_settle_a_sweep_that_ends_where_it_began():
    found = sonosweep.track(out_and_back().sweep, calibrated(), direction="forward")
    assert not found.mirror_settled
    assert {"mirror", "direction_unused"} <= codes(found)


def test_the_extent_of_a_sweep_that_returns_is_not_taken_for_its_length():
    with pytest.raises(sonosweep.InputError, match="ends close to where it began"):
        sonosweep.track(out_and_back().sweep, calibrated(), length_mm=10)
