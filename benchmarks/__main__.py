"""Times every feature, beside the baselines, and prints the tables of docs/performance.md."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.features import FEATURES, time_call, time_command
from benchmarks.live import time_live
from benchmarks.locating import large_inputs
from benchmarks.reading import time_reading
from benchmarks.sizes import SIZES, make_inputs
from benchmarks.tables import print_table
from benchmarks.views import time_views

PARTS = ("features", "reading", "live", "locate", "views")


def features(sizes: list[str]) -> None:
    """One table for the API and one for the command line, with a column for each size."""
    calls, commands = {}, {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            inputs = make_inputs(SIZES[size], Path(folder, size))
            for name, feature in FEATURES.items():
                if size in feature.sizes:
                    print(f"{size}: {name}", file=sys.stderr)
                    calls[name, size] = f"{time_call(name, inputs):.2f}"
                    if feature.command:
                        seconds, megabytes = time_command(feature.command, inputs)
                        commands[name, size] = f"{seconds:.1f} s, {megabytes:.0f} MB"
    for title, cells in (("API, seconds", calls), ("Command", commands)):
        names = [name for name in FEATURES if any((name, size) in cells for size in sizes)]
        rows = [[name, *(cells.get((name, size), "") for size in sizes)] for name in names]
        print_table([title, *(str(SIZES[size]) for size in sizes)], rows)
    alone = {command: time_command(command) for command in ("--help", "demo -o OUT")}
    rows = [[name.split()[0], f"{cost[0]:.2f} s, {cost[1]:.0f} MB"] for name, cost in alone.items()]
    print_table(["Command", "Cost"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    options = parser.parse_args()
    if "locate" in options.only:  # first, since it reports the peak memory of this process
        large_inputs()
    if "features" in options.only:
        features(options.sizes)
    if "views" in options.only:
        time_views()
    if "reading" in options.only:
        print_table(["Format", "Frames/s"], [[k, f"{v:,.0f}"] for k, v in time_reading().items()])
    if "live" in options.only:
        print_table(["Live", "Value"], [[k, f"{v:.0f}"] for k, v in time_live().items()])


if __name__ == "__main__":
    main()
