"""Vessels whose true sizes are known, at any angle to the frames."""

import json

import numpy as np
import pytest
from drawn import CENTRE, ellipsoid, even, outlined, places_mm, posed

import sonosweep
from sonosweep import Image, measure
from sonosweep.cli.main import main

PATH = posed(np.linspace(-6, 30, 145), np.linspace(-4, 4, 145))
RADIUS = 2.5


def radius(along, narrowing, width=3.0):
    return RADIUS * (1 - narrowing * np.exp(-((along / width) ** 2)))


def tube(askew_deg=0.0, narrowing=0.0, through=CENTRE, width=3.0):
    axis = np.array([np.sin(np.radians(askew_deg)), 0, np.cos(np.radians(askew_deg))])

    def solid(points):
        along = (points - through) @ axis
        away = np.linalg.norm(points - through - along[..., None] * axis, axis=-1)
        return away < radius(along, narrowing, width)

    return solid


def bend(narrowing, bend_mm=20.0):
    def solid(points):
        x, y, z = np.moveaxis(points - CENTRE - [bend_mm - 6, 0, 0], -1, 0)
        along = bend_mm * np.arctan2(z, -x)
        return np.hypot(np.hypot(x, z) - bend_mm, y) < radius(along, narrowing)

    return solid


def measured(solid, every=3, frames=np.s_[:], **options):
    labels = np.zeros((len(PATH), 100, 120), np.uint8)
    labels[frames] = outlined(solid, PATH, every)[frames]
    return measure(*even(90, PATH), labels, vessel=True, **options).labels[0]


def painted(solid):
    scan = even(90, PATH)
    volume = sonosweep.compound(*scan, voxel_mm=0.3)
    inside = solid(places_mm(volume, np.ones(volume.shape, bool))).reshape(volume.shape)
    labels = Image((inside & (volume.array > 0)).astype(np.uint8), volume.world_from_index)
    return measure(*scan, labels, vessel=True).labels[0]


def codes(label):
    return [finding.code for finding in label.findings]


@pytest.mark.parametrize(
    "solid",
    [tube(0, 0.5), tube(30, 0.5), tube(55, 0.5), tube(90, 0.5), bend(0.5)],
    ids=["square", "askew", "leaving by the sides", "along the frames", "curved"],
)
def test_sizes_are_square_to_the_centreline(solid):
    found = measured(solid, every=2)

    vessel = found.vessel
    true = 2 * radius(vessel.along_mm - vessel.narrowest_at_mm, 0.5)
    assert vessel.along_mm[-1] > 20
    assert np.median(abs(vessel.diameter_mm - true)) < 0.06
    assert vessel.usual_diameter_mm == pytest.approx(2 * RADIUS, rel=0.02)
    assert vessel.narrowing_percent == pytest.approx(50, abs=3)
    assert vessel.area_narrowing_percent == pytest.approx(75, abs=3)
    assert vessel.narrowing_interval_percent[0] < 50 < vessel.narrowing_interval_percent[1]
    assert codes(found) == []


@pytest.mark.parametrize(("askew_deg", "every"), [(0, 2), (35, 4), (20, 16), (60, 4)])
def test_the_cut_ends_of_a_segment_are_no_fault_and_no_narrowing(askew_deg, every):
    found = measured(tube(askew_deg), every, np.s_[30:115])

    assert found.vessel.diameter_mm == pytest.approx(2 * RADIUS, abs=0.15)
    assert found.vessel.narrowing_interval_percent[0] == 0
    assert codes(found) == []


@pytest.mark.parametrize("ends", ["slanting", "round"])
def test_the_ends_of_a_painted_segment_are_no_narrowing(ends):
    def solid(points):
        x, y, z = np.moveaxis(points - CENTRE, -1, 0)
        if ends == "round":
            return x**2 + y**2 + (abs(z) - 9).clip(0) ** 2 < RADIUS**2
        return tube(20)(points) & (abs(z + 0.8 * y) < 10)

    found = painted(solid)

    assert found.vessel.diameter_mm == pytest.approx(2 * RADIUS, abs=0.2)
    assert found.vessel.along_mm[-1] > 10
    assert codes(found) == []


def test_the_interval_allows_for_a_waist_between_two_outlines():
    found = measured(tube(0, 0.7, CENTRE + np.array([0, 0, 1.5])), every=12, outline_sd_mm=0.02)

    assert found.vessel.narrowing_percent < 62
    assert found.vessel.narrowing_interval_percent[1] > 70


def test_a_tight_narrowing_is_measured():
    assert measured(tube(15, 0.8), 2).vessel.narrowing_percent == pytest.approx(80, abs=3)


def fork(points):
    return tube()(points) | (tube(35)(points) & (points[..., 2] > CENTRE[2]))


def grazing(points):
    return bend(0)(points + np.array([8.0, 0, 0]))


@pytest.mark.parametrize(
    ("solid", "every", "code"),
    [
        (fork, 3, "branching"),
        (ellipsoid([7.0, 6, 8]), 3, "not_a_tube"),
        (ellipsoid([10.0, 1.5, 14]), 3, "not_a_tube"),
        (ellipsoid([3.0, 3, 14]), 3, "narrowest_at_end"),
        (grazing, 3, "at_edge"),
        (tube(), 24, "outlines_far_apart"),
    ],
)
def test_what_is_no_plain_vessel_is_named(solid, every, code):
    found = measured(solid, every)

    assert code in codes(found)
    assert (found.vessel is None) == (code == "not_a_tube")
    if code == "at_edge":
        assert found.vessel.narrowing_percent < 5


def test_a_vessel_is_followed_through_two_sweeps():
    paths = PATH[:85], PATH[60:][::-1]
    sweeps, poses = map(list, zip(*(even(90, each) for each in paths), strict=True))

    labels = [outlined(tube(20, 0.5), each, 3) for each in paths]
    found = measure(sweeps, poses, labels, vessel=True).labels[0]

    assert found.vessel.along_mm[-1] > 30
    assert found.vessel.narrowing_percent == pytest.approx(50, abs=3)
    assert codes(found) == []


def test_the_command_prints_and_writes_the_profile(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sweep, trajectory = even(90, PATH)
    sonosweep.write_sweep(sweep, "clip.nrrd")
    sonosweep.write_poses(trajectory, "poses.csv")
    np.save("lumen.npy", outlined(tube(20, 0.5), PATH, 3))
    words = "measure clip.nrrd --poses poses.csv --labels lumen.npy -o out --voxel 0.5"

    assert main([*words.split(), "--vessel"]) == 0

    vessel = json.loads((tmp_path / "out/measurements.json").read_text())["labels"][0]["vessel"]
    table = np.genfromtxt("out/vessel-1.csv", delimiter=",", names=True)
    assert f"by diameter: {vessel['narrowing_percent']:.0f}%" in capsys.readouterr().out
    for name in ("along_mm", "area_mm2", "diameter_mm"):
        assert table[name] == pytest.approx(vessel[name], abs=1e-3)
    assert (np.diff(table["z_mm"]) > 0).all()
    assert (tmp_path / "out/vessel-1.png").read_bytes().startswith(b"\x89PNG")
    assert main([*words.split(), "--overwrite"]) == 0
    assert not list(tmp_path.glob("out/vessel-*"))
