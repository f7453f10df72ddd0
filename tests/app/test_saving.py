"""What the app saves is what its commands write, and names no patient."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from app.clinic import CYST, CYST_FRAME, CYST_PX, PATIENT, RULER, Client, as_sent, cyst_outline
from drawn import places_mm
from hands import crossing_pair

import sonosweep
from sonosweep.cli.main import main
from sonosweep.simulation import stepped_path


def content(path):
    """A file's bytes, but for the last digits of sums, which vary with their place in memory."""
    if path.suffix == ".json":
        return json.loads(path.read_text(), parse_float=lambda text: f"{float(text):.7g}")
    return path.stat().st_size if path.suffix == ".stl" else path.read_bytes()


def repeat(folder, monkeypatch, **files):
    """Run commands.txt as a shell would, and require the same files as were saved."""
    monkeypatch.chdir(folder)
    for line in (folder / "commands.txt").read_text().splitlines():
        if words := shlex.split(line, comments=True):
            assert main([str(files[w[1:]]) if w[0] == "$" else w for w in words[1:]]) == 0
    saved = [path for path in folder.glob("*/[!.]*") if path.parent.name != "again"]
    assert {path.relative_to(folder) for path in saved} == {
        path.relative_to(folder / "again") for path in folder.glob("again/*/[!.]*")
    }
    for path in saved:
        assert content(path) == content(folder / "again" / path.relative_to(folder)), path


@pytest.fixture
def tracked(start, clip, tmp_path):
    """A client, and its work on the clip with a tracker's poses, reconstructed."""
    client = Client(start(clip))
    poses = tmp_path / f"{PATIENT}.csv"
    sonosweep.write_poses(sonosweep.Trajectory(poses=stepped_path(64, 0.2)), poses)
    both = {each.name: each.read_bytes() for each in (poses, poses.with_suffix(".json"))}
    table = client.upload(both, "poses")["file"]
    settings = {"reading": {"spacing_mm": 0.15}, "scale": {"poses": table}}
    work = {"clips": [client.ask("GET")["work"]["clips"][0] | settings]}
    client.ask("POST", "/reconstruct", work)
    return client, work


def test_the_commands_repeat_all_that_was_saved(start, clip, monkeypatch):
    client, traced = Client(start(clip)), np.zeros((200, 200), bool)
    traced[34:178, 24:158] = True
    entered = client.ask("GET")["work"]["clips"][0] | {
        "reading": {"frames": [4, 60], "ruler": RULER, "mask": as_sent(traced)},
        "scale": {"length_mm": 11, "length_sd_mm": 0.2, "fan_deg": -0.5, "direction": "forward"},
        "distances": [[[22, *CYST_PX], [42, *CYST_PX]]],
    }
    work = {"clips": [entered]}
    client.ask("POST", "/reconstruct", work)
    grown = client.ask("POST", "/seed", {"work": work, "seed": [CYST_FRAME, *CYST_PX]})
    drawn = [cyst_outline(frame) for frame in range(16, 49, 4)]  # they overlap those that grew
    entered["structures"] = [
        {"label": 1, "name": "Cyste à gauche\n:= $(x)", **grown},
        {"label": 3, "name": "By hand", "outlines": drawn},
        {"label": 4, "name": "Not outlined yet"},
    ]
    shown = [client.ask("POST", f"/structures/{label}", work) for label in (1, 3)]
    shown += client.ask("POST", "/distances", work)

    folder = Path(client.ask("POST", "/results", {"work": work, "name": "First visit"})["folder"])

    saved = json.loads((folder / "measurements" / "measurements.json").read_text())
    assert [each["label"] for each in saved["labels"]] == [1, 3]
    assert saved["labels"][0]["name"].startswith("Cyste à gauche")
    for each in saved["labels"]:
        assert each["volume_ml"] == pytest.approx(CYST.volume_ml, rel=0.2)
    assert saved["distances"][0]["distance_mm"] == pytest.approx(4, rel=0.1)
    for words, each in zip(shown, [*saved["labels"], *saved["distances"]], strict=True):
        value, interval = (
            each[key] for key in each if re.match("volume_|distance_|interval_", key)
        )
        figures = re.findall(r"\d+\.\d+", words["amount"] + words["interval"])
        assert figures == [f"{x:.{len(figures[0].split('.')[1])}f}" for x in (value, *interval)]
    repeat(folder, monkeypatch, CLIP=clip)


def test_nothing_that_is_saved_names_the_patient(tracked, clip):
    client, work = tracked
    outlines = [cyst_outline(frame) for frame in (20, 32, 44)]
    work["clips"][0]["structures"] = [{"label": 1, "name": "Cyst", "outlines": outlines}]

    folder = Path(client.ask("POST", "/results", {"work": work, "name": "a"})["folder"])

    for path in filter(Path.is_file, folder.rglob("*")):
        for name in (PATIENT, str(clip.parents[1]), client.study):
            assert name.encode() not in path.read_bytes() + bytes(path), path
    volume = sonosweep.read_image(folder / "volume" / "volume.nrrd")
    scanned_px = np.rint(places_mm(volume, volume.array > 0)[:, 1::-1] / 0.15).astype(int)
    is_ink = (np.load(clip) > 250).all(axis=0)
    assert is_ink[160:170].any()
    assert not is_ink[tuple(scanned_px.T)].any()


def test_saving_replaces_nothing_and_stays_in_its_folder(tracked, tmp_path):
    client, work = tracked
    (mine := tmp_path / "results" / "result-1").mkdir(parents=True)

    assert json.loads(client.send("GET", "api/results")[2])["name"] == "result-2"
    for name in ("result-1", "../out", str(tmp_path / "out"), "..", ".hidden", ""):
        client.ask("POST", "/results", {"work": work, "name": name}, 400)
    assert list((tmp_path / "results").rglob("*")) == [mine]
    assert not (tmp_path / "out").exists()


def test_a_save_that_fails_leaves_nothing(tracked, tmp_path):
    client, work = tracked
    work["clips"][0]["structures"] = [{"label": 2, "name": "", "outlines": [cyst_outline(30)]}]
    before = set(tmp_path.iterdir())

    refusal = client.ask("POST", "/results", {"work": work, "name": "a"}, 400)

    assert "Label 2 is outlined at fewer than two places" in refusal["message"]
    assert set(tmp_path.iterdir()) == before


def test_no_number_comes_from_the_poses_of_other_settings(tracked):
    client, work = tracked
    changed = {"clips": [work["clips"][0] | {"reading": {"spacing_mm": 15}}]}

    client.ask("POST", "/reconstruct", changed, 400)

    assert client.ask("POST", "/reconstruction", changed) is None
    client.ask("POST", "/distances", changed, 400)
    assert client.ask("POST", "/reconstruction", work)["verdict"]


@pytest.mark.parametrize("frames", [None, [10, 70]])
def test_a_crossing_clip_keeps_its_pixel_size_gives_the_scale_and_is_repeated(
    start, tmp_path, monkeypatch, frames
):
    paths = tmp_path / "across.nrrd", tmp_path / "along.nrrd"
    for path, simulation in zip(paths, crossing_pair(), strict=True):
        sonosweep.write_sweep(simulation.sweep, path)
    client = Client(start(*paths))
    work = client.ask("GET")["work"]
    first, second = work["clips"]
    first["reading"]["spacing_mm"], second["reading"]["frames"] = 0.18, frames  # its own is 0.19
    client.ask("POST", "/reconstruct", work)

    folder = Path(client.ask("POST", "/results", {"work": work, "name": "a"})["folder"])

    length_mm = json.loads((folder / "volume" / "summary.json").read_text())["length_mm"]
    assert length_mm == pytest.approx(crossing_pair()[0].truth.length_mm, rel=0.06)
    repeat(folder, monkeypatch, CLIP=paths[0], CROSS1=paths[1])


def test_following_keeps_what_was_drawn_on_frames_that_are_not_used(tracked):
    client, work = tracked
    drawn = [cyst_outline(frame) for frame in (20, CYST_FRAME)]
    work["clips"][0]["structures"] = [{"label": 1, "name": "", "outlines": drawn}]
    work["clips"][0]["reading"]["frames"] = [24, 64]
    client.ask("POST", "/reconstruct", work)

    outlines = client.ask("POST", "/structures/1/follow", work)["outlines"]

    assert [each["frame"] for each in outlines if each["is_drawn"]] == [20, CYST_FRAME]
    assert len(outlines) > 20


def test_a_copy_with_another_pixel_size_is_reconstructed_anew(start, clip, tmp_path):
    for name, pixel_mm in (("wrong.nrrd", 0.3), ("right.nrrd", 0.15)):
        sonosweep.write_sweep(sonosweep.Sweep(np.load(clip), pixel_mm), tmp_path / name)
        client = Client(start(tmp_path / name))
        work = client.ask("GET")["work"]
        work["clips"][0]["scale"]["length_mm"] = 12.6

        assert client.ask("POST", "/reconstruct", work)["verdict"]


def test_a_vessel_is_shown_and_saved_with_its_diameters(tracked, clip, tmp_path, monkeypatch):
    client, work = tracked
    disc = as_sent(np.hypot(*(np.indices((200, 200)) - 90)) < 1.5 / 0.15)
    outlines = [{"frame": frame, "mask": disc, "is_drawn": True} for frame in range(2, 63, 10)]
    work["clips"][0]["structures"] = [
        {"label": 1, "name": "", "outlines": outlines, "is_vessel": True}
    ]

    shown = client.ask("POST", "/structures/1", work)["vessel"]
    folder = Path(client.ask("POST", "/results", {"work": work, "name": "a"})["folder"])

    assert np.array(shown["diameter_mm"]) == pytest.approx(3, abs=0.15)
    assert (folder / "vessels" / "vessel-1.csv").exists()
    repeat(folder, monkeypatch, CLIP=clip, POSES=tmp_path / f"{PATIENT}.csv")
