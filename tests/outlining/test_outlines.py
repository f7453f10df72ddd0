"""Outlines that are found hold the volumes that were simulated, or say that they may not."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from drawn import followed
from scipy import ndimage

import sonosweep
from sonosweep import InputError
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.outlining.cut import best_solid
from sonosweep.outlining.find import from_seed
from sonosweep.simulation import Ellipsoid, Phantom, handheld_path, stepped_path, vessel
from sonosweep.workflows.inputs import as_scan
from sonosweep.workflows.outline import measure_outlines

MIDDLE = (15, 15, 10)  # frame 25, column 100, row 100
PATHS = {
    "straight": stepped_path(51, 0.4),
    "fan": handheld_path(np.full(50, 0.3), rng=np.random.default_rng(0), fan_deg=20),
    "there and back": stepped_path(101, np.repeat([0.4, -0.4], 50)),
    "coarse": stepped_path(14, 1.5),
}


@cache
def scanned(*shapes, path="straight"):
    made = sonosweep.simulate(PATHS[path], phantom=Phantom(shapes, texture_db=1.5), rng=0)
    return TrackedSweep(made.sweep, made.truth, made.scanner.region), made.labels > 0


def nodule(echo_db):
    return Ellipsoid(MIDDLE, (6, 4.5, 5.5), echo_db, label=1, turn_deg=(20, 30, 0))


def dice(outlines, inside):
    found = np.array([outlines.mask(frame) for frame in range(len(inside))])
    return 2 * (found & inside).sum() / (found.sum() + inside.sum())


def test_the_cut_follows_edges_and_spans_a_gap_in_them():
    offsets = np.indices((24, 24, 24)) - 11.5
    radius = np.linalg.norm(offsets, axis=0)
    edge = offsets / radius * np.exp(-((radius - 7) ** 2) / 2) * (offsets[0] < 6)
    toll = np.zeros(radius.shape, np.float32)

    solid = best_solid(edge.astype(np.float32), 0.5, toll, radius < 2, radius < 2, radius < 11)

    assert solid[radius < 5.5].all()
    assert not solid[radius > 8.5].any()


@pytest.mark.parametrize("echo_db", [-30, -12, 12])
def test_the_beam_neither_shrinks_a_dark_nodule_nor_swells_a_bright_one(echo_db):
    scan, inside = scanned(shape := nodule(echo_db))

    outlines = from_seed(scan, (22, 112, 92))

    found = measure_outlines(scan, outlines)
    low, high = found.interval_ml
    assert found.volume_ml == pytest.approx(shape.volume_ml, rel=0.06)
    assert low < shape.volume_ml < high < 1.35 * low
    assert dice(outlines, inside) > 0.94
    assert found.findings == ()


@pytest.mark.parametrize("path", ["fan", "there and back", "coarse"])
def test_the_poses_decide_and_not_the_order_of_the_frames(path):
    scan, inside = scanned(shape := nodule(-20), path=path)
    frame = int(inside.sum(axis=(1, 2)).argmax())
    row, col = ndimage.center_of_mass(inside[frame])

    outlines = from_seed(scan, (frame, col, row))

    assert measure_outlines(scan, outlines).volume_ml == pytest.approx(shape.volume_ml, rel=0.08)
    assert dice(outlines, inside) > 0.92


def test_pixels_need_not_be_square():
    scan, _ = scanned(shape := nodule(-30))
    sweep = sonosweep.Sweep(scan.sweep.frames[:, :, ::2], (0.3, 0.15), mask=np.ones((200, 100)))
    scan = as_scan(sweep, sonosweep.Trajectory(poses=scan.trajectory.poses))

    found = measure_outlines(scan, from_seed(scan, (25, 50, 100)))

    assert found.volume_ml == pytest.approx(shape.volume_ml, rel=0.06)


def test_a_seed_near_an_end_finds_the_whole():
    scan, inside = scanned(nodule(-30))
    frame = int(np.flatnonzero(inside.any(axis=(1, 2)))[3])
    row, col = ndimage.center_of_mass(inside[frame])

    assert dice(from_seed(scan, (frame, col, row)), inside) > 0.94


def test_a_horseshoe_is_found_from_one_of_its_arms():
    turns = np.linspace(-1.7, 1.7, 9)
    places = [(15 + 6 * np.sin(turn), 15, 8 + 6 * np.cos(turn)) for turn in turns]
    scan, inside = scanned(*(Ellipsoid(at, (3, 3, 3), -22, label=1) for at in places))

    assert dice(from_seed(scan, (21, 60, 100)), inside) > 0.92


def test_a_lumen_is_followed_to_both_ends_of_the_sweep():
    scan, inside = scanned(replace(vessel(MIDDLE, 3, turn_deg=(5, 25, 0), pulse=0), label=1))

    outlines = from_seed(scan, (25, 100, 100))

    lumen = measure_outlines(scan, outlines, vessel=True).vessel
    assert outlines.frames.tolist() == list(range(51))
    assert dice(outlines, inside) > 0.94
    assert np.median(lumen.diameter_mm) == pytest.approx(6, abs=0.2)


def test_a_lumen_is_followed_through_a_tight_narrowing():
    scan, _ = scanned()
    z, y, x = (
        step * at for step, at in zip((0.4, 0.15, 0.15), np.ogrid[:51, :200, :200], strict=True)
    )
    lumen = np.hypot(x - 15, y - 15) < 3 - 2 * np.exp(-(((z - 10) / 3) ** 2))
    power = 1 - 0.995 * ndimage.gaussian_filter(lumen.astype(float), (0.8, 1, 1.6))
    frames = (scan.sweep.frames + 255 / 60 * 10 * np.log10(power)).clip(0)
    scan = replace(scan, sweep=replace(scan.sweep, frames=frames))

    found = measure_outlines(scan, from_seed(scan, (6, 100, 100)), vessel=True)

    assert found.vessel.diameter_mm.min() == pytest.approx(2, abs=0.3)
    assert found.outlined_frames == 51


def test_memory_grows_with_the_structure_and_not_the_clip():
    scan, _ = scanned(nodule(-30))
    frames, peaks = scan.sweep.frames, []
    from_seed(scan, (25, 100, 100))  # which may compile
    for count in (51, 600):
        sweep = replace(scan.sweep, frames=frames[np.arange(count).clip(max=50)], times_s=None)
        poses = sonosweep.Trajectory(poses=stepped_path(count, 0.4))
        tracemalloc.start()
        from_seed(TrackedSweep(sweep, poses, scan.region), (25, 100, 100))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert peaks[1] < 1.5 * peaks[0]


def test_a_cyst_behind_a_thin_wall_is_left_out():
    beside = Ellipsoid((24.5, 15, 10), (3.5, 3.5, 3.5), -25)
    scan, inside = scanned(Ellipsoid(MIDDLE, (5, 5, 5), -25, label=1), beside)

    assert dice(from_seed(scan, (25, 100, 100)), inside) > 0.94


@pytest.mark.parametrize("seed", [(25, 100, 100), (10, 60, 140), (40, 150, 50)])
def test_plain_speckle_is_refused(seed):
    with pytest.raises(InputError, match="No structure can be outlined"):
        from_seed(scanned()[0], seed)


def test_a_shadow_is_refused():
    scan, _ = scanned(Ellipsoid((15, 6, 10), (4, 2, 5), 8, shadow_db_per_mm=8))

    with pytest.raises(InputError, match="shadow"):
        from_seed(scan, (25, 100, 100))


def test_a_blank_clip_is_refused():
    scan, _ = scanned()
    blank = replace(scan, sweep=replace(scan.sweep, frames=0 * scan.sweep.frames))

    with pytest.raises(InputError, match="No clear edge"):
        from_seed(blank, (25, 100, 100))


@pytest.mark.parametrize("frames", [[25], [19, 25, 31], [14, 36]])
def test_outlines_are_followed_to_the_ends_of_a_faint_nodule(frames):
    scan, inside = scanned(shape := nodule(-8))

    outlines = followed(scan, np.array(frames), inside[frames])

    low, high = measure_outlines(scan, outlines).interval_ml
    assert low < shape.volume_ml < high
    assert dice(outlines, inside) > 0.92
    assert all(np.array_equal(outlines.mask(frame), inside[frame]) for frame in frames)


def test_a_faint_nodule_does_not_spread_into_a_clearer_neighbour():
    beside = Ellipsoid((22, 15, 14), (5, 2.5, 2.5), -9)
    scan, inside = scanned(beside, Ellipsoid(MIDDLE, (5, 4.5, 5), -4.5, label=1))

    outlines = followed(scan, np.array([19, 25, 30]), inside[[19, 25, 30]])

    assert not outlines.mask(35)[:, 160:].any()


def test_outlines_that_are_drawn_wide_are_followed_wide():
    scan, inside = scanned(nodule(-30))
    wide = ndimage.distance_transform_edt(~inside, (0.4, 0.15, 0.15)) < 0.5

    outlines = followed(scan, np.array([19, 25, 31]), wide[[19, 25, 31]])

    assert outlines.mask(22).sum() == pytest.approx(wide[22].sum(), rel=0.05)
    assert outlines.edge_sd_mm > 0.2


def test_without_an_edge_the_drawn_shape_holds_and_is_doubted():
    inside, frames = scanned(nodule(-30))[1], [15, 20, 25, 30, 35]

    outlines = followed(scanned()[0], np.array(frames), inside[frames])

    assert dice(outlines, inside) > 0.85
    assert "unclear_edge" in [each.code for each in outlines.findings]


def test_an_empty_frame_ends_the_structure():
    scan, inside = scanned(nodule(-30))

    outlines = followed(scan, np.array([30, 22]), [0 * inside[30], inside[22]])

    assert outlines.frames[-1] in (28, 29)
    assert outlines.frames[0] <= np.flatnonzero(inside.any(axis=(1, 2)))[1]


def test_the_doubt_about_an_edge_counts_over_the_whole_surface():
    scan, _ = scanned(nodule(-30))
    outlines = replace(from_seed(scan, (25, 100, 100)), edge_sd_mm=0.5)

    area_mm2 = 4 * np.pi * 5.3**2
    sd_ml = measure_outlines(scan, outlines).sd_ml["outlines"]
    assert sd_ml == pytest.approx(0.5 * area_mm2 / 1000, rel=0.3)


@pytest.mark.parametrize(
    "box", [np.s_[100, 100], np.s_[100, 20:180], np.s_[:, :], np.s_[:30, :30]], ids=str
)
def test_a_stray_mark_is_refused_or_doubted(box):
    masks = np.zeros((1, 200, 200), bool)
    masks[0][box] = True

    try:
        assert followed(scanned()[0], np.array([0]), masks).findings
    except InputError as error:
        assert "cannot be followed" in str(error)  # noqa: PT017


def test_there_must_be_an_outline_to_follow():
    with pytest.raises(InputError, match="no outline"):
        followed(scanned()[0], [], [])


def test_a_real_tumour_has_about_the_volume_that_its_author_expects(data):
    scan = as_scan(data / "tracked" / "tumour.nrrd", data / "tracked" / "tumour.poses.csv")

    found = measure_outlines(scan, from_seed(scan, (125, 165, 100)))

    assert 0.15 < found.volume_ml < 0.22
    assert found.interval_ml[1] > 0.175


def test_a_real_artery_is_followed_past_the_vein_beside_it(data):
    scan = as_scan(data / "tracked" / "neck.nrrd", data / "tracked" / "neck.poses.csv")
    rows, cols = np.indices(scan.sweep.shape)
    centres = {2: (192, 98), 10: (163, 84), 16: (139, 87), 21: (95, 89), 27: (67, 84)}
    masks = [np.hypot((cols - col) / 24, (rows - row) / 20) < 1 for col, row in centres.values()]

    outlines = followed(scan, np.array(list(centres)), np.array(masks))

    areas = [outlines.mask(frame).sum() for frame in range(2, 28)]
    assert np.median(areas) == pytest.approx(masks[0].sum(), rel=0.15)
    assert max(areas) < 2 * masks[0].sum()


def test_the_shadow_of_a_real_bone_is_refused(data):
    scan = as_scan(data / "tracked" / "neck.nrrd", data / "tracked" / "neck.poses.csv")

    with pytest.raises(InputError, match="shadow"):
        from_seed(scan, (19, 110, 200))
