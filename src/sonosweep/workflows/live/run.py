"""Tracks an OpenIGTLink stream while it is recorded, and reconstructs it when it ends."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event
from typing import Unpack

from numpy.typing import ArrayLike

from sonosweep.core.arguments import PathName, checked, take
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.region import Region
from sonosweep.core.spelling import with_flags
from sonosweep.core.sweep import Sweep
from sonosweep.core.threads import serial_blas
from sonosweep.io.atomic import check_outputs, nearest_existing, whole_outputs, writing_to
from sonosweep.io.igtl.sockets import Address
from sonosweep.io.ownership import spares_inputs
from sonosweep.probe.probe import Probe
from sonosweep.screen.region import find_region
from sonosweep.tracking.online.recording import (
    part_of,
    scanned_part,
    track_recording,
    with_gaps_doubted,
)
from sonosweep.workflows.inputs import as_probe
from sonosweep.workflows.live.journal import FRAMES_FILE, PIXELS_FILE, Journal
from sonosweep.workflows.live.recording import Recording, StreamOptions, checked_spacing
from sonosweep.workflows.live.session import FINISHING, LiveState, Session
from sonosweep.workflows.live.viewers import View
from sonosweep.workflows.options import (
    MotionEvidence,
    MotionKeywords,
    VolumeKeywords,
    VolumeOptions,
)
from sonosweep.workflows.reconstruct import Reconstruction, output_names, write_reconstruction


class LiveKeywords(MotionKeywords, VolumeKeywords):
    """The options that `live` shares with `reconstruct`."""


@checked
@spares_inputs
@serial_blas
def live(
    source: str | int,
    output: PathName,
    probe: Probe | PathName | None = None,
    *,
    listen: str | int | None = None,
    stop_after: int | None = None,
    stop: Event | None = None,
    watcher: Callable[[LiveState], None] | None = None,
    spacing_mm: ArrayLike | None = None,
    crop: tuple[int, int, int, int] | None = None,
    device: str | None = None,
    wait_s: float = 20.0,
    max_gb: float = 8.0,
    overwrite: bool = False,
    **options: Unpack[LiveKeywords],
) -> Reconstruction:
    """Record and track a stream, then write its frames and what `reconstruct` writes.

    The frames are saved as they come, and stay if the rest is refused.

    Parameters
    ----------
    source
        The OpenIGTLink image server, as "HOST:PORT" or a port on this machine.
    output
        The folder.
    probe
        A calibration, or its file.
    listen
        Where to serve viewers: a port on this machine alone, or "HOST:PORT".
    stop_after
        End after receiving this many frames.
    stop
        End when it is set. Ctrl-C ends it too.
    watcher
        Called with each new pose, and ten times a second when there is none.
    spacing_mm
        The pixel size (x, y), in place of the stream's.
    crop
        Left, top, right and bottom of the box in which to look for the scanned region.
    device
        The name of the images to take; by default that of the first.
    wait_s
        End when the source has been out of reach for this long.
    max_gb
        End when the frames take this much disk space.
    overwrite
        Replace earlier results.
    **options
        The keywords of `reconstruct`, except `reference`. `length_mm` and `method` bear only on the
        final result.

    Returns
    -------
    Reconstruction

    Raises
    ------
    InputError
        If there is no calibration, no frames come, or they cannot be reconstructed.

    Examples
    --------
    >>> from queue import Queue
    >>> from threading import Thread
    >>> from sonosweep.simulation import stepped_path
    >>> phantom = sonosweep.simulate(stepped_path(60, 0.1), rng=0).sweep
    >>> probe = sonosweep.calibrate(phantom, step_mm=0.1)
    >>> address = Queue()
    >>> Thread(target=lambda: sonosweep.replay(phantom, 0, rate_hz=200, ready=address.put)).start()
    >>> len(live(address.get(), "scan", probe, stop_after=60).trajectory)
    60
    """
    if (calibration := as_probe(probe)) is None:
        raise InputError(
            "Speckle gives distance only in beam widths, and live tracking has no scale.",
            hint="Give a calibration with --probe probe.json (see `sonosweep calibrate`).",
        )
    evidence = take(MotionEvidence, {**options, "probe": calibration})
    scale = evidence.tracking_options()
    intake = StreamOptions(
        source=Address.of(source),
        probe=calibration,
        same_settings=evidence.same_settings,
        spacing_mm=checked_spacing(spacing_mm),
        crop=None if crop is None else (crop[0], crop[1], crop[2], crop[3]),
        device=device,
        stop_after=None
        if stop_after is None
        else int(require_positive(stop_after, "--stop-after")),
        wait_s=require_positive(wait_s, "--wait"),
        max_bytes=require_positive(max_gb, "--max-gb") * 1e9,
    )
    settings, folder = take(VolumeOptions, options), Path(output)
    with ExitStack() as stack:
        view = None if listen is None else View(Address.of(listen))
        if view:
            stack.callback(view.viewers.close)
        names = [FRAMES_FILE, PIXELS_FILE, *output_names(settings)]
        check_outputs(folder, names, overwrite)
        with writing_to(folder):
            recording = stack.enter_context(closing(Recording(intake, nearest_existing(folder))))
        journal = stack.enter_context(closing(Journal(recording, folder, names, overwrite)))
        stack.callback(recording.stop)
        session = Session(recording, intake, scale.direction, view, watcher)
        failure = session.run(stop or Event())
        sweep = recording.sweep()
        journal.close()
        sweep = journal.finish(sweep, _region(sweep, session.statuses, session.region))
        try:
            if failure := failure or recording.error or journal.error:
                raise failure
            session.report(FINISHING)
            with whole_outputs(folder, output_names(settings), overwrite) as scratch:
                trajectory = track_recording(sweep, scale, session.statuses, evidence.method)
                trajectory = with_gaps_doubted(trajectory, recording.gaps, calibration.range_mm[1])
                done = write_reconstruction(sweep, trajectory, scratch, settings)
                done.summary["stream"] = recording.account() | {"delay_ms": session.delays_ms()}
                (scratch / "summary.json").write_text(json.dumps(done.summary, indent=2) + "\n")
        except (InputError, OSError) as error:
            cause = error if isinstance(error, InputError) else InputError(f"{error.strerror}.")
            saved = f"The {len(sweep)} frames are saved in {folder / FRAMES_FILE}."
            raise InputError(cause.message, f"{with_flags(cause.hint)} {saved}".strip()) from error
        if view:
            view.show_volume(done.volume)
            view.show_cue(f"Finished. {done.summary['headline']}")
    return done


def _region(sweep: Sweep, statuses: Sequence[str], seen_live: Region | None) -> Region:
    """The part of the screen to keep, since the rest of it names the patient."""
    try:
        return find_region(part_of(sweep, scanned_part(len(sweep), statuses)))
    except InputError:  # nothing changes, but a single picture shows its echoes by their grain
        brightest = int(sweep.frames[:, ::8, ::8].sum(axis=(1, 2)).argmax())
        return seen_live or find_region(part_of(sweep, slice(brightest, brightest + 1)))
