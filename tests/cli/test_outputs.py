"""Mistakes in naming an output cost the user nothing."""

import os
import subprocess
import sys

import numpy as np
import pytest

from sonosweep import Image, write_image
from sonosweep.cli.main import main


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", "--stepped", "--frames", "8", "-o", "."]) == 0
    write_image(Image(np.ones((200, 200), np.uint8), np.eye(3)), "m.mha")
    (tmp_path / "probe.json").write_text("a day's work")
    (tmp_path / "old" / "report.html").mkdir(parents=True)
    (tmp_path / "old" / "volume.nrrd").write_text("an earlier volume")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("reslice sweep.nrrd --poses truth.csv -o old/../sweep.nrrd", "input and an output"),
        ("export sweep.nrrd --poses truth.csv --mask m.mha -o m.mha", "input and an output"),
        ("reconstruct sweep.nrrd --poses truth.csv -o probe.json", "is a file"),
        ("reconstruct sweep.nrrd --poses truth.csv -o old", "is a folder"),
    ],
)
def test_a_mistaken_output_is_refused_even_with_overwrite(words, cause, scan, capsys):
    before = contents(scan)

    assert main([*words.split(), "--overwrite"]) == 2

    assert cause in capsys.readouterr().err
    assert contents(scan) == before


def test_a_reader_that_stops_early_gets_no_traceback(scan):
    program = "import sys; from sonosweep.cli.main import main; sys.exit(main())"
    reader, writer = os.pipe()
    os.close(reader)

    with os.fdopen(writer) as pipe:
        words = [sys.executable, "-c", program, "info", "sweep.nrrd", "--json"]
        done = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE)

    assert (done.returncode, done.stderr) == (141, b"")
