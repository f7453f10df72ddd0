"""Tables of numbers as people and spreadsheets save them."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from sonosweep.core.errors import InputError
from sonosweep.io.faults import PARSER_FAULTS, reading

MAX_TABLE_BYTES = 200_000_000
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.ASCII)
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of one line, in lower case and without the empty ones at its end."""

    path: Path
    line: int
    cells: list[str]

    @property
    def is_numeric(self) -> bool:
        """Whether the row is data, not a title or a header."""
        numbers = sum(bool(_NUMBER.fullmatch(cell)) or cell == "nan" for cell in self.cells)
        if len(self.cells) > 3 and all(re.search(r"\d", cell) for cell in self.cells[1:]):
            return bool(numbers)  # data with a faulty cell, which `number` will name
        return numbers >= 3 and 2 * numbers > sum(map(bool, self.cells))

    def text(self, column: int) -> str:
        """A cell, which is empty beyond the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int) -> float:
        """A cell as a number, or NaN where it holds none."""
        if (cell := self.text(column)) in _MISSING:
            return math.nan
        if not _NUMBER.fullmatch(cell) or not abs(value := float(cell.replace(",", "."))) < 1e20:
            raise self.fault(
                f"has {cell[:30]!r} in column {column + 1}, where a number belongs",
                hint="Write plain numbers, without units or thousands separators.",
            )
        return value

    def fault(self, what: str, hint: str) -> InputError:
        """An error that names this line."""
        return InputError(f"Line {self.line} of {self.path} {what}.", hint)


def read_rows(path: Path) -> list[Row]:
    """The rows that are not empty, split at commas, semicolons, tabs, bars or spaces."""
    with reading(path, "a table", (*PARSER_FAULTS, csv.Error)):
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError(f"{path} is not UTF-8 text.", hint="Save it as CSV in UTF-8.")
        lines = text.lower().replace("\N{MINUS SIGN}", "-").split("\n")
        sample = [line for line in lines if re.search(r"\d", line)][:50]
        separator = max(";\t,| ", key=lambda mark: _count_numbers(sample, mark))
        rows = [Row(path, n, _split(line, separator)) for n, line in enumerate(lines, start=1)]
    rows = [row for row in rows if row.cells]
    _refuse_mixed_marks(rows)
    return rows


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    split = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in split]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _count_numbers(lines: list[str], separator: str) -> int:
    """Cells that are numbers, less those that are two numbers run together."""
    cells = [cell for line in lines for cell in _split(line, separator)]
    joined = sum(bool(re.search(r"\d[;\t| ]+[-+]?\d", cell)) for cell in cells)
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) - joined


def _refuse_mixed_marks(rows: list[Row]) -> None:
    """Beside 0.5, the cell 1,234 may be a thousand; so may 1.234 beside 0,5."""
    numbers = [(r, c) for r in rows if r.is_numeric for c in r.cells if _NUMBER.fullmatch(c)]
    comma, point = (next((pair for pair in numbers if mark in pair[1]), None) for mark in ",.")
    if comma and point:
        raise comma[0].fault(
            f"has {comma[1]}, but line {point[0].line} has {point[1]}",
            hint="Use one decimal mark throughout, and no thousands separators.",
        )
