"""The `sonosweep` program: finds the command, and turns errors into exit statuses."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from sonosweep.cli.options import one_flag_a_number
from sonosweep.cli.terminal import ENDINGS, on_signals, showing_progress
from sonosweep.core.errors import InputError
from sonosweep.core.spelling import with_flags
from sonosweep.io.errors import NO_MEMORY, is_for_want_of_memory
from sonosweep.io.ownership import sparing

# Each is a function of the same name in a module of the same name. It returns None or an exit
# status, and imports the heavy libraries inside its body so that `--help` loads none.
COMMANDS = {
    "demo": "Try it all on simulated scans.",
    "open": "Do the whole job in the browser.",
    "info": "Say what a file holds and what it lacks.",
    "calibrate": "Make a probe file from scans of known motion.",
    "track": "Find every frame's pose from the pixels.",
    "reconstruct": "Turn a clip into a volume and a report.",
    "measure": "Measure outlined organs, and distances.",
    "reslice": "Cut any plane through a sweep.",
    "locate": "Find where a part lies in a larger image.",
    "evaluate": "Score poses against true ones.",
    "simulate": "Simulate a sweep with its true poses.",
    "export": "Write frames to label, or poses for other tools.",
    "batch": "Reconstruct many clips.",
    "live": "Track a scanner's stream as it comes.",
    "replay": "Serve a clip as a scanner's stream.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    app = App(
        name="sonosweep",
        help="Measured 3D volumes from untracked ultrasound clips. "
        "Research software, not a medical device.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
    )
    words = one_flag_a_number(list(sys.argv[1:] if arguments is None else arguments))
    for place, (name, summary) in enumerate(COMMANDS.items()):
        brief = None if name in words[:1] else summary  # its own help is its whole docstring
        app.command(f"sonosweep.cli.commands.{name}:{name}", name=name, help=brief, sort_key=place)
    _quiet_decoders()
    atexit.register(
        gc.freeze
    )  # or the exit collects all of Numba's objects, a tenth of a usual job
    try:
        command, given, _ = app.parse_args(words, exit_on_error=False)
        with showing_progress(), sparing(dict(given.arguments)), on_signals(ENDINGS, _leave):
            status = int(command(*given.args, **given.kwargs) or 0)
        sys.stdout.flush()
        return status
    except CycloptsError:
        return 2
    except InputError as error:
        message, hint = with_flags([error.message, error.hint])
        print(f"sonosweep: {message}\n{hint}".strip(), file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("sonosweep: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if not is_for_want_of_memory(error):
            raise
        print(f"sonosweep: {NO_MEMORY}", file=sys.stderr)
        return 2


def _leave(signal_number: int) -> None:
    """End as Ctrl-C does, so that unfinished outputs are cleared away."""
    raise SystemExit(128 + signal_number)


def _quiet_decoders() -> None:
    """Decoders' own complaints bury our message, and pydicom's can quote a patient's tags."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin beside ours
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # read when OpenCV loads, which is later
    warnings.filterwarnings("ignore", module="pydicom|PIL")
