"""`measure` finds outlines, keeps them, and takes them back."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import sonosweep
from sonosweep import InputError
from sonosweep.cli.main import main
from sonosweep.simulation import Ellipsoid, Phantom, stepped_path, vessel

CYST = Ellipsoid((9, 15, 8), (5, 4, 5), -25, label=1)
ARTERY = replace(vessel((23, 15, 8), 2.5, pulse=0), label=2)
IN_CYST, IN_ARTERY = (20, 60, 100), (20, 153, 100)


@pytest.fixture(scope="module")
def made():
    return sonosweep.simulate(stepped_path(41, 0.4), phantom=Phantom((CYST, ARTERY), 1.5), rng=0)


@pytest.fixture
def run(made, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sonosweep.write_sweep(made.sweep, "sweep.nrrd")
    sonosweep.write_poses(made.truth, "poses.csv")

    def command(*words):
        status = main(["measure", "sweep.nrrd", "--poses", "poses.csv", *map(str, words)])
        printed = capsys.readouterr()
        assert not status, printed.err
        return json.loads(printed.out)["labels"] if "--json" in words else printed.out

    return command


def few(made, *frames):
    labels = np.zeros_like(made.labels)
    labels[list(frames)] = made.labels[list(frames)] == 1
    return labels


@pytest.mark.parametrize("chosen", [(), ("--frames", "1:40:2")])
def test_outlines_that_were_kept_give_the_same_millilitres(run, chosen):
    frame = 10 if chosen else 20
    seeds = "--seed", frame, *IN_CYST[1:], "--seed", frame, *IN_ARTERY[1:]

    found = run(*seeds, *chosen, "-o", "out", "--json")
    again = run("--labels", "out/outlines.seg.nrrd", *chosen, "--json")

    assert found[0]["volume_ml"] == pytest.approx(CYST.volume_ml, rel=0.06)
    for first, second in zip(found, again, strict=True):
        assert (second["label"], second["volume_ml"]) == (first["label"], first["volume_ml"])
        assert second["interval_ml"] == pytest.approx(first["interval_ml"], rel=1e-4)


def test_kept_outlines_lie_on_the_exported_frames_and_can_be_corrected(run, made):
    printed = run("--seed", *IN_CYST, "-o", "out")
    sonosweep.export("sweep.nrrd", None, "frames.nrrd")
    kept, frames = sitk.ReadImage("out/outlines.seg.nrrd"), sitk.ReadImage("frames.nrrd")
    values = sitk.GetArrayFromImage(kept)
    values[:, :, 60:] = 0
    half = sitk.GetImageFromArray(values)
    half.CopyInformation(kept)
    sitk.WriteImage(half, "half.nrrd")

    (found,) = run("--labels", "half.nrrd", "--json")

    assert "outlines.seg.nrrd" in printed
    assert kept.IsSameImageGeometryAs(frames)
    assert found["volume_ml"] == pytest.approx(CYST.volume_ml / 2, rel=0.08)


def test_a_doubt_is_kept_with_the_outlines_until_the_user_states_theirs(made, tmp_path):
    nothing_there = np.roll(few(made, 12, 20, 28), 65, axis=1)
    sonosweep.measure(made.sweep, made.truth, nothing_there, follow=True, output=tmp_path)
    kept = tmp_path / "outlines.seg.nrrd"

    doubted = sonosweep.measure(made.sweep, made.truth, kept).labels[0]
    vouched = sonosweep.measure(made.sweep, made.truth, kept, outline_sd_mm=0.1).labels[0]

    assert "unclear_edge" in [each.code for each in doubted.findings]
    assert "unclear_edge" not in [each.code for each in vouched.findings]
    assert doubted.outline_sd_mm > 2 * vouched.outline_sd_mm


def test_a_stated_deviation_never_hides_one_that_was_just_found(made):
    found, less, more = (
        sonosweep.measure(made.sweep, made.truth, seeds=[IN_CYST], outline_sd_mm=sd).labels[0]
        for sd in (None, 0.001, 0.5)
    )

    assert less.outline_sd_mm == found.outline_sd_mm < more.outline_sd_mm == 0.5


def test_structures_that_overlap_are_kept_in_layers(made, tmp_path):
    box = np.zeros_like(made.labels)
    box[5:36:10, 60:140, 20:70] = 7

    found = sonosweep.measure(made.sweep, made.truth, box, seeds=[IN_CYST], output=tmp_path)
    again = sonosweep.measure(made.sweep, made.truth, tmp_path / "outlines.seg.nrrd")

    assert [each.label for each in again.labels] == [7, 8]
    assert [each.volume_ml for each in again.labels] == [each.volume_ml for each in found.labels]


def test_a_seed_gives_a_vessel_its_diameter(run):
    (found,) = run("--seed", *IN_ARTERY, "--vessel", "--json")

    assert np.median(found["vessel"]["diameter_mm"]) == pytest.approx(5, abs=0.2)


def test_one_outline_is_followed(run, made):
    np.save("one.npy", few(made, 17))

    (found,) = run("--labels", "one.npy", "--follow", "--json")

    assert found["volume_ml"] == pytest.approx(CYST.volume_ml, rel=0.06)


def test_outlines_are_followed_in_each_of_several_sweeps(made, tmp_path):
    sweeps, poses = [made.sweep[:26], made.sweep[15:]], [made.truth[:26], made.truth[15:]]
    labels = [few(made, 14)[:26], few(made, 26)[15:]]

    found = sonosweep.measure(sweeps, poses, labels, follow=True, output=tmp_path)
    kept = [tmp_path / "outlines.seg.nrrd", tmp_path / "outlines-2.seg.nrrd"]

    assert found.labels[0].volume_ml == pytest.approx(CYST.volume_ml, rel=0.06)
    assert sonosweep.measure(sweeps, poses, kept).labels[0].volume_ml == found.labels[0].volume_ml


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seeds": [(41, 60, 100)]}, "outside the sweep"),
        ({"seeds": [(20, 60, float("nan"))]}, "outside the sweep"),
        ({"seeds": [(20, 60)]}, "a frame, a column and a row"),
        ({"seeds": IN_CYST}, "takes a list"),
        ({"seeds": [IN_CYST, (24, 55, 105)]}, "same structure as label 1"),
        ({"seeds": [IN_CYST], "follow": True}, "no outlines to follow"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused(made, options, words):
    with pytest.raises(InputError, match=words):
        sonosweep.measure(made.sweep, made.truth, **options)


def test_a_seed_needs_one_sweep_a_scanned_pixel_and_a_placed_frame(made):
    lifted = replace(made.truth, status=("ok",) * 20 + ("no_contact",) + ("ok",) * 20)
    cropped = replace(made.sweep, mask=np.indices((200, 200))[1] > 80)

    with pytest.raises(InputError, match="in one sweep"):
        sonosweep.measure([made.sweep] * 2, [made.truth] * 2, seeds=[IN_CYST])
    with pytest.raises(InputError, match="place of frame 20"):
        sonosweep.measure(made.sweep, lifted, seeds=[IN_CYST])
    with pytest.raises(InputError, match="outside the scanned region"):
        sonosweep.measure(cropped, made.truth, seeds=[IN_CYST])


def test_labels_on_a_volume_are_not_followed(made):
    volume = sonosweep.compound(made.sweep, made.truth, voxel_mm=0.5)
    painted = sonosweep.Image((volume.array < 60).astype(np.uint8), volume.world_from_index)

    with pytest.raises(InputError, match="lie on a volume"):
        sonosweep.measure(made.sweep, made.truth, painted, follow=True)
