"""Crossing views through the command line and its files."""

import base64
import json
import re

import cv2
import numpy as np
import pytest
from hands import crossing_pair

import sonosweep
from sonosweep.cli.main import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crossing")
    for name, scan in zip("ab", crossing_pair(), strict=True):
        sonosweep.write_sweep(scan.sweep, folder / f"{name}.nrrd")
    assert (
        run(
            "reconstruct",
            folder / "a.nrrd",
            folder / "b.nrrd",
            "--voxel",
            0.5,
            "-o",
            folder / "out",
        )
        == 0
    )
    return folder


def run(*words):
    return main([str(word) for word in words])


def test_the_report_shows_the_same_anatomy_in_both_views(folder):
    page = (folder / "out" / "report.html").read_text()

    frames, cuts = (
        [
            cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR)[:-40]
            for text in re.findall(f'alt="{alt}" src="data:image/png;base64,([^"]+)"', page)
        ]
        for alt in ("A frame of the other view", "The same plane of the sweep")
    )

    assert len(frames) == len(cuts) == 3
    frame, cut = (cv2.blur(each[1][60:-60, 60:220, 0], (15, 15)).ravel() for each in (frames, cuts))
    assert np.corrcoef(frame, cut)[0, 1] > 0.85
    (matched,) = json.loads((folder / "out" / "summary.json").read_text())["matched_views"]
    assert matched["crosses"]


def test_poses_that_were_solved_together_are_taken_together_again_but_no_others(folder, capsys):
    clips, poses = (folder / "a.nrrd", folder / "b.nrrd"), folder / "out" / "poses.csv"
    assert run("track", clips[0], "--length", 30, "-o", folder / "alone.csv") == 0

    again = run(
        "reconstruct",
        *clips,
        "--poses",
        poses,
        poses.with_stem("poses-2"),
        "--voxel",
        0.5,
        "-o",
        folder / "again",
    )
    mixed = run(
        "reconstruct",
        *clips,
        "--poses",
        folder / "alone.csv",
        poses.with_stem("poses-2"),
        "-o",
        folder / "mixed",
    )

    assert (again, mixed) == (0, 2)
    assert "share no world" in capsys.readouterr().err
    first, second = (
        sonosweep.read_image(folder / name / "volume.nrrd") for name in ("out", "again")
    )
    assert abs(first.array.astype(int) - second.array).mean() < 0.5


def test_a_crossing_view_keeps_its_own_pixel_size(folder):
    first = crossing_pair()[0]
    np.save(folder / "bare.npy", first.sweep.frames)

    done = run(
        "track",
        folder / "bare.npy",
        "--spacing",
        0.18,
        "--cross",
        folder / "b.nrrd",
        "-o",
        folder / "own.csv",
    )

    assert done == 0
    found = sonosweep.read_poses(folder / "own.csv")
    assert found.length_mm == pytest.approx(first.truth.length_mm, rel=0.03)


def test_a_manifest_names_each_clips_crossing_view(folder):
    (folder / "list.csv").write_text("sweep,cross,frames\na.nrrd,b.nrrd,0:70\n")

    (row,) = sonosweep.batch(folder / "list.csv", folder / "batch", workers=1, voxel_mm=0.5)

    assert row.length_mm == pytest.approx(crossing_pair()[0].truth[:70].length_mm, rel=0.05)


@pytest.mark.parametrize(
    ("second", "frames", "facing"), [("across", 4, 0), ("still", 1, 0), ("beside", 4, 1)]
)
def test_simulate_writes_a_second_view_in_the_first_ones_world(tmp_path, second, frames, facing):
    assert run("simulate", "--frames", 4, "--size", 40, 40, "--second", second, "-o", tmp_path) == 0

    truth = sonosweep.read_poses(tmp_path / "truth-2.csv")
    assert len(truth) == len(sonosweep.read_sweep(tmp_path / "sweep-2.nrrd")) == frames
    assert abs(truth.poses[0, 2, 2]) == pytest.approx(facing, abs=0.25)
