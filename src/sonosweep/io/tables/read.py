"""Tables as people and spreadsheets save them."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sonosweep.core.errors import InputError
from sonosweep.io.errors import PARSER_FAULTS, reading

MAX_TABLE_BYTES = 200_000_000
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+\u2212]?\d+)?", re.ASCII)
_SUMMARY = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|mean|average|median|count)\b[\W\dn]*", re.I)
_PLAIN = str.maketrans(",\N{MINUS SIGN}", ".-")
_SAMPLE_LINES = 100
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")


@dataclass(frozen=True, slots=True)
class TableRow:
    """The cells of one line, without the empty ones at its end, which `width` still counts."""

    path: Path
    line: int
    cells: list[str]
    width: int

    @property
    def is_numeric(self) -> bool:
        """Whether the row is data, not a title or a header."""
        numbers = sum(bool(_NUMBER.fullmatch(c)) or c.lower() == "nan" for c in self.cells)
        if len(self.cells) > 3 and all(re.search(r"\d", cell) for cell in self.cells[1:]):
            return bool(numbers)  # data with a faulty cell, which `number` will name
        return numbers >= 3 and 2 * numbers > sum(map(bool, self.cells))

    @property
    def summary(self) -> str | None:
        """The first cell, if that is a word such as "Total", by which a spreadsheet sums up."""
        return label if _SUMMARY.fullmatch(label := next(filter(None, self.cells))) else None

    def text(self, column: int) -> str:
        """A cell, which is empty beyond the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int) -> float:
        """A cell as a number, or NaN where it holds none."""
        if (cell := self.text(column)).lower() in _MISSING:
            return math.nan
        if not _NUMBER.fullmatch(cell) or not abs(value := float(cell.translate(_PLAIN))) < 1e20:
            raise self.fault(
                f"has {cell[:30]!r} in column {column + 1}, where a number belongs",
                hint="Write plain numbers, without units or thousands separators.",
            )
        return value

    def fault(self, what: str, hint: str) -> InputError:
        """An error that names this line."""
        return InputError(f"Line {self.line} of {self.path} {what}.", hint)


def column_name(cell: str) -> str:
    """'# X (mm)' and 'x_mm' are one name."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", cell).lower()))


def _count_numbers(rows: list[TableRow]) -> int:
    """Cells that are numbers, less those that are two numbers run together."""
    cells = [cell for row in rows for cell in row.cells]
    joined = sum(bool(re.search(r"\d[;\t| ]+[-+\u2212]?\d", cell)) for cell in cells)
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) - joined


def read_rows(
    path: Path, separators: str = ";\t,| ", sense: Callable[[list[TableRow]], int] = _count_numbers
) -> list[TableRow]:
    """The rows that are not empty, split at the separator whose first rows make most `sense`."""
    with reading(path, "a table", (*PARSER_FAULTS, csv.Error)):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
        data = path.read_bytes()
        lines = re.split(r"\r\n?|\n", data.decode(json.detect_encoding(data), "replace"))
        sample = list(islice(filter(str.strip, lines), _SAMPLE_LINES))
        separator = max(separators, key=lambda mark: sense(list(_split(path, sample, mark))))
        rows = list(_split(path, lines, separator))
    _refuse_mixed_marks(rows)
    return rows


def _split(path: Path, lines: list[str], separator: str) -> Iterator[TableRow]:
    spaced = (" ".join(line.split()) if separator == " " else line for line in lines)
    table = csv.reader((f"{line}\n" for line in spaced), delimiter=separator, skipinitialspace=True)
    for split in table:
        cells = [cell.strip() for cell in split]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield TableRow(path, table.line_num, cells, len(split))


def _refuse_mixed_marks(rows: list[TableRow]) -> None:
    """Beside 0.5, the cell 1,234 may be a thousand; so may 1.234 beside 0,5."""
    if not any("," in cell for row in rows for cell in row.cells):
        return
    numbers = [(r, c) for r in rows if r.is_numeric for c in r.cells if _NUMBER.fullmatch(c)]
    comma, point = (next((pair for pair in numbers if mark in pair[1]), None) for mark in ",.")
    if comma and point:
        raise comma[0].fault(
            f"has {comma[1]}, but line {point[0].line} has {point[1]}",
            hint="Use one decimal mark throughout, and no thousands separators.",
        )
