"""An option means the same as a keyword, a flag and a manifest's column."""

from dataclasses import fields

import numpy as np
import pytest

import sonosweep
from sonosweep import Blending, InputError
from sonosweep.cli.options import EvidenceFlags, ReadFlags, VolumeFlags
from sonosweep.io.batch.manifest import read_manifest
from sonosweep.io.sweeps.loading import ReadOptions
from sonosweep.io.sweeps.read import ReadKeywords
from sonosweep.workflows import options


def names(kind):
    return {field.name for field in fields(kind)}


@pytest.mark.parametrize(
    ("kind", "keywords", "flags"),
    [
        (options.MotionEvidence, options.EvidenceKeywords, EvidenceFlags()),
        (options.VolumeOptions, options.VolumeKeywords, VolumeFlags()),
        (ReadOptions, ReadKeywords, ReadFlags()),
    ],
)
def test_every_option_is_a_keyword_and_a_flag_with_one_default(kind, keywords, flags):
    assert names(kind) == set(keywords.__annotations__)
    assert flags.keywords() == vars(kind())


@pytest.mark.parametrize(
    ("kind", "job"),
    [
        (options.MotionEvidence, "track"),
        (options.VolumeOptions, "reconstruct"),
        (ReadOptions, "read_sweep"),
    ],
)
def test_every_option_is_described(kind, job):
    lines = getattr(sonosweep, job).__doc__.splitlines()

    assert names(kind) <= {name for line in lines for name in line.strip().split(", ")}


def test_blending_is_all_among_the_keywords_of_compound():
    assert names(Blending) == set(options.BlendingKeywords.__annotations__)


def test_a_manifest_has_a_column_for_all_evidence_and_all_reading(tmp_path):
    columns = ["sweep", *names(options.MotionEvidence), *names(ReadOptions)]
    (tmp_path / "list.csv").write_text(",".join(columns) + "\nclip.dcm" + "," * (len(columns) - 1))

    assert read_manifest(tmp_path / "list.csv")[1] == []


@pytest.mark.parametrize(
    ("job", "arguments", "wrong", "meant"),
    [
        ("track", ["a.dcm"], "lenght_mm", "length_mm"),
        ("reconstruct", ["a.dcm", "out"], "voxel", "voxel_mm"),
        ("reconstruct", ["a.dcm", "out"], "overwite", "overwrite"),
        ("compound", ["a.dcm"], "max_gap", "max_gap_mm"),
        ("measure", ["a.dcm"], "length", "length_mm"),
        ("describe", ["a.dcm"], "spacing", "spacing_mm"),
    ],
)
def test_a_misspelt_keyword_is_told_the_right_one(job, arguments, wrong, meant):
    with pytest.raises(InputError, match=rf"{wrong} is no option of {job}.*mean {meant}\?"):
        getattr(sonosweep, job)(*arguments, **{wrong: 1})


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: sonosweep.track(np.zeros((3, 9, 9))), r"a Sweep or a path as sweep.*Wrap"),
        (lambda: sonosweep.compound(np.zeros((3, 9, 9))), r"a Sweep, a path or a list.*Wrap"),
        (lambda: sonosweep.track("a.dcm", 30.0), r"a Probe, a path or None as probe; got 30\.0"),
        (lambda: sonosweep.track("a.dcm", length_mm="30"), "a number, a list or None as length_mm"),
        (lambda: sonosweep.track("a.dcm", direction="up"), "'forward', 'backward', a list or None"),
        (lambda: sonosweep.reslice("a.dcm", np.eye(4)[None]), r"Trajectory\(poses="),
        (lambda: sonosweep.reconstruct("a.dcm", None), "a path as output; got None"),
        (lambda: sonosweep.read_sweep(3), "a path as path"),
    ],
)
def test_a_wrong_argument_is_told_what_was_expected(call, expected):
    with pytest.raises(InputError, match=expected):
        call()


def test_a_markdown_fence_round_a_manifest_is_no_sweep(tmp_path):
    (tmp_path / "m.csv").write_text("```csv\nsweep,length\na.dcm,40\n```\n")
    assert len(read_manifest(tmp_path / "m.csv")[0]) == 1
