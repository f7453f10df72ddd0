"""The `sonosweep` program: finds the command, and turns errors into exit statuses."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from sonosweep.cli.terminal import showing_progress
from sonosweep.core.errors import InputError

# Each is a function of the same name in a module of the same name. It returns None or an exit
# status, and imports the heavy libraries inside its body so that `--help` loads none.
COMMANDS = (
    "demo",
    "info",
    "calibrate",
    "track",
    "reconstruct",
    "measure",
    "reslice",
    "locate",
    "evaluate",
    "simulate",
    "export",
    "batch",
    "live",
    "replay",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    app = App(
        name="sonosweep",
        help="Measured 3D volumes from untracked ultrasound clips. "
        "Research software, not a medical device.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for name in COMMANDS:
        app.command(f"sonosweep.cli.{name}:{name}", name=name)
    try:
        with showing_progress():
            return int(app(arguments, exit_on_error=False) or 0)
    except CycloptsError:
        return 2
    except InputError as error:
        print(f"sonosweep: {error.message}\n{error.hint}".strip(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("sonosweep: interrupted.", file=sys.stderr)
        return 130
