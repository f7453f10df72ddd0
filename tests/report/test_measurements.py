"""The report of measurements, and how it shares a folder with that of a reconstruction."""

import base64
import gzip
import html
import json
import re

import nrrd
import numpy as np
import pytest
from drawn import CENTRE, ellipsoid, millilitres, outlined, posed, sampled, scanned

from sonosweep import InputError, Sweep, measure, reconstruct
from sonosweep.core.geometry import pose_from_rotvec_translation, transform_points

POSES = posed(np.linspace(0, 24, 49))
BALL = ellipsoid(6.0)
SCAN, LABELS = scanned(sampled(BALL, POSES), POSES), outlined(BALL, POSES, 3)
MARKS = [((4, 10, 20), (44, 70, 20))]


def measured(folder, **options):
    return measure(*SCAN, LABELS, output=folder, voxel_mm=0.5, **options)


def reconstructed(folder, **options):
    return reconstruct(SCAN[0], folder, poses=SCAN[1], voxel_mm=1, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def layers_in(report):
    """Where the voxels of each layer of the page's viewer lie in the world."""
    page = report.read_text(encoding="utf-8")
    facts = json.loads(re.search(r'id="facts"[^>]*>(.*?)</script>', page)[1])
    matrix = np.vstack([facts["world_from_index"], [0, 0, 0, 1]])
    found = {}
    texts = re.findall(r'class="voxels"[^>]*>(.*?)</script>', page)
    for layer, text in zip(facts["layers"], texts[1:], strict=True):
        voxels = np.frombuffer(gzip.decompress(base64.b64decode(text)), np.uint8)
        index = np.argwhere(voxels.reshape(facts["size"][::-1]))[:, ::-1]
        found[layer["title"]] = transform_points(matrix, index)
    return found, facts["voxel_mm"]


def test_structures_and_distances_lie_where_they_were_measured(tmp_path):
    room = pose_from_rotvec_translation([0.4, -1.0, 0.7, 90, -40, 15])
    scan = scanned(SCAN[0].frames, room @ POSES)

    found = measure(*scan, LABELS, distances=MARKS, output=tmp_path)

    layers, voxel_mm = layers_in(tmp_path / "report.html")
    middles = transform_points(room, [CENTRE, [10, 5, 12]])
    assert layers["Structures"].mean(axis=0) == pytest.approx(middles[0], abs=0.1)
    assert len(layers["Structures"]) * voxel_mm**3 / 1000 == pytest.approx(millilitres(6), rel=0.03)
    assert layers["Distances"].mean(axis=0) == pytest.approx(middles[1], abs=0.3)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for row in found.table() for words in row)


def test_the_flow_lies_in_its_place_in_a_volume_that_the_viewer_coarsens(tmp_path):
    sweep = Sweep(SCAN[0].frames, 0.25, flow=-60 * sampled(BALL, POSES))

    reconstruct(sweep, tmp_path, poses=SCAN[1], voxel_mm=0.15)

    layers, voxel_mm = layers_in(tmp_path / "report.html")
    assert voxel_mm > 0.15
    assert layers["Colour flow"].mean(axis=0) == pytest.approx(CENTRE, abs=0.08)


def test_typed_names_stay_text_and_findings_and_vessels_are_shown(tmp_path):
    name = "</script><img src=x> $\\nope$ {{ 7 * 7 }}"
    tube = outlined(ellipsoid([1.5, 1.5, 1e9]), POSES, 8)
    header = {"space": "LPS", "space directions": np.diag([0.25, 0.25, 1]), "Segment0_Name": name}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), tube.T, header | {"space origin": np.zeros(3)})

    found = measure(*SCAN, tmp_path / "a.seg.nrrd", vessel=True, output=tmp_path / "out")

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    text = html.unescape(page[: page.index("<footer>")])
    assert "<img src=x>" not in page
    assert f"({found.labels[0].name}) along its centreline" in text
    assert "{{ 7 * 7 }}" in text
    assert '<header class="caution">' in page
    assert "a narrowing may lie between them" in text
    found.plot().savefig(tmp_path / "plot.png")


def test_distances_alone_get_a_report(tmp_path):
    measure(*SCAN, distances=MARKS, output=tmp_path)

    assert list(layers_in(tmp_path / "report.html")[0]) == ["Distances"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("jobs", [(reconstructed, measured), (measured, reconstructed)])
def test_measuring_and_reconstructing_into_one_folder_lose_nothing(jobs, overwrite, tmp_path):
    jobs[0](tmp_path)
    before = contents(tmp_path)

    jobs[1](tmp_path, overwrite=overwrite)

    after = contents(tmp_path)
    assert set(before.values()) < set(after.values())
    assert b"<h2>Measurements" in after["measurements.html"]
    assert b"<h2>Measurements" not in after["report.html"]
    for job in jobs:
        with pytest.raises(InputError, match="already exists"):
            job(tmp_path)
        job(tmp_path, overwrite=True)
    assert contents(tmp_path).keys() == after.keys()


def test_a_report_of_the_user_s_own_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")

    measured(tmp_path, overwrite=True)

    assert (tmp_path / "report.html").read_text() == "mine"
    assert (tmp_path / "measurements.html").exists()
