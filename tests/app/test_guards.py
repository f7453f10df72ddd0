"""The server answers only its own page, and reaches only the files that the user gave it."""

import io
import os
import stat
from urllib.parse import urlsplit

import cv2
import h5py
import numpy as np
import psutil
import pytest
from app.clinic import Client
from clip_files import texture

from sonosweep.app import intake, routes
from sonosweep.cli.main import main


def npy(frames):
    np.save(file := io.BytesIO(), frames)
    return file.getvalue()


def kept_files(tmp_path):
    return sorted(path.name for path in (tmp_path / "work").rglob("*") if path.is_file())


def test_it_listens_on_loopback_alone(start):
    port = urlsplit(start().address).port

    sockets = psutil.Process().net_connections()
    assert [each.laddr.ip for each in sockets if each.laddr.port == port] == ["127.0.0.1"]


def test_a_request_needs_the_token_the_host_and_the_origin(start):
    earlier = Client(start()).address.path
    client = Client(start())
    port = client.address.port

    assert client.send("GET", "", Origin=None)[0] == client.send("POST", "api/studies")[0] == 200
    for path in (
        "/",
        "/main.js",
        "/api/studies",
        earlier,
        client.address.path[:-2] + "/",
        "/%C3%A9/",
    ):
        assert client.send("GET", path)[0] == 403
    for host in (f"rebound.example:{port}", f"127.0.0.1:{port + 1}", "127.0.0.1"):
        assert client.send("GET", "api/studies", Host=host)[0] == 403
    for origin in ("http://site.example", f"http://127.0.0.1:{port + 1}", "null"):
        assert client.send("GET", "api/studies", Origin=origin)[0] == 403
        assert client.send("POST", "api/quit", Origin=origin)[0] == 403
    assert client.send("POST", "api/quit", Origin=None)[0] == 403


def test_the_address_that_a_browser_is_started_with_works_once(start):
    server = start()
    client, path = Client(server), urlsplit(server.single_use_address).path

    status, headers, _ = client.send("GET", path)

    assert (status, headers["Location"]) == (307, server.address)
    assert client.address.path not in server.single_use_address
    assert client.send("GET", path)[0] == 403


def test_frames_are_neither_cached_nor_shown_in_other_pages(start, clip):
    client = Client(start(clip))
    (file,) = client.ask("GET")["files"]

    _, headers, jpeg = client.send("GET", f"api/studies/{client.study}/files/{file}/frames/7")

    shown = cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0)
    assert abs(shown.astype(int) - np.load(clip)[7]).mean() < 2
    assert headers["Cache-Control"] == "no-store"
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert "frame-ancestors 'none'" in client.send("GET", "")[1]["Content-Security-Policy"]


def test_no_path_leads_to_a_file_that_was_not_given(start, clip, tmp_path):
    client = Client(start(clip))
    work = client.ask("GET")["work"]
    (beside := tmp_path / "other.npy").write_bytes(npy(texture()))

    for path in ("../server.py", "%2e%2e/server.py", "api/studies/%2e%2e", "reports/%2e%2e"):
        assert client.send("GET", path)[0] in (400, 404)
    assert client.send("DELETE", "api/studies/%2e%2e")[0] == 400
    for field in ("probe", "poses"):
        asked = {"clips": [work["clips"][0] | {"scale": {field: str(beside)}}]}
        assert "given no such" in client.ask("POST", "/reconstruct", asked, 400)["message"]
    client.ask("PUT", "/work", {"revision": 1, "work": {"clips": [{"file": str(beside)}]}}, 400)
    assert client.ask("GET")["work"] == work


@pytest.mark.parametrize("name", ["../../../out.npy", "..\\out.npy", "..", "a\0b.npy"])
def test_an_uploads_name_cannot_lead_out_of_its_folder(start, tmp_path, name):
    client = Client(start()).begin()

    assert client.upload({name: npy(texture())})["facts"]["frames"] == 6

    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "study.json"]
    assert [path.parents[1].name for path in written] == [client.study]


def test_an_upload_cannot_name_another_file_as_its_pixels(start, tmp_path):
    client = Client(start()).begin()
    (secret := tmp_path / "secret.raw").write_bytes(texture().tobytes())
    nhdr = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 64 48 6\nencoding: raw\ndata file: {}\n\n"
    mhd = "NDims = 3\nDimSize = 64 48 6\nElementType = MET_UCHAR\nElementDataFile = {}\n"
    with h5py.File(hdf5 := io.BytesIO(), "w") as file:
        file.create_dataset("frames", (6, 48, 64), "u1", external=str(secret))
    pointers = [
        {"a.nhdr": nhdr.format(secret).encode()},
        {"a.mhd": mhd.format("../../../secret.raw").encode()},
        {"a.h5": hdf5.getvalue()},
    ]

    for files in pointers:
        assert "elsewhere" in client.upload(files, status=400)["message"]
    assert kept_files(tmp_path) == ["study.json"]
    together = {"a.nhdr": nhdr.format("a.raw").encode(), "a.raw": secret.read_bytes()}
    assert client.upload(together)["facts"]["frames"] == 6


def test_too_much_is_refused_whatever_size_was_announced(start, tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "MAX_UPLOAD_BYTES", 1000)
    monkeypatch.setattr(routes, "MAX_JSON_BYTES", 1000)
    client = Client(start()).begin()

    assert "at most" in client.ask("POST", "/uploads", {"size": 1001}, 413)["message"]
    upload = client.ask("POST", "/uploads", {"size": 10})["upload"]
    client.ask("PUT", f"/uploads/{upload}?name=a", bytes(600))
    client.ask("PUT", f"/uploads/{upload}?name=b", bytes(600), 413)
    client.ask("PUT", "/work", b" " * 1001, 413)
    assert kept_files(tmp_path) == ["study.json"]


@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"[" * 5000, {"revision": 0}, {"revision": 0, "work": {"clips": [{"file": 1}]}}],
    ids=range(5),
)
def test_a_malformed_request_is_refused_with_words(start, body):
    assert "cannot be read" in Client(start()).begin().ask("PUT", "/work", body, 400)["message"]


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps the user's own folders private")
def test_only_its_owner_can_open_work_in_progress(start, clip, tmp_path):
    study = Client(start(clip)).study

    assert stat.S_IMODE((tmp_path / "work" / study).stat().st_mode) == 0o700


def test_a_port_that_is_taken_ends_the_command_with_words(start, tmp_path, capsys):
    port = urlsplit(start().address).port

    assert main(["open", "--port", str(port), "--work", str(tmp_path), "--no-browser"]) == 2
    assert f"Cannot listen on port {port}" in capsys.readouterr().err
