"""The values as a notebook uses them."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import cv2
import drawn
import numpy as np
import pytest
from hands import calibrated, usual
from matplotlib.figure import Figure

import sonosweep
from sonosweep import Finding, Image, InputError, Sweep
from sonosweep.cli.main import main
from sonosweep.core.spelling import Wording, with_flags
from sonosweep.report.batch import Batch, BatchRow

KINDS = """Sweep Trajectory Image Volume Slice Probe MeasureResult Reconstruction Evaluation
Batch"""


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    scan = usual(1)
    done = sonosweep.reconstruct(scan.sweep, tmp_path_factory.mktemp("out"), probe=calibrated())
    marks = (5, 40, 60), (50, 90, 80)
    rows = (
        BatchRow(name="a", status="ok", verdict="good", length_mm=30, length_sd_mm=1, source="a"),
        BatchRow(name="$\\b$", status="failed", message="/Doe/b is empty.", source="/Doe/b"),
    )
    every = (
        scan.sweep,
        done.trajectory,
        Image(scan.sweep[0], np.diag([0.15, 0.15, 1])),
        done.volume,
        sonosweep.reslice(scan.sweep, done.trajectory),
        calibrated(),
        sonosweep.measure(scan.sweep, done.trajectory, distances=[marks]),
        done,
        sonosweep.evaluate(done.trajectory, scan.truth),
        Batch(rows, 0, ()),
    )
    return {type(value).__name__: value for value in every}


@pytest.mark.parametrize("kind", KINDS.split())
def test_a_value_has_a_short_repr_a_table_and_a_picture(values, kind):
    value = values[kind]

    assert re.fullmatch(f"<{kind}: .{{10,150}}>", repr(value))
    assert "<td" in value._repr_html_()
    assert "Doe" not in value._repr_html_()
    picture = cv2.imdecode(np.frombuffer(value.plot()._repr_png_(), np.uint8), 0)
    assert (picture < 200).mean() > 0.005
    assert value.plot(own := Figure()) is own


def test_words_from_a_file_stay_text_in_a_table():
    sweep = Sweep(np.zeros((2, 4, 4)), findings=(Finding("x", "<img src=x>"),))

    assert "&lt;img src=x&gt;" in sweep._repr_html_()


def test_a_single_pose_can_be_shown():
    one = sonosweep.Trajectory(poses=[np.eye(4)])

    assert repr(one) == "<Trajectory: 1 poses over 0.0 mm>"
    assert one.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_band_round_the_path_is_its_95_percent_range():
    poses = drawn.posed(np.linspace(0, 20, 21))
    trajectory = drawn.even(90, poses, uncertainty=drawn.scale_error(poses, 0.1))[1]

    band = trajectory.plot().axes[0].collections[2].get_paths()[0].vertices

    assert sorted(set(band[band[:, 0] == 20, 1])) == pytest.approx([20 - 3.92, 20 + 3.92])


@pytest.mark.parametrize("kind", ["Sweep", "Image"])
def test_no_plot_shows_text(kind):
    frames = np.pad(usual(1).sweep.frames[:20], ((0, 0), (40, 0), (0, 0)))
    ink = np.zeros(frames.shape[1:], np.uint8)
    for row in (25, 130):  # above the echoes, and on them
        cv2.putText(ink, "ROE Jane 1961", (20, row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255)
    frames[0] = np.maximum(frames[0], ink)
    value = Sweep(frames, 1.0) if kind == "Sweep" else Image(frames[0], np.eye(3))

    picture = value.plot().axes[0].images[0]

    left, right, bottom, top = np.add(picture.get_extent(), 0.5).astype(int)
    hidden = np.ma.getmaskarray(picture.get_array())
    assert hidden[ink[top:bottom, left:right] > 0].all()
    assert hidden.mean() < 0.25


def test_numpy_sees_the_main_array_without_a_copy(values):
    for kind, name in (("Sweep", "frames"), ("Trajectory", "poses"), ("Volume", "array")):
        value, array = values[kind], getattr(values[kind], name)
        assert np.asarray(value) is array
        assert not np.shares_memory(np.array(value), array)
        assert np.array_equal(value[3], array[3])
        assert np.array_equal(value[-1, :2], array[-1, :2])
    assert values["Volume"].shape == values["Volume"].array.shape


def test_a_slice_of_a_sweep_is_what_reading_those_frames_gives(tmp_path):
    sweep, poses = drawn.even(90, drawn.posed(np.arange(30.0)))
    sweep = Sweep(np.arange(1, 31, dtype=np.uint8)[:, None, None] + sweep.frames, 0.25)
    sonosweep.export(sweep, poses, tmp_path / "a.mha")

    cut = sonosweep.read_sweep(tmp_path / "a.mha")[2:][3:20:2]

    read = sonosweep.read_sweep(tmp_path / "a.mha", frames=slice(5, 22, 2))
    assert cut.source == read.source
    for name in ("frames", "times_s", "tracked"):
        assert np.array_equal(getattr(cut, name), getattr(read, name))


def test_slices_of_a_sweep_and_of_its_poses_still_belong_together(values):
    sweep, poses = values["Sweep"], values["Trajectory"]
    marks = (10, 40, 60), (40, 90, 80)

    whole = sonosweep.measure(sweep, poses, distances=[marks]).distances[0]
    part = sonosweep.measure(sweep[10:50], poses[10:50], distances=[((0, 40, 60), (30, 90, 80))])

    assert part.distances[0].interval_mm == pytest.approx(whole.interval_mm)
    with pytest.raises(InputError, match="other frames"):
        sonosweep.compound(sweep[50:90], poses[10:50])


@pytest.mark.parametrize("part", [slice(5, 5), slice(None, None, -1)])
def test_a_slice_keeps_some_frames_in_their_order(values, part):
    for kind in ("Sweep", "Trajectory"):
        with pytest.raises(InputError, match="in order"):
            values[kind][part]


def test_a_saved_volume_keeps_its_place_and_its_warning_and_replaces_nothing(values, tmp_path):
    volume, path = values["Volume"], tmp_path / "volume.nrrd"

    volume.save(path)

    stored = sonosweep.read_image(path)
    np.testing.assert_allclose(stored.world_from_index, volume.world_from_index)
    assert stored.metadata["mirror_settled"] == "false"
    with pytest.raises(InputError, match="overwrite=True"):
        volume.save(path)
    replace(volume, array=volume.array[:3]).save(path, overwrite=True)
    assert len(sonosweep.read_image(path)) == 3


def test_arrays_are_located_in_their_own_units(tmp_path):
    full = cv2.GaussianBlur(np.random.default_rng(0).random((120, 160)), (0, 0), 2)
    colour = np.repeat(full[30:80, 60:120, None], 3, axis=2)
    sizes = {"spacing_mm": 0.5, "full_spacing_mm": 0.5}

    found = sonosweep.locate(colour, full, np.ones((50, 60), bool), output=tmp_path, **sizes)

    np.testing.assert_allclose(found.matrix[:2, 2], [30, 15], atol=0.05)
    outline = found.plot().axes[0].lines[0].get_xydata()
    np.testing.assert_allclose([outline.min(0), outline.max(0)], [[30, 15], [59.5, 39.5]], atol=0.1)
    assert "Score" in found._repr_html_()
    with pytest.raises(InputError, match="full_spacing_mm="):
        sonosweep.locate(colour, full, spacing_mm=0.5)


def test_an_array_without_a_size_is_no_reference():
    with pytest.raises(InputError, match="how large its voxels are"):
        sonosweep.track(usual(1).sweep, length_mm=18, reference=np.ones((30, 30, 30)))


def test_an_error_names_keywords_in_python_and_flags_on_the_command_line(tmp_path, capsys):
    sonosweep.write_sweep(usual(1).sweep[:20], clip := tmp_path / "a.nrrd")

    with pytest.raises(InputError, match="length_mm=") as raised:
        sonosweep.track(clip)
    assert main(["track", str(clip), "-o", str(tmp_path / "poses.csv")]) == 2

    assert "--" not in str(raised.value) + raised.value.hint
    printed = capsys.readouterr().err
    assert "--length MM" in printed
    assert with_flags(pickle.loads(pickle.dumps(raised.value)).hint) in printed


def test_advice_names_keywords_in_python_and_flags_in_files(values, tmp_path):
    sonosweep.write_poses(values["Trajectory"][10:], tmp_path / "poses.csv")

    assert "--direction" in (tmp_path / "poses.json").read_text()
    assert "direction=" in sonosweep.read_poses(tmp_path / "poses.csv").findings[-1].advice


@pytest.mark.parametrize("text", ["a--b.dcm is empty.", "/x/--probe/a", "See --new.dcm.", "1 -- 2"])
def test_what_is_no_flag_stays(text):
    assert Wording(text) == text


def test_every_flag_in_a_message_becomes_a_keyword_that_exists():
    package = Path(sonosweep.__file__).parent
    source = "".join(
        path.read_text("utf-8")
        for path in package.rglob("*.py")
        if not {"cli", "app"} & set(path.relative_to(package).parts)
    )
    flags = set(re.findall(r'(?<=[ "(])--[a-z][a-z-]+', source)) - {"--help", "--json"}

    parameters = set(re.findall(r"(?:^ +|, |\()(\w+): ", source, re.MULTILINE))
    public = " ".join(getattr(sonosweep, name).__doc__ for name in sonosweep.__all__)
    for flag in flags:
        keyword = Wording(flag).split("=")[0]
        assert keyword in parameters, flag
        assert re.search(rf"^ *(\w+, )*{keyword}(, \w+)*( :.*)?$", public, re.MULTILINE), flag


def test_a_probe_has_one_curve_for_each_band_of_depth():
    probe = calibrated()
    rows = [(depth, mm, 0.5) for depth in (8, 16, 24) for mm in (0.2, 0.4, 0.4 - 1e-15, 0.6)]

    figure = replace(probe, fit=replace(probe.fit, observed=np.array(rows))).plot()

    *curves, _ = (text.get_text() for text in figure.axes[0].get_legend().texts)
    assert curves == [f"depth about {depth} mm" for depth in (8, 16, 24)]
