"""The name of the measurements' report, in a folder that may also hold a reconstruction."""

from contextlib import suppress
from pathlib import Path

from sonosweep.io.ownership import RECORD, is_ours, write_record
from sonosweep.report.summary import MEASUREMENTS_TITLE

REPORT, BESIDE = "report.html", "measurements.html"


def measurements_report(folder: Path) -> Path:
    """report.html, unless another report has that name."""
    report, beside = folder / REPORT, folder / BESIDE
    is_free = not report.exists() and not beside.exists()
    return report if is_free or _shows_measurements(report) else beside


def can_make_way(folder: Path) -> bool:
    """Whether report.html is that of measurements, and can take its other name."""
    report = folder / REPORT
    return _shows_measurements(report) and is_ours(report) and not (folder / BESIDE).exists()


def make_way(folder: Path) -> None:
    """Give the measurements' report its other name, so that a reconstruction does not cost it."""
    if can_make_way(folder):
        write_record(folder, [(folder / REPORT).rename(folder / BESIDE)], folder / RECORD)


def _shows_measurements(report: Path) -> bool:
    with suppress(OSError), report.open("rb") as file:
        return f"<title>{MEASUREMENTS_TITLE}</title>".encode() in file.read(1000)
    return False
