"""One structure in several sweeps has one volume, in which each place counts once."""

import json

import drawn
import numpy as np
import pytest
from drawn import CENTRE, ellipsoid, even, millilitres, outlined, places_mm, posed

import sonosweep
from sonosweep import Image, InputError, Uncertainty, measure
from sonosweep.cli.main import main
from sonosweep.core.geometry import pose_from_rotvec_translation
from sonosweep.volume.labels.labels import Structure, same_structures

Z = np.linspace(0, 24, 97)
LEFT, RIGHT = posed(Z, np.linspace(-5, 5, 97)), posed(Z[::-1] + 0.3, 0, 3, x_mm=20)
MIDDLE, RADII = CENTRE + np.array([10.0, 0, 0]), np.array([20.0, 7, 10])
WIDE, WIDE_ML = ellipsoid(RADII, MIDDLE), millilitres(RADII)
SMALL, SMALL_ML = ellipsoid([9.0, 7, 10]), millilitres([9.0, 7, 10])
ALONG = posed([12.0], 0, 90)[0] @ posed(Z - 12)
BARE = Uncertainty(step_covariances=np.zeros((97, 6, 6)), modes=np.zeros((0, 97, 6)))


def measured(paths, labels, uncertainties=None, **options):
    facts = uncertainties or [None] * len(paths)
    scans = [even(90, poses, uncertainty=each) for poses, each in zip(paths, facts, strict=True)]
    return measure(*map(list, zip(*scans, strict=True)), labels, outline_sd_mm=0, **options)


def both(solid, paths, every=6):
    return [outlined(solid, poses, every, first) for first, poses in enumerate(paths)]


def codes(result):
    return [finding.code for finding in result.labels[0].findings]


def with_modes(*modes):
    return Uncertainty(step_covariances=BARE.step_covariances, modes=np.array(modes))


@pytest.mark.parametrize(
    ("paths", "solid", "true_ml"),
    [
        ((LEFT, RIGHT), WIDE, WIDE_ML),
        ((LEFT, ALONG), SMALL, SMALL_ML),
        ((LEFT, LEFT), SMALL, SMALL_ML),
        ((LEFT[:62], LEFT[36:]), SMALL, SMALL_ML),
        ((LEFT[:62], RIGHT, LEFT[36:]), WIDE, WIDE_ML),
    ],
    ids=["side by side", "crossing", "twice", "end to end", "three"],
)
def test_each_place_counts_once_and_covered_cuts_are_no_fault(paths, solid, true_ml):
    result = measured(paths, both(solid, paths))

    (label,) = result.labels
    assert label.volume_ml == pytest.approx(true_ml, rel=0.01)
    assert label.interval_ml[0] < true_ml < label.interval_ml[1] < 1.04 * true_ml
    assert codes(result) == []


def test_the_map_and_the_surface_are_those_of_the_whole_organ():
    result = measured((LEFT, RIGHT), both(WIDE, (LEFT, RIGHT)))
    voxels, surface = result.label_map(0.5), result.labels[0].surface()

    assert WIDE(places_mm(voxels, voxels.array == 1)).mean() > 0.98
    assert surface.volume_ml == pytest.approx(WIDE_ML, rel=0.015)
    assert abs(np.linalg.norm((surface.points_mm - MIDDLE) / RADII, axis=1) - 1).max() < 0.08


def test_a_cut_that_no_outlines_cover_is_named_with_its_sweep():
    labels = both(WIDE, (LEFT, RIGHT))
    short = measured((LEFT, RIGHT[:50]), [labels[0], labels[1][:50]])
    unlabelled = measured((LEFT, RIGHT), [None, labels[1]])

    assert codes(short) == ["at_edge", "cut_off"]
    assert [each.message[:8] for each in short.labels[0].findings] == ["Sweep 1:", "Sweep 2:"]
    assert codes(unlabelled) == ["at_edge"]


@pytest.mark.parametrize("other", ["absent", None, "blank", "one outline"])
def test_a_sweep_without_labels_takes_nothing_away(other):
    own, blank = outlined(SMALL, LEFT, 6), np.zeros((97, *drawn.SHAPE), np.uint8)
    blank[48] = outlined(SMALL, ALONG, 48)[48] * (other == "one outline")
    marks = [((8, 10, 20), (8, 22, 36))]

    labels = own if other == "absent" else [own, other and blank]
    result = measured((LEFT, ALONG), labels, distances=marks)

    assert result.labels[0].volume_ml == pytest.approx(SMALL_ML, rel=0.01)
    assert codes(result) == ["outlines_left_out"] * (other == "one outline")
    assert result.distances[0].distance_mm == pytest.approx(5)


def test_outlines_that_disagree_widen_the_interval_to_hold_both():
    larger = np.array([9.0, 7, 10]) * 1.15
    labels = [outlined(SMALL, LEFT, 6), outlined(ellipsoid(larger), ALONG, 6)]

    result = measured((LEFT, ALONG), labels)

    assert result.labels[0].interval_ml == pytest.approx((SMALL_ML, millilitres(larger)), rel=0.05)
    assert codes(result) == ["sweeps_disagree"]


@pytest.mark.parametrize("part", [2, 3, 5])
def test_the_stated_pose_error_is_what_moving_one_sweep_does(part):
    labels, mode = both(WIDE, (LEFT, RIGHT)), np.zeros((97, 6))
    mode[:, part] = {2: 0.02, 3: 0.4, 5: 0.03 * (Z[::-1] - 12)}[part]

    stated = measured((LEFT, RIGHT), labels, [BARE, with_modes(mode)]).labels[0].sd_ml["poses"]
    less, more = (
        measured((LEFT, RIGHT @ pose_from_rotvec_translation(each)), labels).labels[0].volume_ml
        for each in (-mode, mode)
    )

    assert stated == pytest.approx(abs(more - less) / 2, rel=0.15)


def test_the_interval_holds_whether_or_not_the_sweeps_share_their_errors():
    paths, labels = (LEFT, RIGHT), both(WIDE, (LEFT, RIGHT))
    one, other = (drawn.scale_error(poses, 0.05).modes[0] for poses in paths)

    alike, opposed, unrelated = (
        measured(paths, labels, [with_modes(one), second]).labels[0].sd_ml["poses"] / WIDE_ML
        for second in (with_modes(other), with_modes(-other), with_modes(0 * other, other))
    )

    assert (alike, opposed, unrelated) == pytest.approx((0.05, 0.05 / 2**0.5, 0.05), rel=0.07)


def test_structures_are_matched_by_name_and_else_by_number():
    found = [(1, "Lobe", 0), (2, "Nodule", 0), (3, None, 0)]
    found += [(1, "nodule ", 1), (2, "Cyst", 1), (3, "Segment_3", 1), (1, None, 2)]

    groups = same_structures(Structure(label, name, [], sweep) for label, name, sweep in found)

    assert [(each[0].label, each[0].name, [one.sweep for one in each]) for each in groups] == [
        (1, "Lobe", [0, 2]),
        (2, "Nodule", [0, 1]),
        (3, None, [0, 1]),
        (4, "Cyst", [1]),
    ]


def test_labels_on_the_volume_of_several_sweeps_are_measured():
    scans = [even(90, each, uncertainty=drawn.scale_error(each, 0.05)) for each in (LEFT, RIGHT)]
    sweeps, poses = map(list, zip(*scans, strict=True))
    volume = sonosweep.compound(sweeps, poses, voxel_mm=0.4)
    inside = WIDE(places_mm(volume, np.ones(volume.shape, bool))).reshape(volume.shape)
    labels = Image(inside.astype(np.uint8), volume.world_from_index)

    result = measure(sweeps, poses, labels)

    assert result.labels[0].volume_ml == pytest.approx(WIDE_ML, rel=0.01)
    assert result.labels[0].sd_ml["poses"] == pytest.approx(0.05 * WIDE_ML, rel=0.1)
    assert result.findings == ()
    with pytest.raises(InputError, match="other sweeps"):
        measure(sweeps[0], poses[0], labels)
    with pytest.raises(InputError, match="cannot be joined"):
        measure(sweeps, poses, [labels, labels])


def test_faulty_lists_of_labels_are_refused_by_sweep():
    labels = outlined(SMALL, LEFT, 6)

    with pytest.raises(InputError, match="3 files of labels"):
        measured((LEFT, ALONG), [labels] * 3)
    with pytest.raises(InputError, match=r"Labels of sweep 2: .*shape"):
        measured((LEFT, ALONG), [labels, labels[1:]])


def test_the_command_takes_sweeps_poses_and_labels_in_turn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, poses in zip("abc", (LEFT, ALONG, RIGHT), strict=True):
        sweep, trajectory = even(90, poses)
        sonosweep.write_sweep(sweep, f"{name}.nrrd")
        sonosweep.write_poses(trajectory, f"{name}.csv")
        np.save(f"{name}.npy", outlined(WIDE, poses, 6))

    words = "measure a.nrrd b.nrrd c.nrrd --poses a.csv b.csv c.csv --labels a.npy none c.npy"
    status = main([*words.split(), "--json"])

    (label,) = json.loads(capsys.readouterr().out)["labels"]
    assert (status, label["volume_ml"]) == (0, pytest.approx(WIDE_ML, rel=0.01))
