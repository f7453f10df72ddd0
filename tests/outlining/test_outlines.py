"""Outlines that are found hold the volumes that were simulated."""

import numpy as np
import pytest

import sonosweep
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.simulation import Ellipsoid, Phantom, stepped_path
from sonosweep.workflows.outline import follow_outlines, measure_outlines, outline_from_seed


def test_a_cyst_has_its_volume_from_a_point_or_an_outline() -> None:
    cyst = Ellipsoid((15, 15, 8), (6, 5, 5), -25, label=1)
    made = sonosweep.simulate(stepped_path(41, 0.4), phantom=Phantom((cyst,), 2), rng=0)
    scan = TrackedSweep(made.sweep, made.truth, made.scanner.region)

    grown = outline_from_seed(scan, (18, 110, 95))
    followed = follow_outlines(scan, np.array([20]), made.labels[[20]] > 0)

    for outlines in (grown, followed):
        assert measure_outlines(scan, outlines).volume_ml == pytest.approx(cyst.volume_ml, rel=0.06)
