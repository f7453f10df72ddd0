"""Landmarks in the frames of a sweep, and pairs of landmarks in a part and a full image."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.errors import InputError
from sonosweep.core.geometry import LPS_FROM_RAS
from sonosweep.io.errors import DECODER_FAULTS, reading
from sonosweep.io.sweeps.detect import format_of
from sonosweep.io.tables.read import TableRow, column_name, read_rows

_COLUMNS = ("frame", "x", "y")
MAX_LANDMARKS = 1_000_000
_PAIRED = [f"{image}_{axis}" for image in ("part", "full") for axis in "xyz"]
_PAIRS_HINT = f"Name its columns {', '.join(_PAIRED)}; a picture needs no z."


def read_frame_landmarks(path: Path, scan: str | None) -> Floats:
    """Rows of frame, column and row, all counted from 0. `scan` picks a set in an HDF5 file."""
    return _read_hdf5(path, scan) if format_of(path) == "HDF5" else _read_table(path)


def read_landmark_pairs(path: Path) -> Floats:
    """Rows of a point in the part and the same point in the full image, in LPS."""
    if path.suffix.lower() == ".tag":
        return _read_tags(path)
    rows = read_rows(path)
    header = next((row for row in rows if _paired_columns(row)), None)
    if header is None:  # which image comes first would be a guess
        raise InputError(f"{path} is not a table of paired landmarks.", _PAIRS_HINT)
    columns = _paired_columns(header)
    return _complete(_below(header, rows, columns), columns)


def _below(header: TableRow, rows: list[TableRow], columns: list[int]) -> list[TableRow]:
    """The rows of landmarks, without notes and totals."""
    rows = [row for row in rows if row.line > header.line and any(map(row.text, columns))]
    for row in rows:
        if row.summary and row.summary.lower().startswith("median"):  # it is a nerve too
            raise row.fault(
                f"starts with {row.summary!r}, which may be a landmark or sum the others up",
                "Give it a longer name, or remove the line.",
            )
    return [row for row in rows if not row.summary and row.cells != header.cells]


def _names(row: TableRow) -> list[str]:
    return [re.sub("_(mm|px)$", "", column_name(cell)) for cell in row.cells]


def _columns(header: TableRow, wanted: Sequence[str]) -> list[int]:
    names = _names(header)
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise header.fault(f"names two columns {twice[0]}", "Remove one of them.")
    return [names.index(name) for name in wanted if name in names]


def _paired_columns(row: TableRow) -> list[int]:
    """Where a header has the coordinates, in their order; none if the row is no header."""
    names = _names(row)
    if not {name for name in _PAIRED if not name.endswith("z")} <= set(names):
        return []
    if "part_z" in names and "full_z" not in names:
        raise row.fault("has part_z but no full_z", _PAIRS_HINT)
    return _columns(row, _PAIRED)


def _read_tags(path: Path) -> Floats:
    """An MNI tag file of two volumes, in RAS. As in RESECT, the full image comes first."""
    rows = read_rows(path, " ")
    lines = ["".join(row.cells) for row in rows]
    first = next((n + 1 for n, line in enumerate(lines) if line == "Points="), None)
    if first is None or "Volumes=2;" not in lines[:first]:
        raise InputError(
            f"{path} is not an MNI tag file of two volumes.",
            hint="It needs the lines 'Volumes = 2;' and 'Points =', and then a pair on each line.",
        )
    points = [
        replace(row, cells=[cell.removesuffix(";") for cell in row.cells])
        for row in rows[first:]
        if row.cells[0][:1] not in ";%#"
    ]
    return np.asarray(
        _complete(points, [3, 4, 5, 0, 1, 2]) * np.tile(LPS_FROM_RAS.diagonal()[:3], 2)
    )


def _complete(rows: list[TableRow], columns: list[int]) -> Floats:
    table = np.reshape(
        [[row.number(column) for column in columns] for row in rows], (-1, len(columns))
    )
    for row, numbers in zip(rows, table, strict=True):
        if np.isnan(numbers).any():
            raise row.fault("lacks a coordinate", "Complete the line, or remove it.")
    return table


def _read_table(path: Path) -> Floats:
    rows = read_rows(path)
    header = next((row for row in rows if set(_COLUMNS) <= set(_names(row))), None)
    if header is not None:
        columns = _columns(header, _COLUMNS)
        if any(column_name(header.cells[column]).endswith("_mm") for column in columns):
            raise header.fault("gives the landmarks in millimetres", "Give x and y in pixels.")
        rows = _below(header, rows, columns)
    elif rows and all(row.is_numeric and len(row.cells) == 3 for row in rows):
        columns = [0, 1, 2]
    else:
        raise InputError(
            f"{path} is not a table of landmarks.", hint="Name its columns frame, x and y."
        )
    return _complete(rows, columns)


def _read_hdf5(path: Path, scan: str | None) -> Floats:
    import h5py

    with reading(path, "a file of landmarks", DECODER_FAULTS), h5py.File(path) as file:
        names = list(file)
        if scan not in names and len(names) != 1:
            raise InputError(
                f"{path} holds the landmarks of {len(names)} scans, none named as the sweep.",
                hint="Give the sweep under the file name that the scan has in the data set.",
            )
        table = file[scan if scan in names else names[0]]
        if table.shape[1:] != (3,) or len(table) > MAX_LANDMARKS:
            raise ValueError("not rows of frame, x and y")
        return np.asarray(np.array(table, float) - [0, 1, 1])  # TUS-REC counts pixels from 1
