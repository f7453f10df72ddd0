"""The demo, held against the truth that it leaves on disk."""

import re

import numpy as np
import pytest

from sonosweep import evaluate, read_poses, read_sweep, track
from sonosweep.cli.main import main


def test_the_demo_measures_what_was_simulated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "sonosweep-demo"

    assert main(["demo"]) == 0

    printed = capsys.readouterr().out
    result = evaluate(folder / "poses.csv", folder / "truth.csv")
    assert result.scores.drift_percent < 3
    assert f"{result.scores.error_mm:.2f} mm" in printed
    areas_mm2 = read_sweep(folder / "labels.nrrd").frames.sum(axis=(1, 2)) * 0.15**2
    along_mm = read_poses(folder / "truth.csv").centres_mm[:, 2]
    counted_ml = np.trapezoid(areas_mm2, along_mm) / 1000
    measured_ml, true_ml = map(float, re.findall(r"([\d.]+) mL", printed))
    assert true_ml == pytest.approx(counted_ml, rel=0.02)
    assert measured_ml == pytest.approx(true_ml, rel=0.08)
    assert "report.html" in printed
    assert all((folder / name).exists() for name in ("report.html", "probe.png", "errors.png"))

    second = read_poses(folder / "poses-2.csv").centres_mm
    assert abs(second - read_poses(folder / "truth-2.csv").centres_mm).max() < 1
    calibrated = track(folder / "sweep.nrrd", folder / "probe.json", fan_deg=8)
    assert evaluate(calibrated, folder / "truth.csv").scores.drift_percent < 3

    assert main(["demo"]) == 2
    assert "--overwrite" in capsys.readouterr().err
