"""Work is kept, and bad input gets the command line's message and loses none of it."""

import os
import shutil
import subprocess
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from app.clinic import RULER, Client, cyst_outline
from clip_files import cine, region, save, texture
from program import PROGRAM

from sonosweep.app.jobs import Jobs, Stopped
from sonosweep.cli.main import main
from sonosweep.core.progress import announce
from sonosweep.io.errors import DECODER_FAULTS, reading


def outlined(client):
    """Keep a structure in the study, and return the work as the server then has it."""
    study = client.ask("GET")
    structure = {"label": 1, "name": "Cyste à gauche", "outlines": [cyst_outline(30)]}
    study["work"]["clips"][0]["structures"] = [structure]
    client.ask("PUT", "/work", study)
    return client.ask("GET")["work"]


def printed(capsys, *words):
    """What the command line says when it refuses."""
    assert main(list(map(str, words))) == 2
    return capsys.readouterr().err.removeprefix("sonosweep: ").strip()


def in_words(refusal):
    return f"{refusal['message']}\n{refusal['advice']}".strip()


def test_work_is_taken_up_again_though_the_clip_has_moved(start, clip, tmp_path):
    first = shutil.copy(clip, tmp_path / "a.npy")
    work = outlined(Client(start(first)))

    client = Client(start(first.rename(tmp_path / "b.npy")))

    assert client.ask("GET")["work"] == work
    assert client.ask("POST", f"/files/{work['clips'][0]['file']}/examine", {})["region"]


def test_outlines_never_land_on_another_clip_of_the_same_name(start, clip, tmp_path):
    path = shutil.copy(clip, tmp_path / "IMG0001.npy")
    first = Client(start(path))
    file = outlined(first)["clips"][0]["file"]
    np.save(path, np.load(clip)[::-1])

    second = Client(start(path))

    assert second.ask("GET")["work"]["clips"][0]["structures"] == []
    second.study = first.study
    assert (
        "no longer the clip" in second.ask("GET", f"/files/{file}/frames/0", None, 400)["message"]
    )


def test_an_outdated_tab_cannot_replace_newer_work(start, clip):
    client = Client(start(clip))
    outdated, work = client.ask("GET"), outlined(client)

    assert "another tab" in client.ask("PUT", "/work", outdated, 409)["message"]
    assert client.ask("GET")["work"] == work


def test_deleting_work_removes_its_copies_but_no_file_of_the_users(start, clip, tmp_path):
    client = Client(start(clip))
    client.upload({"copy.npy": clip.read_bytes()})

    client.ask("DELETE")

    assert clip.exists()
    assert not any((tmp_path / "work").iterdir())


def test_a_copy_that_no_work_came_of_is_cleared_away(start, clip, tmp_path):
    client = Client(start(clip))
    in_use = client.study
    client.begin().upload({"copy.npy": clip.read_bytes()})
    for record in (tmp_path / "work").glob("*/study.json"):
        os.utime(record, (0, 0))
    just_begun = client.begin().study

    start()

    assert {path.name for path in (tmp_path / "work").iterdir()} == {in_use, just_begun}


@pytest.mark.parametrize(
    ("kind", "name", "content"),
    [("clip", "empty.mp4", b""), ("clip", "cut.npy", b"\x93NUMPY\1"), ("probe", "p.json", b"{}")],
)
def test_a_bad_file_gets_the_command_lines_message(
    start, clip, tmp_path, monkeypatch, capsys, kind, name, content
):
    client = Client(start(clip))
    work = outlined(client)
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    words = [name] if kind == "clip" else [clip, "--spacing", 0.15, "--probe", name]

    refusal = client.upload({name: content}, kind, status=400)

    assert in_words(refusal) == printed(capsys, "reconstruct", *words, "-o", "out")
    assert client.ask("GET")["work"] == work


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"scale": {"length_mm": 12}}, "--length 12"),
        ({"reading": {"spacing_mm": 0.15}}, "--spacing 0.15"),
        ({"reading": {"spacing_mm": 15}}, "--spacing 15"),
        (
            {"reading": {"spacing_mm": 0.15}, "scale": {"length_mm": -3}},
            "--spacing 0.15 --length -3",
        ),
        (
            {"reading": {"ruler": RULER | {"depth_mm": 2, "rows": [30, 90]}}},
            "--depth 2 --depth-rows 30 90",
        ),
    ],
)
def test_bad_settings_get_the_command_lines_message(start, clip, tmp_path, capsys, settings, flags):
    client = Client(start(clip))
    work = {"clips": [client.ask("GET")["work"]["clips"][0] | settings]}

    refusal = client.ask("POST", "/reconstruct", work, 400)

    assert in_words(refusal) == printed(capsys, "reconstruct", clip, *flags.split(), "-o", tmp_path)


def test_a_missing_clip_ends_the_command_before_it_serves(tmp_path, capsys):
    assert "does not exist" in printed(capsys, "open", tmp_path / "none.mp4", "--work", tmp_path)


def test_a_dropped_folder_is_one_clip(start):
    pictures = {
        f"{n}.png": cv2.imencode(".png", each)[1].tobytes() for n, each in enumerate(texture())
    }

    facts = Client(start()).begin().upload(pictures, folder="0.png")["facts"]

    assert (facts["name"], facts["frames"]) == ("0.png", 6)


def test_the_pane_of_a_split_screen_can_be_chosen(start, clip, tmp_path):
    panes = [region((0, 0, 199, 199), (0.01, 0.01)), region((200, 0, 399, 199), (0.02, 0.02))]
    split = save(cine(np.tile(np.load(clip)[:12], 2), regions=panes), tmp_path / "split.dcm")
    client = Client(start(split))
    (file,) = client.ask("GET")["files"]

    assert "2 panes" in client.ask("POST", f"/files/{file}/examine", {}, 400)["message"]
    chosen = client.ask("POST", f"/files/{file}/examine", {"pane": 2})
    assert chosen["spacing_mm"] == pytest.approx([0.2, 0.2])
    assert chosen["region"]["mask"]["left"] >= 200


def test_a_stopped_job_is_not_taken_for_a_damaged_file(tmp_path):
    jobs = Jobs()

    def read():
        with jobs.running(), reading(tmp_path, "a video", DECODER_FAULTS):
            announce("Reading", 1, 3)
            assert jobs.progress == {"stage": "Reading", "done": 1, "total": 3}
            jobs.stop()
            announce("Reading", 2, 3)

    with pytest.raises(Stopped):
        read()
    with jobs.running():
        announce("The next job", 1, 3)


def test_the_command_serves_until_the_page_quits(tmp_path):
    words = [*PROGRAM, "open", "--no-browser", "--work", "work"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        (watchdog := threading.Timer(100, process.kill)).start()
        client = Client(SimpleNamespace(address=process.stdout.readline().split()[-1]))

        assert b"<title>sonosweep" in client.send("GET", "")[2]
        client.send("POST", "api/quit")
        assert process.wait() == 0
        watchdog.cancel()
    assert not any(tmp_path.iterdir())


def test_colour_flow_is_laid_over_the_frames_where_it_was(start, clip, tmp_path):
    rgb = np.load(clip)[:16, ..., None].repeat(3, axis=3)
    lumen = np.hypot(*(np.indices((200, 200)) - 90)) < 15
    ripple = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 200, 16)), None, 3)
    rgb[:, lumen] = (190 + 350 * ripple[lumen].T).clip(90, 255)[..., None] * (1, 0.2, 0)
    np.save(tmp_path / "doppler.npy", rgb)
    client = Client(start(tmp_path / "doppler.npy"))
    ((file, facts),) = client.ask("GET")["files"].items()

    def red_in(query):
        jpeg = client.send("GET", f"api/studies/{client.study}/files/{file}/frames/5{query}")[2]
        blue, _, red = cv2.split(cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1).astype(np.int16))
        return red - blue > 80

    assert facts["has_flow"]
    assert (red_in("?flow") != lumen).sum() < 0.2 * lumen.sum()
    assert not red_in("").any()


def test_a_further_clip_joins_the_work_and_crosses_a_new_one(start, clip, tmp_path):
    np.save(other := tmp_path / "other.npy", np.load(clip)[::-1])
    work = outlined(Client(start(clip)))

    both = Client(start(clip, other)).ask("GET")["work"]["clips"]
    np.save(third := tmp_path / "third.npy", np.load(clip)[1:])
    first, second = Client(start(third, clip)).ask("GET")["work"]["clips"]

    assert (len(both), both[0]) == (2, work["clips"][0])
    assert (first["structures"], first["scale"]["cross"]) == ([], [second["file"]])
