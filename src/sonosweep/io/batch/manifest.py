"""A manifest: a table with a row for each sweep of a batch, and a column for each option."""

import difflib
import math
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.spelling import flag_name
from sonosweep.io.tables.read import TableRow, read_rows

SUFFIXES = (".csv", ".tsv", ".txt")
PATH_OPTIONS = (
    "probe",
    "poses",
    "mask",
    "config",
    "image_to_probe",
    "orientation",
    "reference",
    "cross",
)

# How many numbers each keyword's cell may hold. Its column is named without the unit.
_COUNTS = {
    "length_mm": (1,),
    "length_sd_mm": (1,),
    "fan_deg": (1,),
    "fan_sd_deg": (1,),
    "spacing_mm": (1, 2),
    "depth_mm": (1,),
    "depth_rows": (2,),
    "voxel_mm": (1,),
    "time_offset_s": (1,),
    "crop": (4,),
    "pane": (1,),
}
_NUMBERS = {flag_name(keyword).replace("-", "_"): keyword for keyword in _COUNTS}
_WORDS: dict[str, dict[str, Any]] = {
    "direction": {word: word for word in ("forward", "backward")},
    "method": {word: word for word in ("joint", "psd", "sr", "nn")},
    "same_settings": dict.fromkeys(("yes", "true", "1"), True)
    | dict.fromkeys(("no", "false", "0"), False),
}
_COLUMNS = (
    "sweep",
    "output",
    "frames",
    "dataset",
    "sensor_axes",
    *PATH_OPTIONS,
    *_NUMBERS,
    *_WORDS,
)
_ALIASES = {"file": "sweep", "path": "sweep"} | {key: name for name, key in _NUMBERS.items()}


@dataclass(frozen=True)
class Entry:
    """One sweep, the keywords that are its own, and the name asked for its folder of results."""

    source: Path
    options: dict[str, Any] = field(default_factory=dict)
    output: str | None = None


def read_manifest(path: Path) -> tuple[list[Entry], list[Finding]]:
    """The sweeps of a manifest, whose paths count from its folder, and notes of what is unused."""
    header, *rows = _rows_from_header(path)
    names = [_column_name(cell) for cell in header.cells]
    unused = [name for name in names if name and name not in _COLUMNS]
    for name in unused:
        longer = [known for known in _NUMBERS if name.startswith(f"{known}_")]
        if meant := longer or difflib.get_close_matches(name, _COLUMNS, cutoff=0.8):
            hint = f"Name it {meant[0]!r} (lengths are in mm), or give it quite another name."
            raise header.fault(f"has the unknown column {name!r}", hint)
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise header.fault(f"has the column {twice[0]!r} twice", "Keep one of them.")
    sums = {row.line for row in rows if _is_summary(row, names.index("sweep"))}
    if len(rows) == len(sums):
        raise InputError(f"{path} lists no sweeps.", hint="Add a row for each.")
    notes = []
    if unused:
        message = f"Columns of {path.name} not used: {', '.join(unused)}."
        notes.append(Finding(FindingCode.UNUSED_COLUMNS, message))
    if sums:
        message = f"Lines of {path.name} left out as totals: {', '.join(map(str, sorted(sums)))}."
        notes.append(Finding(FindingCode.UNUSED_ROWS, message))
    return [_entry(row, names, header.width) for row in rows if row.line not in sums], notes


def _is_summary(row: TableRow, sweep_column: int) -> bool:
    """Whether a row starts with a word such as "Total", and names no file."""
    sweep = row.text(sweep_column)
    if not row.summary or not (sweep in (row.summary, "") or sweep.isdecimal()):
        return False
    return not sweep or not os.path.lexists(row.path.parent / sweep)


def _rows_from_header(path: Path) -> list[TableRow]:
    """The header tells the separator, as a manifest need hold no number."""
    rows = read_rows(path, ",;\t|", lambda some: max(map(_known_columns, some), default=0))
    for start, row in enumerate(rows):
        if _known_columns(row):
            return [each for each in rows[start:] if not each.text(0).startswith("```")]
    raise InputError(
        f"{path} is not a manifest: no column is named 'sweep'.",
        hint="Save it in UTF-8, with a header such as: sweep,probe,length",
    )


def _known_columns(row: TableRow) -> int:
    """How many of a header's columns are ours; 0 for any other row."""
    names = set(map(_column_name, row.cells))
    return len(names.intersection(_COLUMNS)) if "sweep" in names else 0


def _column_name(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
    return _ALIASES.get(name, name)


def _entry(row: TableRow, names: list[str], width: int) -> Entry:
    named = {n for n, name in enumerate(names) if name}
    if row.width > width or any(cell and n not in named for n, cell in enumerate(row.cells)):
        raise row.fault("has a cell under no column", "Put quotes round a cell with a comma in it.")
    filled = {name: n for n, name in enumerate(names) if name in _COLUMNS and row.text(n)}
    if "sweep" not in filled:
        raise row.fault("names no sweep", "Give its file, or remove the row.")
    values = {name: _value(row, name, column) for name, column in filled.items()}
    source, output = values.pop("sweep"), values.pop("output", None)
    keywords = {_NUMBERS.get(name, name): v for name, v in values.items()}
    return Entry(source, keywords, output)


def _value(row: TableRow, name: str, column: int) -> Any:
    text = row.text(column)

    def wrong(hint: str) -> InputError:
        return row.fault(f"has {text[:40]!r} for {name}", hint)

    if re.search(r"[\x00-\x1f]", text):
        raise wrong("Remove the control character from it.")
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise wrong("Save the manifest as CSV in UTF-8.")
    if name == "sweep" or name in PATH_OPTIONS:
        return row.path.parent / text.replace("\\", "/")
    if name in _WORDS:
        if text.lower() not in _WORDS[name]:
            raise wrong(f"Write one of: {', '.join(_WORDS[name])}.")
        return _WORDS[name][text.lower()]
    if name == "frames":
        if not re.fullmatch(r"\d*:\d*(:[1-9]\d*)?", text):
            raise wrong("Write it as START:STOP, such as 20:180, in a cell formatted as text.")
        return slice(*(int(part) if part else None for part in text.split(":")))
    if name not in _NUMBERS:
        return text
    counts, whole = _COUNTS[_NUMBERS[name]], name in ("crop", "pane")
    cells = [replace(row, cells=[""] * column + [part]) for part in text.split()]
    numbers = [each.number(column) for each in cells]
    if len(numbers) not in counts or any(math.isnan(n) or (whole and n % 1) for n in numbers):
        many = " or ".join(map(str, counts))
        raise wrong(f"Write {many} {'whole ' * whole}number(s) with spaces between, or nothing.")
    typed = tuple(int(number) if whole else number for number in numbers)
    return typed if len(typed) > 1 else typed[0]
